//! Turns a hook into a verdict and an event for the log, for sandboxes and the host alike.

use launchers::wire::MAX_PAYLOAD_BYTES;
use sha2::{Digest, Sha256};

use crate::audit::{Event, Kind};
use crate::harness::hook::{self, HookEvent, Stage};
use crate::policy::{Action, Effect, Verdict};

pub const MAX_CALL_BYTES: usize = MAX_PAYLOAD_BYTES + 1024;
/// A call up to this size is judged faster than it could be handed to another thread.
pub const SMALL_CALL_BYTES: usize = 16 << 10;

/// A hook that could be understood, with its verdict unless it is only recorded.
pub struct Judged {
    pub hook: HookEvent,
    pub verdict: Option<Verdict>,
    pub event: Event,
}

/// `payload` is `None` for one that was too large to send.
pub fn read(connector: &str, payload: Option<&[u8]>) -> Result<HookEvent, String> {
    let too_large = || format!("it is larger than {} MiB", MAX_PAYLOAD_BYTES >> 20);
    hook::parse(connector, payload.ok_or_else(too_large)?).map_err(|error| error.to_string())
}

pub fn judge(hook: HookEvent, policy: impl FnOnce(&Action, &HookEvent) -> Verdict) -> Judged {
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
    let verdict = hook.action.as_ref().filter(|_| is_judged).map(|action| policy(action, &hook));
    if let Some(verdict) = &verdict {
        event.verdict = verdict.effect;
        event.rule = verdict.rule.clone();
        event.source = verdict.source.as_ref().map(ToString::to_string);
        event.reason = (verdict.effect != Effect::Allow).then(|| verdict.explanation());
    }
    Judged { hook, verdict, event }
}

/// An approval is for this action in this folder, and for this rule's concern.
pub fn question_key(hook: &HookEvent, event: &Event) -> [u8; 32] {
    Sha256::new()
        .chain_update(hook.action.as_ref().map(|action| action.fingerprint()).unwrap_or_default())
        .chain_update(format!("{:?}", (&hook.cwd, &event.rule, &event.source)))
        .finalize()
        .into()
}
