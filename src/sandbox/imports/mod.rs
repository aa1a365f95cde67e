//! Brings the user's MCP servers, steering and skills for a harness into its sandbox.

pub mod consent;
mod guidance;
mod mcp;
mod secrets;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Record;
use super::lifecycle::Context;
use crate::egress::Allowed;
use crate::harness::Manifest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Imported {
    /// The names of the MCP servers.
    pub servers: Vec<String>,
    /// Where the remote ones are.
    pub hosts: Vec<Allowed>,
    /// For the harness alone, over its manifest's.
    pub agent_env: BTreeMap<String, String>,
    /// The paths in the agent's home that lead to the user's files.
    pub guidance: Vec<String>,
    /// By their path in the sandbox. Only a start needs them.
    #[serde(skip)]
    pub files: BTreeMap<PathBuf, String>,
}

/// Whatever cannot be brought in safely is left out, and the user is told why.
/// It adds credentials, so it comes before the network is settled.
pub fn settle(context: Context, record: &mut Record, manifest: &Manifest) {
    guidance::add(&mut record.resolved.imported, &manifest.imports, &record.project, context.note);
    if let Some(wanted) = manifest.imports.mcp.as_ref().filter(|_| !record.options.no_mcp) {
        mcp::add(context, record, manifest, wanted);
    }
}
