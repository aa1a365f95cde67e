//! `--han`: once policy has let a hook through, Han's plugins get their turn, inside the sandbox.

mod guest;
mod outside;

use std::io;
use std::sync::Arc;
use std::time::Instant;

use launchers::layout::HAN_MCP;
use launchers::wire::{HookCall, HookReply, frame};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

use self::guest::Guest;
use super::protocol::{self, Notice};
use super::watch::Watched;
use crate::audit::{self, Kind};
use crate::han::catalog::{Catalog, Sources};
use crate::han::trust::Trust;
use crate::han::{Answer, Bridge, Call, Event, HanError, Store, User, mcp};
use crate::sandbox::door::{self, Instance};

/// How many of one sandbox's events are worked on at once.
pub const TURNS: usize = 8;
const MAX_NOTICES: usize = 10;
const CATALOG: &str = "catalog";

pub fn is_mcp(call: &[u8]) -> bool {
    frame::decode(call).is_ok_and(|call: HookCall| call.connector == HAN_MCP)
}

/// The reply to a hook that was allowed, or with no `event` to a line for the MCP server.
pub async fn reply(
    sandbox: &Arc<Watched>,
    event: Option<Event>,
    call: Vec<u8>,
    stream: &mut BufReader<UnixStream>,
    arrived: Instant,
) -> io::Result<HookReply> {
    let Some(user) = sandbox.record.options.han.clone() else {
        return Ok(HookReply::Block("This sandbox has no --han.".into()));
    };
    // Until a tool has run, the hook keeps its own deadline, by which it fails closed.
    let patience = event.unwrap_or(Event::PreToolUse).patience();
    let seconds = patience.as_secs() as u32 - 2;
    let is_long = event.is_some_and(Event::validates);
    protocol::write(stream, &if is_long { HookReply::Wait(seconds) } else { HookReply::Pending })
        .await?;

    let _turn = sandbox.han_turns.acquire().await;
    let guest = Arc::new(Guest::new(sandbox.clone(), arrived + patience));
    let working = spawn_blocking({
        let guest = guest.clone();
        move || {
            let answer = answer(&guest, &user, event, &call, arrived);
            guest.leave();
            answer.unwrap_or_else(|error| {
                Answer::to_error(event.unwrap_or(Event::PreToolUse), &error)
            })
        }
    });
    let Answer { status, stdout, stderr } = tokio::select! {
        answer = working => answer?,
        // The agent has stopped waiting.
        _ = stream.read_u8() => return { guest.interrupt(); Err(io::ErrorKind::BrokenPipe.into()) },
    };
    if let Some(event) =
        event.filter(|&event| status != 0 || event == Event::Stop && !stdout.is_empty())
    {
        let findings = if event == Event::Stop { &stdout } else { &stderr };
        let entry = audit::Event::allowed(Kind::Hook, "han", event.to_string());
        // Han's own log has it too.
        let _ = sandbox.record(&entry.denied("han", findings.trim_end()));
    }
    Ok(HookReply::Answer { status, stdout, stderr })
}

fn answer(
    guest: &Guest,
    user: &User,
    event: Option<Event>,
    call: &[u8],
    arrived: Instant,
) -> Result<Answer, HanError> {
    let (record, call) = (&guest.sandbox.record, frame::decode::<HookCall>(call)?);
    // The sandbox's own, because the agent decides what passes in there.
    let store = Store::at(guest.sandbox.folder.path().join("han"));
    let bridge = Bridge {
        catalog: &catalog(guest, user, &store, arrived)?,
        user,
        host: &guest.outside,
        site: guest,
        project: guest.project(),
        project_on_host: &record.project,
        store: &store,
        connector: call.connector,
    };
    let payload = call.payload.unwrap_or_default();
    match event {
        // Han's coordinator stays off: it would run git in the project, on the host.
        Some(event) => {
            bridge.answer(&Call::parse(call.connector, event, payload)?, arrived, &|_| ())
        }
        None => Ok(Answer {
            stdout: mcp::answer(&bridge, payload).unwrap_or_default(),
            ..Answer::default()
        }),
    }
}

/// Read once for each start of the sandbox, before the agent can switch its validators off.
fn catalog(guest: &Guest, user: &User, store: &Store, arrived: Instant) -> io::Result<Catalog> {
    let start = door::instance(&guest.sandbox.folder)?;
    if let Some((_, catalog)) = store.load::<(Instance, _)>(CATALOG).filter(|(of, _)| *of == start)
    {
        return Ok(catalog);
    }
    let sources = Sources { user, host: &guest.outside, site: guest, project: guest.project() };
    let mut catalog = Catalog::discover(&sources, Trust::Everything);
    if !catalog.plugins.is_empty() {
        let deadline = arrived + Event::UserPromptSubmit.budget() / 2;
        catalog.read_every_folder(guest, guest.project(), Some(deadline));
    }
    guest.ensure_unbroken()?;
    store.save(CATALOG, &(start, &catalog))?;
    let idle =
        catalog.plugins.is_empty().then(|| "no plugin is enabled, so nothing is validated".into());
    let Watched { gateway, record, .. } = &*guest.sandbox;
    for problem in catalog.complaints().into_iter().take(MAX_NOTICES).chain(idle) {
        gateway.audience.tell(&record.name, &Notice::Alert(format!("Han: {problem}.")));
    }
    Ok(catalog)
}
