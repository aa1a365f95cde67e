//! What the log holds.

use jiff::Timestamp;
use serde::Serialize;
use strum::{Display, EnumString};

use crate::policy::Effect;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// A tool call, before it runs.
    Call,
    /// A tool call's result.
    Result,
    Prompt,
    /// Any other hook.
    Hook,
    Connection,
    /// A sign that the agent has got round its hooks.
    Alert,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub kind: Kind,
    /// The hook's name as the agent sent it, or how the connection was asked for.
    pub event: String,
    pub tool: Option<String>,
    /// The command, path, prompt or destination.
    pub subject: String,
    pub verdict: Effect,
    pub rule: Option<String>,
    pub source: Option<String>,
    pub reason: Option<String>,
    /// A rule objected, but the mode or the agent's surface let it through.
    pub would_block: bool,
    #[serde(skip)]
    pub call: Option<[u8; 32]>,
}

impl Event {
    pub fn allowed(kind: Kind, event: impl Into<String>, subject: impl Into<String>) -> Self {
        Self {
            kind,
            event: event.into(),
            tool: None,
            subject: subject.into(),
            verdict: Effect::Allow,
            rule: None,
            source: None,
            reason: None,
            would_block: false,
            call: None,
        }
    }

    pub fn denied(self, rule: &str, reason: impl ToString) -> Self {
        let (rule, reason) = (Some(rule.into()), Some(reason.to_string()));
        Self { verdict: Effect::Deny, rule, reason, ..self }
    }
}

/// An event as it was stored.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub id: i64,
    pub time: Timestamp,
    pub sandbox: String,
    #[serde(flatten)]
    pub event: Event,
}
