//! The five moments at which an agent calls us.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    AgentSpawn,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
}

impl Event {
    /// The event that a plugin or any engine means by `name`.
    pub fn named(name: &str) -> Option<Self> {
        let is = |other: &str| name.eq_ignore_ascii_case(other);
        Self::iter()
            .find(|event| is(event.in_han()))
            .or(is("AgentSpawn").then_some(Self::AgentSpawn))
    }

    /// Its name in plugins and in the event log.
    pub fn in_han(self) -> &'static str {
        match self {
            Self::AgentSpawn => "SessionStart",
            Self::UserPromptSubmit => "UserPromptSubmit",
            Self::PreToolUse => "PreToolUse",
            Self::PostToolUse => "PostToolUse",
            Self::Stop => "Stop",
        }
    }

    /// How long the agent is configured to wait for our answer.
    pub fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::AgentSpawn => 15,
            Self::UserPromptSubmit => 5,
            Self::PreToolUse => 30,
            Self::PostToolUse => 60,
            Self::Stop => 120,
        })
    }

    /// How long all of its hooks together may take. An agent that gives up on us hears nothing.
    pub fn budget(self) -> Duration {
        self.patience() - (self.patience() / 5).min(Duration::from_secs(5))
    }

    pub fn has_tool(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse)
    }

    /// Whether its hooks judge files, so that a pass holds for as long as they stay the same.
    pub fn validates(self) -> bool {
        matches!(self, Self::PostToolUse | Self::Stop)
    }
}
