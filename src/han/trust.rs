//! Code that a project's own files name runs on the host only once the user has agreed to it.
//!
//! Consent is to the exact contents, so a pull or an agent that changes them ends it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Sources};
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
    pub(super) digest: Digest,
}

impl Trust {
    pub(super) fn load(store: &Store) -> Self {
        Self::Only(store.load(FILE).unwrap_or_default())
    }

    pub(super) fn covers(&self, digest: &Digest) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(digests) => digests.contains(digest),
        }
    }
}

impl Offer {
    pub(super) fn complaint(&self) -> String {
        format!("{} is not trusted, so it does not run. See `defenseclaw han trust`", self.what)
    }
}

/// Covers every file of the plugin, and what its links lead to.
pub(super) fn digest_of_plugin(files: &dyn Files, root: &Path) -> io::Result<Digest> {
    let names: Vec<_> = walk::plugin(files, root)?.into_keys().collect();
    let hashes = files.hash(&Vec::from_iter(names.iter().map(|name| root.join(name))))?;
    Ok(Digest::of(&serde_json::to_vec(&(root, names, hashes))?))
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
