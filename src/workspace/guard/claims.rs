//! The names that the agent has said it is creating. What appears unclaimed is the user's.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use launchers::wire::{Claim, Making, frame};

use crate::workspace::error::if_present;

/// Far longer than a system call takes.
const LIFETIME: Duration = Duration::from_secs(10);
const MAX_CLAIMS: usize = 10_000;

pub struct Claims {
    /// Each is written here before the agent may go on, for the next guard if this one is killed.
    journal: PathBuf,
    recent: VecDeque<(Instant, Named)>,
    /// Names that a link of the agent's leads to.
    link_targets: BTreeSet<OsString>,
    /// We cannot tell, so whatever appears is taken for the agent's.
    is_blind: bool,
}

struct Named {
    making: Making,
    name: OsString,
    folder: Option<OsString>,
}

impl Named {
    fn is_for(&self, path: &Path) -> bool {
        path.file_name() == Some(&self.name)
            && self.folder.as_ref().is_none_or(|folder| path.parent() == Some(folder.as_ref()))
    }
}

impl Claims {
    pub fn read(journal: PathBuf) -> io::Result<Self> {
        let bytes = if_present(fs_err::read(&journal))?.unwrap_or_default();
        let mut claims = Self {
            journal,
            recent: VecDeque::new(),
            link_targets: BTreeSet::new(),
            is_blind: false,
        };
        let mut rest = &bytes[..];
        std::iter::from_fn(|| frame::read(&mut rest).ok()).for_each(|claim| claims.remember(claim));
        Ok(claims)
    }

    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.link_targets.is_empty() && !self.is_blind
    }

    pub fn add(&mut self, claim: Claim) -> io::Result<()> {
        if !self.is_blind {
            File::options()
                .append(true)
                .create(true)
                .open(&self.journal)?
                .write_all(&frame::encode(&claim)?)?;
        }
        self.remember(claim);
        Ok(())
    }

    fn remember(&mut self, claim: Claim) {
        match claim {
            _ if self.recent.len() + self.link_targets.len() >= MAX_CLAIMS => self.is_blind = true,
            Claim::Anything => self.is_blind = true,
            Claim::Index => {}
            Claim::Name { making: Making::LinkTarget, name, .. } => {
                self.link_targets.insert(name);
            }
            Claim::Name { making, name, folder } => {
                self.recent.push_back((Instant::now(), Named { making, name, folder }));
            }
        }
    }

    /// Call it only when all that has appeared so far has been looked at.
    pub fn expire(&mut self) -> io::Result<()> {
        let count = self.recent.len();
        self.recent.retain(|(time, _)| time.elapsed() < LIFETIME);
        if count > 0 && self.is_empty() { fs_err::write(&self.journal, "") } else { Ok(()) }
    }

    /// Whether the agent asked for this very name.
    pub fn has(&self, path: &Path) -> bool {
        self.recent.iter().any(|(_, named)| named.is_for(path))
    }

    /// Whether it came with a folder that the agent moved: it was found by a look beneath `scanned`,
    /// which holds that folder, or was being created as the folder moved.
    pub fn has_brought(&self, path: &Path, scanned: Option<&Path>) -> bool {
        let claims = || self.recent.iter().map(|(_, named)| named);
        let is_moved =
            |folder: &&Path| claims().any(|it| it.making == Making::Move && it.is_for(folder));
        path.ancestors().skip(1).filter(is_moved).any(|folder| {
            scanned.is_some_and(|start| folder.starts_with(start))
                || claims().any(|it| path.file_name() == Some(&it.name))
        })
    }

    /// Whether it could have come about in a way that the witness does not see.
    pub fn may_have(&self, path: &Path) -> bool {
        self.is_blind || path.file_name().is_some_and(|name| self.link_targets.contains(name))
    }

    /// One claim accounts for one file.
    pub fn spend(&mut self, path: &Path) {
        if let Some(at) = self.recent.iter().position(|(_, named)| named.is_for(path)) {
            self.recent.remove(at);
        }
    }
}
