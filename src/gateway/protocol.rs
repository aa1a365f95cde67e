//! What commands and the gateway say to each other. Each request has a connection of its own.
//!
//! A gateway may outlive the binary that started it. So a request comes after the command's
//! [`Version`], and that, [`Reply::OtherVersion`] and the exchange of a [`Status`] never change.

use serde::{Deserialize, Serialize};

pub(super) use super::framing::{read_body, read_length, write};
use crate::audit::Summary;
use crate::egress::Allowed;
use crate::sandbox::Name;

/// Raise it with any change to these types.
const PROTOCOL: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Version {
    protocol: u32,
    release: [u32; 3],
}

impl Version {
    pub fn ours() -> Self {
        let parts = [
            env!("CARGO_PKG_VERSION_MAJOR"),
            env!("CARGO_PKG_VERSION_MINOR"),
            env!("CARGO_PKG_VERSION_PATCH"),
        ];
        Self { protocol: PROTOCOL, release: parts.map(|part| part.parse().unwrap_or_default()) }
    }

    /// A newer command replaces the gateway, so that an upgrade's fixes take effect.
    pub fn serves(self, command: Self) -> bool {
        command.protocol == self.protocol && command <= self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    /// Has the gateway serve a sandbox, and then send its [`Notice`]s. With `prompts`, a person is
    /// there to answer questions.
    Watch {
        sandbox: Name,
        prompts: bool,
    },
    /// Sends the questions of one sandbox or of all, and has their calls wait for an answer.
    Attend {
        sandbox: Option<Name>,
    },
    Answer {
        sandbox: Name,
        id: i64,
        answer: Answer,
    },
    /// Applies changed rules to open connections, and stores their counts.
    Reconsider,
    /// Admits a host until the sandbox stops.
    Admit {
        sandbox: Name,
        host: Allowed,
    },
    /// Answered once the project shows all that the sandbox has done so far.
    Settle {
        sandbox: Name,
    },
    Summary {
        sandbox_id: String,
        after: i64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    OtherVersion(Version),
    Status(Status),
    Refused(String),
    Done,
    Watching { last_event: i64 },
    Summary(Summary),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub sandboxes: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    Asked(Question),
    /// No call waits for that question any longer.
    Closed {
        id: i64,
        outcome: String,
    },
    Alert(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: i64,
    pub sandbox: Name,
    pub subject: String,
    pub reason: String,
    pub can_remember: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Once,
    Always,
    No,
}
