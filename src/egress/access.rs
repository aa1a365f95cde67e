//! What a start settles about a sandbox's network. The public part goes in the sandbox's record, and
//! the rest in a file of its own.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::credentials::{Credentials, DeviceLogin, Secret};
use super::roots::Roots;
use super::{ProxySettings, stored};

const PRIVATE_FILE: &str = "private.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    pub credentials: Credentials,
    /// Present when the gateway keeps the harness's login.
    pub login: Option<DeviceLogin>,
    pub roots: Roots,
    /// The socket of the user's agent, for the ssh that runs on the host.
    pub ssh_agent: Option<String>,
    /// Stand-ins, and the variables that lead tools to the roots and git to ssh.
    pub env: BTreeMap<String, String>,
}

impl Access {
    /// Whether the proxy ends TLS for any host, so that the sandbox has to trust our authority.
    pub fn intercepts(&self) -> bool {
        self.login.is_some() || !self.credentials.is_empty()
    }
}

/// What a gateway needs in order to serve the sandbox, and nothing else may see.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// By label.
    pub secrets: BTreeMap<String, Secret>,
    pub proxy: ProxySettings,
}

impl Private {
    pub fn read(folder: &Path) -> io::Result<Self> {
        stored::read(&path(folder))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        if *self == Self::default() {
            return launchers::tree::remove(&path(folder));
        }
        stored::write(&path(folder), self)
    }
}

fn path(folder: &Path) -> PathBuf {
    folder.join(PRIVATE_FILE)
}
