//! The kinds of access that a rule can name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PolicyError;
use crate::text::closest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    FsRead,
    FsWrite,
    Shell,
    WebFetch,
    WebSearch,
    Mcp,
    Subagent,
    Skill,
    Power,
    Context,
    Diagnostics,
    SandboxNetwork,
    /// A tool that touches nothing outside the agent, such as its to-do list.
    UtilityTool,
    UnknownTool,
    /// A key or token in what an action carries.
    Secret,
}

const NAMES: [(Capability, &str); Capability::COUNT] = [
    (Capability::FsRead, "fs_read"),
    (Capability::FsWrite, "fs_write"),
    (Capability::Shell, "shell"),
    (Capability::WebFetch, "web_fetch"),
    (Capability::WebSearch, "web_search"),
    (Capability::Mcp, "mcp"),
    (Capability::Subagent, "subagent"),
    (Capability::Skill, "skill"),
    (Capability::Power, "power"),
    (Capability::Context, "context"),
    (Capability::Diagnostics, "diagnostics"),
    (Capability::SandboxNetwork, "sandbox_network"),
    (Capability::UtilityTool, "utility_tool"),
    (Capability::UnknownTool, "unknown_tool"),
    (Capability::Secret, "secret"),
];
const GROUPS: [&str; 3] = ["all", "builtin", "filesystem"];

impl Capability {
    pub(super) const COUNT: usize = 15;

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// What a rule's `capability` stands for: one capability, or a meta-capability's members.
    pub(super) fn covered_by(name: &str) -> Result<Vec<Self>, PolicyError> {
        let in_group = |capability: &Self| match capability {
            Self::SandboxNetwork | Self::Secret => false,
            Self::FsRead | Self::FsWrite => true,
            Self::Mcp => name == "all",
            _ => name != "filesystem",
        };
        if GROUPS.contains(&name) {
            return Ok(NAMES.iter().map(|(capability, _)| *capability).filter(in_group).collect());
        }
        name.parse().map(|one| vec![one]).map_err(|_| unknown(name, &GROUPS))
    }

    /// Whether Kiro's own files can name it.
    pub(super) fn is_kiros(self) -> bool {
        !matches!(self, Self::UtilityTool | Self::UnknownTool | Self::Secret)
    }
}

fn unknown(name: &str, groups: &[&'static str]) -> PolicyError {
    let known = || NAMES.iter().map(|(_, name)| *name).chain(groups.iter().copied());
    let help = match closest(name, known()) {
        Some(likely) => format!("did you mean `{likely}`?"),
        None => format!("use one of {}", known().collect::<Vec<_>>().join(", ")),
    };
    PolicyError::UnknownCapability { name: name.to_owned(), help }
}

impl FromStr for Capability {
    type Err = PolicyError;

    fn from_str(name: &str) -> Result<Self, PolicyError> {
        let found = NAMES.iter().find(|(_, known)| *known == name);
        found.map(|(capability, _)| *capability).ok_or_else(|| unknown(name, &[]))
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for Capability {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Capability {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        for (capability, _) in NAMES {
            assert_eq!(capability.name().parse::<Capability>().unwrap(), capability);
        }
    }
}
