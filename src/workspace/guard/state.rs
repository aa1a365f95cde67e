//! What a start leaves for the guard, and a guard for the next one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::Status;
use launchers::wire::frame;
use serde::{Deserialize, Serialize};

use crate::workspace::error::{Result, if_present};
use crate::workspace::files::replace;
use crate::workspace::git::mirror::Pair;
use crate::workspace::survey::Extras;
use crate::workspace::{Choices, WorkspaceError};

const FORMAT: u32 = 1;
/// It is there from a start until all of that run's work has reached the host.
const FILE: &str = "state";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub project: PathBuf,
    pub choices: Choices,
    pub extras: Extras,
    /// What has a cover, as it was when last seen.
    pub covered: BTreeMap<OsString, Status>,
    /// Folders in which nothing is watched.
    pub skipped: BTreeSet<OsString>,
    /// Folders that have a build folder's name, and are not one.
    pub entered: BTreeSet<OsString>,
    /// Hidden files that show as empty.
    pub blanks: BTreeSet<OsString>,
    /// Empty folders that stand in for the agent's own.
    pub diverted: BTreeSet<OsString>,
    /// Each `.git` that has a private likeness, by its inode.
    pub git_entries: BTreeMap<u64, OsString>,
    pub pairs: Vec<Pair>,
    /// Each checkout's folder, and the host's path of its private file of patterns to ignore: a
    /// folder that only we can change, and the rest.
    pub exclude_files: Vec<(OsString, OsString, OsString)>,
    /// The agent's own, which are dead once it has ended.
    pub sockets: BTreeSet<OsString>,
    /// The snapshot's files, until they are on the disk.
    pub unflushed: Vec<OsString>,
}

impl State {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let file = folder.join(FILE);
        let Some(bytes) = if_present(fs_err::read(&file))? else { return Ok(None) };
        match frame::decode(&bytes) {
            Ok(version) if FORMAT < version => Err(WorkspaceError::Newer(file)),
            // Only a power cut can have damaged it, and the sandbox has ended with that.
            _ => Ok(frame::decode::<(u32, Self)>(&bytes).ok().map(|(_, state)| state)),
        }
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let bytes = postcard::to_extend(&(FORMAT, self), Vec::new()).map_err(io::Error::other)?;
        replace(&folder.join(FILE), &bytes)
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn remove(folder: &Path) -> io::Result<()> {
        fs_err::remove_file(folder.join(FILE))
    }
}
