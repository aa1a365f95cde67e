//! What an agent is about to do, in terms that no longer depend on the agent.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Capability;
use crate::text::shortened;

/// Enough for a person to recognise a prompt or a tool's input.
const EXCERPT_BYTES: usize = 2000;

/// Paths are as the agent wrote them. `input` is the rest of the call, searched for secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Prompt {
        text: String,
    },
    /// What the agent shows the user.
    Output {
        text: String,
    },
    Shell {
        command: String,
        folder: Option<String>,
    },
    PowerShell {
        command: String,
        folder: Option<String>,
    },
    Read {
        paths: Vec<String>,
    },
    Write {
        paths: Vec<String>,
        content: String,
    },
    Delete {
        paths: Vec<String>,
    },
    Fetch {
        url: String,
        input: String,
    },
    /// `name` is `server/tool`, or `server_tool` from an agent that does not keep the two apart.
    Mcp {
        name: String,
        input: String,
    },
    /// `hooked` says whether our hooks would see the calls of every one of `agents`.
    Subagent {
        agents: Vec<String>,
        hooked: bool,
        input: String,
    },
    /// Any other capability, with the one name that its rules match.
    Use {
        capability: Capability,
        resource: String,
        input: String,
    },
    /// `resembles` is what the tool would do if its fields mean what they usually do.
    Unknown {
        tool: String,
        input: String,
        resembles: Vec<Action>,
    },
    /// One call that does all of these.
    Several(Vec<Action>),
}

impl Action {
    /// The plainest action that uses `capability` on `resource`.
    pub fn new(capability: Capability, resource: &str) -> Self {
        let (resource, input) = (resource.to_owned(), String::new());
        match capability {
            Capability::Shell => Self::in_system_shell(resource, None),
            Capability::FsRead => Self::Read { paths: vec![resource] },
            Capability::FsWrite => Self::Write { paths: vec![resource], content: input },
            Capability::WebFetch => Self::Fetch { url: resource, input },
            Capability::Mcp => Self::Mcp { name: resource.trim_start_matches('@').into(), input },
            Capability::Subagent => Self::Subagent { agents: vec![resource], hooked: true, input },
            Capability::Secret => Self::Prompt { text: resource },
            _ => Self::Use { capability, resource, input },
        }
    }

    /// A command for the shell that agents use on this system when they name none.
    pub fn in_system_shell(command: String, folder: Option<String>) -> Self {
        match cfg!(windows) {
            true => Self::PowerShell { command, folder },
            false => Self::Shell { command, folder },
        }
    }

    /// The command, paths or address, for a log line or a prompt. It is not yet redacted.
    pub fn summary(&self) -> String {
        let with_input = |name: &str, input: &str| {
            format!("{name} {}", shortened(input, EXCERPT_BYTES)).trim_end().to_owned()
        };
        match self {
            Self::Prompt { text } => shortened(text, EXCERPT_BYTES).into_owned(),
            // It is a piece of a stream, whose ends may be pieces of a secret.
            Self::Output { .. } => String::new(),
            Self::Shell { command, folder } | Self::PowerShell { command, folder } => {
                match folder {
                    Some(folder) => format!("(in {folder}) {command}"),
                    None => command.clone(),
                }
            }
            Self::Read { paths } | Self::Write { paths, .. } | Self::Delete { paths } => {
                paths.join(", ")
            }
            Self::Fetch { url, .. } => url.clone(),
            Self::Several(parts) => parts.iter().map(Self::summary).collect::<Vec<_>>().join("; "),
            Self::Subagent { agents, .. } => agents.join(", "),
            Self::Use { resource, .. } => resource.clone(),
            Self::Mcp { name, input } | Self::Unknown { tool: name, input, .. } => {
                with_input(name, input)
            }
        }
    }

    /// Equal for a retry. It covers what is written too, so an approval fits no other content.
    pub fn fingerprint(&self) -> [u8; 32] {
        // Strings and lists of them always serialise.
        Sha256::digest(serde_json::to_vec(self).unwrap_or_default()).into()
    }
}
