//! Copies each file under git's own lock, unless either side has changed it since the plan.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::Edit;

use super::indexes::Converted;
use super::{INDEX, Mirror, PRIVATE, Pair, REAL, Step};
use crate::digest::Digest;
use crate::workspace::error::{Result, about};
use crate::workspace::git::inert::defused;
use crate::workspace::git::locks::{lock_of, take_lock};
use crate::workspace::git::{despite_pruning, remove_emptied};
use crate::workspace::rules::Rules;

#[derive(Default)]
pub struct Outcome {
    /// A lock of the user's git that held a file up.
    pub locked: Option<PathBuf>,
    /// The names of all locks that did, on either side.
    pub awaited: BTreeSet<OsString>,
    pub notices: Vec<String>,
    /// Files that stay as they were, though the agent's git has moved on to other versions.
    pub left_behind: Vec<PathBuf>,
}

impl Mirror {
    pub fn carry_out(
        &mut self,
        pair: &mut Pair,
        steps: &[Step],
        rules: &Rules,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.unpack(pair, REAL, steps, outcome).map_err(about(pair.real.path()))?;
        // The agent can make its own side whatever it likes, and has only itself to blame.
        let _ = self.unpack(pair, PRIVATE, steps, outcome);
        for step in steps {
            match despite_pruning(|| self.copy(pair, step, rules, outcome)) {
                Err(_) if !step.is_export() => {}
                // A ref that cannot exist beside one of the user's, as `a/b` cannot beside `a`.
                Err(error)
                    if launchers::confined::is_absent(&error)
                        || error.kind() == io::ErrorKind::IsADirectory => {}
                copied => copied.map_err(about(&pair.real.path().join(&step.path)))?,
            }
        }
        Ok(self.private.finish()?)
    }

    fn copy(
        &mut self,
        pair: &mut Pair,
        step: &Step,
        rules: &Rules,
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        let to = 1 - step.from;
        let source = self.read_shared(pair, step.from, &step.path)?;
        // If it has changed again, we hear of that and come back.
        if source.as_ref().map(|(bytes, _)| Digest::of(bytes)) != step.digest
            || (source.is_none() && self.packed(pair, to)?.get(&step.path).is_some())
        {
            return Ok(());
        }
        let bytes = source.as_ref().map_or(&[][..], |(bytes, _)| bytes);
        let converted = match source {
            Some(_) if *step.path == *INDEX => self.convert_index(pair, step, bytes, rules)?,
            Some(_) if step.is_export() => defused(&step.path, bytes).map(Converted::plain),
            _ => Some(Converted::plain(bytes.into())),
        };
        let Some(Converted { copy, left_behind }) = converted else { return Ok(()) };
        let owner = Some(self.real.status()?.owner);
        let name = step.target();
        let target = pair.place(to, name);
        self.side(to).create_folders(target.parent().unwrap_or(&target), owner)?;
        let written = self.under_lock(pair, to, &target, outcome, |mirror| {
            // A ref that was only packed has gone already.
            if ![step.replaces, step.digest].contains(&mirror.digest(pair, to, name)?) {
                return Ok(false);
            }
            // Git compares the index's time with its files', so the time is kept.
            let edit = source.as_ref().map_or(Edit::Remove, |(_, modified)| Edit::File {
                mode: 0o644,
                modified: *modified,
            });
            mirror.side(to).edit(&target, &edit, owner, &copy[..]).map(|()| true)
        });
        if source.is_none() {
            remove_emptied(self.side(to), &pair.place(to, "".as_ref()), &step.path);
        }
        match (written?.unwrap_or(false), &step.displaced) {
            (false, _) => {}
            (true, Some(displaced)) => outcome.notices.push(format!(
                "{} stays yours, as you moved it too or another worktree is on it. The agent's commit is at {}.",
                step.path.display(),
                displaced.display()
            )),
            (true, None) => {
                let by_side = |digest| {
                    let mut digests = [digest; 2];
                    // A joined index counts as a change of the user's, which the next pass sends in.
                    if matches!(copy, Cow::Owned(_)) && !step.merges {
                        digests[to] = Digest::of(&copy);
                    }
                    digests
                };
                self.agree(pair, &step.path, step.digest.map(by_side))?;
                outcome.left_behind.extend(left_behind);
                if *step.path == *INDEX {
                    self.keep_base_index(bytes)?;
                }
            }
        }
        Ok(())
    }

    /// `None` if git holds the file's lock.
    pub(super) fn under_lock<T>(
        &mut self,
        pair: &Pair,
        side: usize,
        file: &Path,
        outcome: &mut Outcome,
        change: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some(lock) = take_lock(self.side(side), file)? else {
            let lock = lock_of(file);
            outcome.awaited.extend(lock.file_name().map(Into::into));
            if side == REAL {
                outcome.locked = Some(pair.real.path().join(lock));
            }
            return Ok(None);
        };
        let changed = change(self);
        self.side(side).edit(&lock, &Edit::Remove, None, io::empty())?;
        changed.map(Some)
    }
}
