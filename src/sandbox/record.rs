//! What is stored about a sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use launchers::layout::COPIES_DIR;
use launchers::settings::Settings;
use serde::{Deserialize, Serialize};

use super::Name;
use super::drivers::Driver;
use super::imports::Imported;
use super::limits::{Cpu, Memory};
use super::toolchains::Toolchains;
use crate::egress::credentials::Recipient;
use crate::egress::{Access, AllowList, Allowed};
use crate::image::{Base, Image};
use crate::indexes::Index;
use crate::policy::{Admits, Selection};
use crate::workspace::Choices;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// Unlike the name, never used again.
    pub id: String,
    pub name: Name,
    pub created: Timestamp,
    pub harness: String,
    pub project: PathBuf,
    /// It is deleted when it stops.
    pub temporary: bool,
    pub options: Options,
    pub resolved: Resolved,
}

/// What the user asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub driver: Driver,
    pub base: Base,
    pub pack: Option<String>,
    pub safe: bool,
    pub env: BTreeMap<String, String>,
    pub allow: Vec<Allowed>,
    pub host_ports: Vec<u16>,
    /// Host folders to show read-only, at their own paths.
    pub context: Vec<PathBuf>,
    pub cpu: Option<Cpu>,
    pub memory: Option<Memory>,
    pub workspace: Choices,
    /// Whose Han plugins run in the sandbox.
    pub han: Option<crate::han::User>,
    /// The hosts that get each of these variables' real value.
    pub credentials: BTreeMap<String, Vec<Recipient>>,
    pub login_inside: bool,
    pub no_mcp: bool,
    /// Where git may act as the user, over ssh.
    pub ssh: Vec<Allowed>,
    pub published: Vec<super::published::Published>,
}

/// What the options came to at the last start, given the manifest and policy of that moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub image: String,
    /// The host's path of that image's guest.
    pub guest: PathBuf,
    pub base: Base,
    pub image_env: Vec<(String, String)>,
    pub pack: String,
    pub safe: bool,
    pub service_hosts: Vec<Allowed>,
    pub model_hosts: Vec<Allowed>,
    pub admits: Admits,
    pub mirrors: Vec<Index>,
    pub network: Access,
    pub policy: Selection,
    /// The agent works on a copy of the project.
    pub is_copy: bool,
    pub toolchains: Toolchains,
    pub imported: Imported,
    /// Those that the user has yet to agree to.
    pub login_hosts: Vec<Allowed>,
    pub login_agreed: bool,
    pub unasked_hosts: Vec<Allowed>,
}

impl Resolved {
    /// With no service host, and the agent's prompts off.
    pub fn new(image: &Image, policy: Selection) -> Self {
        Self {
            image: image.digest.clone(),
            guest: image.guest.clone(),
            base: image.base.clone(),
            image_env: image.env.clone(),
            pack: String::new(),
            safe: false,
            service_hosts: Vec::new(),
            model_hosts: Vec::new(),
            admits: Admits::Service,
            mirrors: Vec::new(),
            network: Access::default(),
            policy,
            is_copy: false,
            toolchains: Toolchains::default(),
            imported: Imported::default(),
            login_hosts: Vec::new(),
            login_agreed: false,
            unasked_hosts: Vec::new(),
        }
    }
}

impl Record {
    pub fn new(
        name: Name,
        harness: &str,
        project: PathBuf,
        options: Options,
        resolved: Resolved,
    ) -> Self {
        Self {
            format: FORMAT,
            id: format!("{:016x}", fastrand::u64(..)),
            name,
            created: Timestamp::now(),
            harness: harness.into(),
            project,
            temporary: false,
            options,
            resolved,
        }
    }

    pub fn allow_list(&self) -> AllowList {
        AllowList {
            service_hosts: self.resolved.service_hosts.clone(),
            allow: [&self.options.allow[..], &self.resolved.imported.hosts].concat(),
            login_hosts: self.resolved.login_hosts.clone(),
            unasked_hosts: self.resolved.unasked_hosts.clone(),
            ssh: self.options.ssh.clone(),
            credential_hosts: self.resolved.network.credentials.hosts().cloned().collect(),
            host_ports: self.options.host_ports.clone(),
        }
    }

    /// Where the agent finds the project.
    pub fn workdir(&self) -> PathBuf {
        if self.resolved.is_copy { copy_of(&self.project) } else { self.project.clone() }
    }

    pub fn settings(&self) -> Settings {
        // With `--allow localhost:8080` the user means the host, which only the proxy can reach.
        let proxied: Vec<_> =
            self.options.allow.iter().filter_map(Allowed::loopback_name).collect();
        let names = ["localhost", "127.0.0.1", "::1", "0.0.0.0"].map(String::from);
        let local_names = names.into_iter().filter(|name| !proxied.contains(name)).collect();
        Settings {
            path: self.resolved.toolchains.search_path(),
            agent_env: self.resolved.imported.agent_env.clone(),
            guidance: self.resolved.imported.guidance.clone(),
            safe: self.resolved.safe,
            local_names,
            login_outside: self.resolved.network.login.is_some(),
        }
    }
}

pub(super) fn copy_of(project: &Path) -> PathBuf {
    Path::new(COPIES_DIR).join(project.file_name().unwrap_or_default())
}
