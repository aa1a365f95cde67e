//! Answers the witness, before the agent creates a name.

use std::path::{Path, PathBuf};

use launchers::wire::{Claim, Cover, HookReply, Making};

use super::Guard;
use crate::workspace::error::Result;
use crate::workspace::git::Tracked;
use crate::workspace::git::private::EXCLUDE_FILE;
use crate::workspace::survey::is_dot_git;

/// Past this, the agent's attempts simply fail.
const MAX_SET_ASIDE: usize = 1000;

impl Guard {
    /// Takes note of what the agent is about to create.
    pub fn claim(&mut self, claim: Claim) -> Result<HookReply> {
        if matches!(claim, Claim::Index) {
            return self.settle().map(|()| HookReply::Allow);
        }
        // So that an earlier claim is spent first, and the folder is watched before the name appears.
        self.hear()?;
        if let Claim::Name { making, name, folder: Some(folder) } = &claim {
            let path = Path::new(folder).join(name);
            let exists = self.project.item(&path)?.is_some();
            let is_skipped =
                path.ancestors().skip(1).any(|it| self.state.skipped.contains(it.as_os_str()));
            // Such a call changes nothing on the host, and must not make the user's next save the agent's.
            let fails = if exists { self.has_cover(&path) } else { *making == Making::Change };
            if is_skipped || self.is_beneath_cover(&path) || fails {
                return Ok(HookReply::Allow);
            }
            if self.surveyor().is_protected(&path) {
                if self.set_aside >= MAX_SET_ASIDE {
                    return Ok(HookReply::Block(String::new()));
                }
                if *making == Making::Folder && !exists && self.divert(&path).is_ok() {
                    return Ok(HookReply::Done);
                }
            }
        }
        self.claims.add(claim)?;
        Ok(HookReply::Allow)
    }

    /// Gives the agent a folder that works as it expects, of which the host sees an empty one.
    fn divert(&mut self, path: &Path) -> Result<()> {
        let owner = self.project.status()?.owner;
        let thing = self.aside.divert(path, owner)?;
        let cover = Cover {
            source: Some(thing.place().into()),
            target: self.state.project.join(path).into(),
            writable: true,
        };
        self.state.diverted.insert(path.into());
        self.state.write(&self.folder)?;
        let mounted =
            self.project.create_folders(path, Some(owner)).and_then(|()| self.mount(vec![cover]));
        if let Err(error) = mounted {
            self.state.diverted.remove(path.as_os_str());
            self.aside.retire(&mut self.project, &thing)?;
            return Err(error.into());
        }
        self.has_unsaved_state = true;
        if is_dot_git(path) {
            let top = path.parent().unwrap_or(path);
            self.state.exclude_files.push((top.into(), thing.place().into(), EXCLUDE_FILE.into()));
            let blanks: Vec<_> = self
                .state
                .blanks
                .iter()
                .map(PathBuf::from)
                .filter(|it| it.starts_with(top))
                .collect();
            self.coverer(&mut Tracked::new(&self.home, &self.state.project))
                .keep_from_commits(&blanks, &blanks);
        }
        self.note_aside(path, "is kept out of the project");
        Ok(())
    }
}
