//! The `imports` section: where an agent keeps its user's MCP servers, steering and skills.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::ImagePath;
use crate::host_path::HostPath;
use crate::syntax::Syntax;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Imports {
    /// Files and folders of the user's, by their path in the sandbox's home.
    pub guidance: BTreeMap<String, HostPath>,
    pub mcp: Option<Mcp>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    #[serde(default)]
    pub dialect: Dialect,
    /// Later files override earlier ones.
    pub user: Vec<HostPath>,
    /// Relative to the project.
    pub project: PathBuf,
    /// The read-only file from which the agent takes its servers.
    pub to: ImagePath,
    /// The one of `files` that `to` starts as, if it is not `to` itself.
    pub extends: Option<ImagePath>,
    /// Variables that lead the agent to `to`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The one of `files` that lists the only servers which may start.
    pub allow_list: Option<ImagePath>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// JSON with `mcpServers`.
    #[default]
    Standard,
    Codex,
}

impl Dialect {
    pub fn syntax(self) -> Syntax {
        if self == Self::Codex { Syntax::Toml } else { Syntax::Json }
    }

    /// The table of servers.
    pub fn key(self) -> &'static str {
        if self == Self::Codex { "mcp_servers" } else { "mcpServers" }
    }

    pub fn headers_key(self) -> &'static str {
        if self == Self::Codex { "http_headers" } else { "headers" }
    }
}
