//! Matches each tool result with the allowed call before it.
//!
//! An agent can kill its hook, and Kiro then runs the tool. The result's hook gives that away.

use std::collections::HashMap;

use super::watch::Watched;
use crate::audit::{Event, Kind};
use crate::policy::Effect;

/// Calls that fail may never get a result. Past this they are forgotten, and the log is asked.
const MAX_OPEN_CALLS: usize = 4096;

#[derive(Default)]
pub struct Pairing {
    open_calls: HashMap<[u8; 32], u32>,
}

impl Pairing {
    /// False for a result that no allowed call accounts for. `event` must not be in the log yet.
    pub fn observe(&mut self, event: &Event, sandbox: &Watched) -> bool {
        let Some(call) = event.call else { return true };
        match (event.kind, self.open_calls.get_mut(&call)) {
            (Kind::Call, _) if event.verdict != Effect::Allow => {}
            (Kind::Call, _) => {
                if self.open_calls.len() >= MAX_OPEN_CALLS {
                    self.open_calls.clear();
                }
                *self.open_calls.entry(call).or_default() += 1;
            }
            (Kind::Result, Some(1)) => drop(self.open_calls.remove(&call)),
            (Kind::Result, Some(count)) => *count -= 1,
            // An earlier gateway may have allowed it, or this is its second result.
            (Kind::Result, None) => {
                return sandbox
                    .gateway
                    .log
                    .has_open_call(&sandbox.record.id, event)
                    .unwrap_or(false);
            }
            _ => {}
        }
        true
    }
}
