//! Code that a project's own files name runs on the host only once the user has agreed to it.
//!
//! Consent is to the exact contents, so a pull or an agent that changes them ends it.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Plugin, Sources};
use super::host::Project;
use super::site::Files;
use super::{Store, walk};
use crate::digest::Digest;

pub(super) const FILE: &str = "trusted";

#[derive(Clone, Serialize, Deserialize)]
pub enum Trust {
    /// In a sandbox, where the agent can run the project's code anyway.
    Everything,
    Only(BTreeSet<Digest>),
}

/// Something of the project's that waits for consent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub what: String,
    pub commands: Vec<String>,
    digest: Digest,
}

impl Trust {
    pub(super) fn load(store: &Store) -> Self {
        Self::Only(store.load(FILE).unwrap_or_default())
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self, Self::Everything)
    }

    pub(super) fn covers(&self, offer: &Offer) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(digests) => digests.contains(&offer.digest),
        }
    }
}

impl Offer {
    /// One of the project's own. The consent covers every file in it, and what its links lead to.
    pub(super) fn of_plugin(files: &dyn Files, plugin: &Plugin) -> io::Result<Self> {
        let (root, tree) = (&plugin.root, walk::plugin(files, &plugin.root)?);
        let paths: Vec<_> = tree.keys().map(|name| root.join(name)).collect();
        let hashes = files.hash(&paths)?;
        let mut folders = Vec::new();
        for (link, _) in paths.iter().zip(&hashes).filter(|(_, hash)| hash.is_none()) {
            let target = files.resolve(link)?;
            if !target.starts_with(files.resolve(root)?) {
                let cause = format!("{} leads to a folder outside the plugin", link.display());
                return Err(io::Error::other(cause));
            }
            folders.push(target);
        }
        let digest = Digest::of(&serde_json::to_vec(&(paths, hashes, folders))?);
        Ok(Self::of_hooks(
            format!("the plugin {} in {}", plugin.name(), root.display()),
            plugin,
            digest,
        ))
    }

    /// One of the user's that only the project enables. It may be a test runner or an installer,
    /// which would run the project's code.
    pub(super) fn of_choice(plugin: &Plugin) -> Self {
        let what = format!("this project's use of the plugin {}", plugin.name());
        Self::of_hooks(what, plugin, Digest::of(plugin.root.as_os_str().as_encoded_bytes()))
    }

    pub(super) fn of_command(what: &str, command: &str) -> Self {
        let digest = Digest::of(format!("{what}\0{command}").as_bytes());
        Self { what: what.into(), commands: vec![command.into()], digest }
    }

    fn of_hooks(what: String, plugin: &Plugin, digest: Digest) -> Self {
        let commands = plugin.hooks.iter().flat_map(|it| it.dir_test.iter().chain([&it.command]));
        Self { what, commands: commands.cloned().collect(), digest }
    }

    pub(super) fn complaint(&self) -> String {
        format!("{} is not trusted, so it does not run. See `defenseclaw han trust`", self.what)
    }
}

/// All that the project would have us run, whether or not it is trusted already.
pub fn offers(project: &Project) -> Vec<Offer> {
    let host = &project.host;
    let sources = Sources { user: &host.user, host, site: host, project: &project.root };
    let mut catalog = Catalog::discover(&sources, Trust::Only(BTreeSet::new()));
    catalog.read_every_folder(host, &project.root, None);
    catalog.untrusted
}

/// Replaces whatever was trusted before.
pub fn grant(project: &Project, offers: &[Offer]) -> io::Result<()> {
    project.store.save(FILE, &BTreeSet::from_iter(offers.iter().map(|offer| offer.digest)))
}
