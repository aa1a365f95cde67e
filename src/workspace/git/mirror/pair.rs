//! A real git directory and its likeness, and what they last agreed on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use launchers::confined::Status;
use serde::{Deserialize, Serialize};

use super::REAL;
use crate::digest::Digest;
use crate::workspace::files::beneath;
use crate::workspace::git::frozen::{self, Frozen};
use crate::workspace::git::index::Index;
use crate::workspace::git::{GitDir, packed};
use crate::workspace::rules::Rules;

/// What is stored of a mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub real: GitDir,
    /// The private top's name, and this directory's path in it.
    pub top: String,
    pub prefix: OsString,
    pub uses_sha256: bool,
    pub frozen: Option<Frozen>,
    /// Each file as it was when both sides last agreed.
    pub(super) agreed: BTreeMap<OsString, Agreed>,
    /// The refs that were packed at the start, and have since been removed on both sides.
    pub(super) unpacked: BTreeSet<OsString>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Agreed {
    /// By side. They differ for an index that has the marks of [`Frozen`].
    pub digests: [Digest; 2],
    /// By side: a status that is known to mean its digest.
    pub statuses: [Option<Status>; 2],
}

impl Pair {
    pub fn new(real: GitDir, top: String, prefix: &Path, uses_sha256: bool) -> Self {
        Self {
            real,
            top,
            prefix: prefix.into(),
            uses_sha256,
            frozen: None,
            agreed: BTreeMap::new(),
            unpacked: BTreeSet::new(),
        }
    }

    /// Whether the two differ at most in what only saves reading.
    pub fn agrees_like(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|pair| pair.agreed.iter().map(|(path, it)| (path, it.digests)));
        ours.eq(theirs) && self.unpacked.len() == other.unpacked.len()
    }

    /// Our patterns, beneath the folder of the private tops.
    pub fn patterns_file(&self) -> PathBuf {
        Path::new(&self.top).join(&self.prefix).join(frozen::PATTERNS_FILE)
    }

    /// The user's index for the sandbox, unless it needs no change.
    pub(super) fn mark(&self, users: &[u8], rules: &Rules) -> Option<Vec<u8>> {
        self.frozen.as_ref()?.mark(&Index::parse(users, self.uses_sha256)?, rules)
    }

    /// Whether each side has a file of this name of its own.
    pub(super) fn keeps_apart(&self, path: &Path) -> bool {
        path == packed::FILE || (self.frozen.is_some() && path == frozen::PATTERNS_FILE)
    }

    pub(super) fn place(&self, side: usize, path: &Path) -> PathBuf {
        if side == REAL { path.into() } else { beneath(self.prefix.as_ref(), path) }
    }

    pub(super) fn agree(&mut self, path: &Path, digests: Option<[Digest; 2]>) {
        match digests {
            Some(digests) => {
                self.agreed.insert(path.into(), Agreed { digests, statuses: [None; 2] })
            }
            None => self.agreed.remove(path.as_os_str()),
        };
    }
}
