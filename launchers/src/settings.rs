//! What differs between two sandboxes of one image.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::layout::PROXY_PORT;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The agent keeps its permission prompts.
    pub safe: bool,
    /// The start of `PATH`. Its folders are read-only, so the shell that runs hooks cannot be planted.
    pub path: String,
    /// Variables for the harness, over those of its manifest.
    pub agent_env: BTreeMap<String, String>,
    /// Paths in the home that are to lead into [`GUIDANCE_DIR`](crate::layout::GUIDANCE_DIR).
    pub guidance: Vec<String>,
    /// Names that mean the sandbox itself, and so bypass the proxy.
    pub local_names: Vec<String>,
    /// The gateway keeps the tokens of a device login.
    pub login_outside: bool,
}

/// What the [`witness`](crate::witness) announces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub project: PathBuf,
    /// Patterns, in lower case.
    pub names: Vec<String>,
}

impl Settings {
    /// The variables that send programs to the proxy, in both cases because programs disagree.
    pub fn proxy_env(&self) -> Vec<(String, String)> {
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        let local = self.local_names.join(",");
        [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &local)]
            .into_iter()
            .flat_map(|(name, value)| {
                [name.into(), name.to_lowercase()].map(|n| (n, value.clone()))
            })
            .chain([("NODE_USE_ENV_PROXY".into(), "1".into())])
            .collect()
    }
}
