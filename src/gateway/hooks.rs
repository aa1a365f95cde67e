//! Answers one hook: reads it, judges it, records it, and only then replies.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use launchers::wire::{HookCall, HookReply, frame};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::judging::{self, Judged, MAX_CALL_BYTES, SMALL_CALL_BYTES};
use super::watch::Watched;
use super::{approvals, han, keeper, lock, protocol, tidings};
use crate::audit::{Event, Kind};
use crate::policy::Effect;

/// How much of one sandbox's payloads may be in memory at once.
pub const PAYLOAD_BUDGET: usize = 2 * MAX_CALL_BYTES;
const READ_PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(sandbox: Arc<Watched>, stream: UnixStream) -> io::Result<()> {
    let arrived = Instant::now();
    let mut stream = BufReader::with_capacity(2048, stream);
    let length =
        timeout(READ_PATIENCE, protocol::read_length(&mut stream, MAX_CALL_BYTES)).await??;
    let for_han;
    let judged = {
        let room = sandbox.payload_budget.acquire_many(length as u32).await;
        let call = timeout(READ_PATIENCE, protocol::read_body(&mut stream, length)).await??;
        if keeper::is_claim(&call) {
            protocol::write(&mut stream, &HookReply::Pending).await?;
            return protocol::write(&mut stream, &keeper::answer_claim(&sandbox, &call).await)
                .await;
        }
        if han::is_mcp(&call) {
            let reply = han::reply(&sandbox, None, call, &mut stream, arrived.into()).await?;
            return protocol::write(&mut stream, &reply).await;
        }
        let _room;
        (for_han, _room) = match sandbox.record.options.han {
            Some(_) => (Some((call.clone(), room)), None),
            None => (None, Some(room)),
        };
        if length <= SMALL_CALL_BYTES {
            judge(&sandbox, &call)
        } else {
            protocol::write(&mut stream, &HookReply::Pending).await?;
            let sandbox = sandbox.clone();
            spawn_blocking(move || judge(&sandbox, &call)).await?
        }
    };

    let is_kiro = matches!(judged, Ok((_, true)));
    let mut event = match judged.map(|(judged, _)| judged) {
        Err(cause) => Event::allowed(Kind::Hook, "unreadable", "").denied(
            "unreadable hook",
            format_args!("DefenseClaw blocked this call, because it could not read it: {cause}."),
        ),
        Ok(Judged { hook, verdict: Some(verdict), event }) if verdict.effect == Effect::Ask => {
            approvals::ask(&sandbox, &hook, &verdict, event, stream.get_mut(), arrived).await
        }
        Ok(judged) => judged.event,
    };
    let allowing = lock(&sandbox.tidings).add_to(&mut event, is_kiro, &sandbox.network);
    if (event.kind, event.verdict) == (Kind::Call, Effect::Allow)
        && !sandbox.keeper.is_ready_for_call()
    {
        protocol::write(&mut stream, &HookReply::Pending).await?;
        if let Err(cause) = keeper::prepare_for_call(&sandbox).await {
            let reason = format!(
                "DefenseClaw blocked this call, because it could not guard the project: {cause}."
            );
            event = event.denied("project", reason);
        }
    } else if crate::han::Event::named(&event.event) == Some(crate::han::Event::Stop) {
        keeper::end_turn(&sandbox).await;
    }
    lock(&sandbox.silence).hear(&event);
    let is_paired = lock(&sandbox.pairing).observe(&event, &sandbox);
    let reply = match (sandbox.record(&event), event.verdict) {
        (Err(error), _) => {
            HookReply::Block(format!("DefenseClaw blocked this call, because {error}."))
        }
        (Ok(()), Effect::Allow) => allowing,
        (Ok(()), _) => HookReply::Block(event.reason.clone().unwrap_or_default()),
    };
    if !is_paired {
        let response = sandbox.gateway.engine.pack(&sandbox.record.resolved.policy).on_tamper;
        let what = "A tool ran without an allowed call before it: its hook was killed or ignored.";
        // Before the reply, which would let the agent go on.
        sandbox.raise_alarm("tamper", &event.subject, what, response).await;
    }
    if let (HookReply::Allow | HookReply::Answer { .. }, Some((call, _room))) = (&reply, for_han)
        && let event @ Some(_) = crate::han::Event::named(&event.event)
    {
        let hans = han::reply(&sandbox, event, call, &mut stream, arrived.into()).await?;
        return protocol::write(&mut stream, &tidings::join(reply, hans)).await;
    }
    protocol::write(&mut stream, &reply).await
}

/// Also says whether the hook is Kiro's.
fn judge(sandbox: &Watched, call: &[u8]) -> Result<(Judged, bool), String> {
    let call: HookCall = frame::decode(call).map_err(|error| error.to_string())?;
    let judged = judging::judge(judging::read(call.connector, call.payload)?, |action, hook| {
        sandbox.gateway.engine.judge(&sandbox.record.resolved.policy, action, hook.cwd.as_deref())
    });
    Ok((judged, call.connector == "kiro"))
}
