//! What the user has approved for one sandbox, until it stops.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Allowed, Destination, stored};

const FILE: &str = "approved.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Connection,
    Upload,
    Ssh,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Approved(Vec<(Topic, Allowed)>);

impl Approved {
    /// A file that cannot be read approves nothing.
    pub fn read(folder: &Path) -> Self {
        stored::read(&folder.join(FILE)).unwrap_or_default()
    }

    /// Only the gateway writes the file, under the sandbox's own lock on this value.
    pub(super) fn add(&mut self, folder: &Path, topic: Topic, entry: Allowed) -> io::Result<()> {
        self.0.push((topic, entry));
        stored::write(&folder.join(FILE), self)
    }

    pub fn forget(folder: &Path) -> io::Result<()> {
        launchers::tree::remove(&folder.join(FILE))
    }

    pub fn admits(&self, destination: &Destination) -> bool {
        self.about(Topic::Connection).any(|entry| entry.reach(destination).is_some())
    }

    pub(super) fn about(&self, topic: Topic) -> impl Iterator<Item = &Allowed> {
        self.0.iter().filter(move |(about, _)| *about == topic).map(|(_, entry)| entry)
    }
}
