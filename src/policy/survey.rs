//! Lists the accesses that an action makes.

use std::path::Path;

use url::Url;

use super::access::{Access, Condition, Conditions, HOLE};
use super::pattern::flattened;
use super::places::{Namer, Places, absolute};
use super::{Action, Capability, powershell, secrets, shell};

/// The longest name of a host, tool or agent. It bounds the work of matching.
const MAX_NAME_BYTES: usize = 64 << 10;

pub fn accesses(action: &Action, places: &Places, cwd: Option<&Path>) -> Vec<Access> {
    let namer = Namer::new(places);
    let mut survey = Survey { folder: namer.start(cwd), namer, found: Vec::new() };
    survey.action(action);
    survey.found
}

struct Survey<'a> {
    namer: Namer<'a>,
    folder: String,
    found: Vec<Access>,
}

impl Survey<'_> {
    fn action(&mut self, action: &Action) {
        match action {
            Action::Prompt { text } => self.secrets("prompt", text),
            Action::Output { text } => self.secrets("output", text),
            Action::Shell { command, folder } => {
                let folder = absolute(folder.as_deref().unwrap_or("."), &self.folder);
                self.found.extend(shell::accesses(command, &folder, &mut self.namer));
                self.secrets("tool", command);
            }
            Action::PowerShell { command, folder } => {
                let folder = absolute(folder.as_deref().unwrap_or("."), &self.folder);
                self.found.extend(powershell::accesses(command, &folder, &mut self.namer));
                self.secrets("tool", command);
            }
            Action::Read { paths } => self.files(Capability::FsRead, paths, Conditions::NONE),
            Action::Write { paths, content } => {
                self.files(Capability::FsWrite, paths, Conditions::NONE);
                self.secrets("file", content);
            }
            Action::Delete { paths } => {
                self.files(Capability::FsWrite, paths, Condition::Removes.into());
            }
            Action::Fetch { url, input } => {
                self.address(Capability::WebFetch, url);
                self.secrets("tool", url);
                self.secrets("tool", input);
            }
            Action::Mcp { name, input } => {
                let name = if name.contains('/') { name.clone() } else { flattened(name) };
                self.name(Capability::Mcp, &name, Conditions::NONE);
                self.secrets("tool", input);
            }
            Action::Subagent { agents, hooked, input } => {
                let conditions = Conditions::NONE.with_if(!hooked, Condition::Unhooked);
                for agent in agents {
                    self.name(Capability::Subagent, agent, conditions);
                }
                self.secrets("tool", input);
            }
            Action::Use { capability: Capability::SandboxNetwork, resource, .. } => {
                self.address(Capability::SandboxNetwork, resource);
            }
            Action::Use { capability, resource, input } => {
                self.name(*capability, resource, Conditions::NONE);
                self.secrets("tool", resource);
                self.secrets("tool", input);
            }
            Action::Several(parts) => parts.iter().for_each(|action| self.action(action)),
            Action::Unknown { tool, input, resembles } => {
                self.name(Capability::UnknownTool, tool, Conditions::NONE);
                resembles.iter().for_each(|action| self.action(action));
                self.secrets("tool", input);
            }
        }
    }

    fn name(&mut self, capability: Capability, name: &str, conditions: Conditions) {
        if name.len() > MAX_NAME_BYTES {
            return self.unparsable(capability, name);
        }
        self.found.push(Access::new(capability, name).when(conditions));
    }

    fn unparsable(&mut self, capability: Capability, shown: &str) {
        self.found.push(Access::unknown(capability, shown).when(Condition::Unparsable));
    }

    fn files(&mut self, capability: Capability, paths: &[String], conditions: Conditions) {
        for path in paths {
            if path.contains(HOLE) {
                return self.unparsable(capability, path);
            }
            let mut found = self.namer.accesses(capability, path, &self.folder, conditions);
            if found.is_empty() {
                // A stream is no file to a shell, but a file tool is still being used.
                found.push(Access::new(capability, absolute(path, &self.folder)));
            }
            self.found.extend(found);
        }
    }

    /// Takes a URL, or a host with or without a port.
    fn address(&mut self, capability: Capability, address: &str) {
        if address.len() > MAX_NAME_BYTES {
            return self.unparsable(capability, address);
        }
        let parsed = Url::parse(address).ok();
        if let Some(path) = parsed.as_ref().filter(|url| url.scheme() == "file") {
            let path = path.to_file_path().unwrap_or_else(|()| path.path().into());
            self.files(Capability::FsRead, &[path.to_string_lossy().into()], Conditions::NONE);
            return self.name(capability, "localhost", Conditions::NONE);
        }
        let url = parsed.filter(Url::has_host).or_else(|| {
            Url::parse(&format!("https://{address}")).ok().filter(|_| !address.contains("://"))
        });
        let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
            return self.unparsable(capability, address);
        };
        let mut access = Access::new(capability, host.trim_end_matches('.').to_lowercase());
        let port = url.port_or_known_default();
        access.aliases.extend(port.map(|port| format!("{}:{port}", access.name)));
        if let Some(url::Host::Ipv6(address)) = url.host() {
            access.aliases.extend(address.to_ipv4_mapped().map(|mapped| mapped.to_string()));
        }
        self.found.push(access);
    }

    fn secrets(&mut self, place: &str, text: &str) {
        let named = |kind| Access::new(Capability::Secret, format!("{place}/{kind}"));
        self.found.extend(secrets::kinds_in(text).into_iter().map(named));
    }
}
