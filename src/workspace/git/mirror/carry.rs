//! Copies each file under git's own lock, unless either side has changed it since the plan.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::Edit;

use super::indexes::Converted;
use super::locks::{lock_of, take_lock};
use super::{INDEX, Mirror, Pair, REAL, Step, read};
use crate::digest::Digest;
use crate::workspace::error::{Result, about};
use crate::workspace::git::inert::is_inert;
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
        let is_foreign = steps.iter().any(Step::is_export).then(|| pair.real.foreign_branches());
        for step in steps {
            if step.is_export()
                && is_foreign.as_ref().is_some_and(|is_foreign| is_foreign(&step.path))
            {
                continue;
            }
            match self.copy(pair, step, rules, outcome) {
                // The agent can make its own side whatever it likes, and has only itself to blame.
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
        let source = read(self.side(step.from), &pair.place(step.from, &step.path))?;
        // If it has changed again, we hear of that and come back.
        if source.as_ref().map(|(bytes, _)| Digest::of(bytes)) != step.digest
            || (step.is_export()
                && source.as_ref().is_some_and(|(bytes, _)| !is_inert(&step.path, bytes)))
        {
            return Ok(());
        }
        let bytes = source.as_ref().map_or(&[][..], |(bytes, _)| bytes);
        let converted = match *step.path == *INDEX && source.is_some() {
            true => self.convert_index(pair, step, bytes, rules)?,
            false => Some(Converted::plain(bytes.into())),
        };
        let Some(Converted { copy, left_behind }) = converted else { return Ok(()) };
        let owner = Some(self.real.status()?.owner);
        let target = pair.place(to, step.displaced.as_ref().unwrap_or(&step.path));
        let root = self.side(to);
        root.create_folders(target.parent().unwrap_or(&target), owner)?;
        let Some(lock) = take_lock(root, &target)? else {
            let lock = lock_of(&target);
            outcome.awaited.extend(lock.file_name().map(Into::into));
            if to == REAL {
                outcome.locked = Some(pair.real.path().join(lock));
            }
            return Ok(());
        };
        let written = (|| {
            if read(root, &target)?.map(|(bytes, _)| Digest::of(&bytes)) != step.replaces {
                return Ok(false);
            }
            // Git compares the index's time with its files', so the time is kept.
            let edit = source.as_ref().map_or(Edit::Remove, |(_, modified)| Edit::File {
                mode: 0o644,
                modified: *modified,
            });
            root.edit(&target, &edit, owner, &copy[..]).map(|()| true)
        })();
        root.edit(&lock, &Edit::Remove, None, io::empty())?;
        // An empty folder would stand in the way of a ref, or look like a rebase under way.
        let is_needed = |it: &Path| {
            it.as_os_str().is_empty() || it.parent() == Some("refs".as_ref()) || it == "refs"
        };
        let emptied = step.path.ancestors().skip(1);
        for folder in emptied.take_while(|it| source.is_none() && !is_needed(it)) {
            let _ = root.edit(&pair.place(to, folder), &Edit::Remove, None, io::empty());
        }
        match (written?, &step.displaced) {
            (false, _) => {}
            (true, Some(displaced)) => outcome.notices.push(format!(
                "You and the agent moved {} at the same time. The agent's commit is at {}.",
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
                pair.agree(&step.path, step.digest.map(by_side));
                outcome.left_behind.extend(left_behind);
                if *step.path == *INDEX {
                    self.keep_base_index(bytes)?;
                }
            }
        }
        Ok(())
    }
}
