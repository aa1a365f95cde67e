//! Answers one hook: reads it, judges it, records it, and only then replies.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use launchers::wire::{HookCall, HookReply, MAX_PAYLOAD_BYTES, frame};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::watch::Watched;
use super::{approvals, lock, protocol};
use crate::audit::{Event, Kind};
use crate::harness::hook::{self, HookEvent, Stage};
use crate::policy::{Effect, Verdict};

const MAX_CALL_BYTES: usize = MAX_PAYLOAD_BYTES + 1024;
/// How much of one sandbox's payloads may be in memory at once.
pub const PAYLOAD_BUDGET: usize = 2 * MAX_CALL_BYTES;
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// A call up to this size is judged faster than it could be handed to another thread.
const SMALL_CALL_BYTES: usize = 16 << 10;

/// A hook that could be understood, with its verdict unless it is only recorded.
struct Judged {
    hook: HookEvent,
    verdict: Option<Verdict>,
    event: Event,
}

pub async fn serve(sandbox: Arc<Watched>, stream: UnixStream) -> io::Result<()> {
    let arrived = Instant::now();
    let mut stream = BufReader::with_capacity(2048, stream);
    let length =
        timeout(READ_PATIENCE, protocol::read_length(&mut stream, MAX_CALL_BYTES)).await??;
    let judged = {
        let _room = sandbox.payload_budget.acquire_many(length as u32).await;
        let call = timeout(READ_PATIENCE, protocol::read_body(&mut stream, length)).await??;
        if length <= SMALL_CALL_BYTES {
            judge(&sandbox, &call)
        } else {
            protocol::write(&mut stream, &HookReply::Pending).await?;
            let sandbox = sandbox.clone();
            spawn_blocking(move || judge(&sandbox, &call)).await?
        }
    };

    let event = match judged {
        Err(cause) => Event::allowed(Kind::Hook, "unreadable", "").denied(
            "unreadable hook",
            format_args!("DefenseClaw blocked this call, because it could not read it: {cause}."),
        ),
        Ok(Judged { hook, verdict: Some(verdict), event }) if verdict.effect == Effect::Ask => {
            approvals::ask(&sandbox, &hook, &verdict, event, stream.get_mut(), arrived).await
        }
        Ok(judged) => judged.event,
    };
    lock(&sandbox.silence).hear(&event);
    let is_paired = lock(&sandbox.pairing).observe(&event, &sandbox);
    let reply = match (sandbox.record(&event), event.verdict) {
        (Err(error), _) => {
            HookReply::Block(format!("DefenseClaw blocked this call, because {error}."))
        }
        (Ok(()), Effect::Allow) => HookReply::Allow,
        (Ok(()), _) => HookReply::Block(event.reason.clone().unwrap_or_default()),
    };
    if !is_paired {
        let response = sandbox.gateway.engine.pack(&sandbox.record.resolved.policy).on_tamper;
        let what = "A tool ran without an allowed call before it: its hook was killed or ignored.";
        // Before the reply, which would let the agent go on.
        sandbox.raise_alarm("tamper", &event.subject, what, response).await;
    }
    protocol::write(&mut stream, &reply).await
}

fn judge(sandbox: &Watched, call: &[u8]) -> Result<Judged, String> {
    let call: HookCall = frame::decode(call).map_err(|error| error.to_string())?;
    let too_large = || format!("it is larger than {} MiB", MAX_PAYLOAD_BYTES >> 20);
    let payload = call.payload.ok_or_else(too_large)?;
    let hook = hook::parse(call.connector, payload).map_err(|error| error.to_string())?;

    let (kind, is_judged) = match hook.stage {
        Stage::BeforeTool => (Kind::Call, true),
        Stage::Prompt => (Kind::Prompt, true),
        Stage::AfterTool => (Kind::Result, false),
        Stage::Other => (Kind::Hook, false),
    };
    let subject = hook.action.as_ref().map(|action| action.summary()).unwrap_or_default();
    let mut event = Event {
        tool: hook.tool.clone(),
        call: hook.call,
        ..Event::allowed(kind, &hook.name, subject)
    };
    let verdict = hook.action.as_ref().filter(|_| is_judged).map(|action| {
        sandbox.gateway.engine.judge(&sandbox.record.resolved.policy, action, hook.cwd.as_deref())
    });
    if let Some(verdict) = &verdict {
        event.verdict = verdict.effect;
        event.rule = verdict.rule.clone();
        event.source = verdict.source.as_ref().map(ToString::to_string);
        event.reason = (verdict.effect != Effect::Allow).then(|| verdict.explanation());
    }
    Ok(Judged { hook, verdict, event })
}
