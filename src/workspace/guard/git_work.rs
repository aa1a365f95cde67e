//! Carries git work between the host and the sandbox when either has done some.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::Guard;
use super::events::{Event, Place, What};
use crate::home::Home;
use crate::workspace::error::{Result, listed};
use crate::workspace::git::mirror::{Mirror, Outcome, Pair, Step};
use crate::workspace::git::objects::Sink;
use crate::workspace::history::moves::Moves;
use crate::workspace::history::spares::Spares;

/// In the guard's folder.
pub const PRIVATE_GIT: &str = "git";

pub struct GitWork {
    /// `None` if the real directory has gone.
    mirror: Option<Mirror>,
    is_stale: bool,
    has_new_folders: bool,
    has_spares: bool,
    last: Outcome,
    /// The files that the user knows to have been left behind.
    reported: BTreeSet<PathBuf>,
}

impl GitWork {
    pub fn open(home: &Home, folder: &Path, pair: &Pair) -> io::Result<Self> {
        Ok(Self {
            mirror: Mirror::open(home, &folder.join(PRIVATE_GIT), pair)?,
            is_stale: true,
            has_new_folders: true,
            has_spares: false,
            last: Outcome::default(),
            reported: BTreeSet::new(),
        })
    }

    pub fn hear(&mut self, event: &Event) {
        // Locks come and go all the time, ours too.
        let is_lock = event.name.as_encoded_bytes().ends_with(b".lock");
        self.is_stale |=
            !is_lock || (event.what == What::Removed && self.last.awaited.contains(&event.name));
        self.has_new_folders |= event.is_folder;
    }

    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub fn obstacle(&self) -> Option<PathBuf> {
        self.last.locked.clone()
    }
}

impl Guard {
    pub(super) fn carry_git_work(&mut self, looks_at_all: bool) -> Result<()> {
        if !looks_at_all && !self.git.iter().any(|work| work.is_stale) {
            return Ok(());
        }
        let before = self.state.pairs.clone();
        let mut plans = Vec::new();
        for (index, (work, pair)) in self.git.iter_mut().zip(&mut self.state.pairs).enumerate() {
            let mut steps = None;
            if let Some(mirror) = work.mirror.as_mut().filter(|_| work.is_stale || looks_at_all) {
                if (std::mem::take(&mut work.has_new_folders) || looks_at_all)
                    && self.mounter.is_some()
                {
                    mirror.folders(pair, &mut |root, folder| {
                        self.events.watch(root, folder, Place::Git(index))
                    })?;
                }
                steps = Some(mirror.plan(pair)?);
            }
            work.is_stale = false;
            plans.push(steps);
        }
        // Objects first, so that nothing on the host names one that is not there.
        if self.mounter.is_none() || plans.iter().flatten().flatten().any(Step::is_export) {
            for (work, pair) in
                self.git.iter_mut().zip(&self.state.pairs).filter(|(_, it)| it.real.is_common())
            {
                let Some(Mirror { real, private, .. }) = &mut work.mirror else { continue };
                let mut sink =
                    Sink { home: &self.home, common_dir: real, uses_sha256: pair.uses_sha256 };
                sink.drain(private, pair.prefix.as_ref())?;
            }
        }
        // Any of them may take the last name from a commit or a staged file of the user's.
        if plans.iter().flatten().flatten().any(Step::is_export) {
            for (work, pair) in
                self.git.iter_mut().zip(&self.state.pairs).filter(|it| !it.0.has_spares)
            {
                Spares::of(&self.home, &self.state.project, &pair.real).keep()?;
                work.has_spares = true;
            }
        }
        for ((work, pair), steps) in self.git.iter_mut().zip(&mut self.state.pairs).zip(plans) {
            let Some((mirror, steps)) = work.mirror.as_mut().zip(steps) else { continue };
            let moves = Moves::of(&self.home, &self.state.project);
            for step in steps.iter().filter(|step| step.is_export()) {
                moves.note(pair.real.path(), step.target(), step.digest)?;
            }
            work.last = Outcome::default();
            mirror.carry_out(pair, &steps, &self.rules, &mut work.last)?;
            self.notices.append(&mut work.last.notices);
            let mut left = std::mem::take(&mut work.last.left_behind);
            left.retain(|path| work.reported.insert(path.clone()));
            self.notices.extend((!left.is_empty()).then(|| {
                format!(
                    "The agent's git has moved to other versions of files that it cannot change: {}. \
                     They are as they were, with any edits of yours, which taking a new version would \
                     replace. `git diff -R` shows the differences; a file that is now untracked was deleted.",
                    listed(&left)
                )
            }));
        }
        self.has_unsaved_state |=
            self.state.pairs.iter().zip(&before).any(|(now, then)| !now.agrees_like(then));
        Ok(())
    }
}
