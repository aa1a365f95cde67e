//! Puts the work on a branch: the agent's commits, and one more for what it has not committed.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{NOBODY, Pulled, is_file_change, is_unheld, paths, shown};
use crate::workspace::WorkspaceError;
use crate::workspace::copy::Copy;
use crate::workspace::copy::commits::News;
use crate::workspace::copy::host::Host;
use crate::workspace::copy::import::{Commit, Scratch};
use crate::workspace::error::Result;
use crate::workspace::git::command::Output;
use crate::workspace::tree::Change;

impl Copy<'_> {
    pub(super) fn branch(
        &mut self,
        name: Option<&str>,
        changes: &[Change],
        all_news: &[News],
        pulled: &mut Pulled,
    ) -> Result<()> {
        let (sandbox, top) = (self.request.sandbox, Path::new(""));
        let host = self.host(top).ok_or(WorkspaceError::NoRepository)?;
        let inside = self.head_inside(top)?;
        let (left, carried) = self.part_for_commit(changes)?;
        let tip = self.commit_on(&host, inside.head.as_deref(), &carried)?;
        let branch = host.keep_on_branch(name.unwrap_or(&format!("dc/{sandbox}")), &tip)?;
        self.note_returned(&inside, &inside.branch, branch, pulled);
        self.note_left(&left, pulled);

        for news in all_news {
            let is_other = |name: &String| news.checkout != top || *name != inside.branch;
            for (name, id) in news.changed.iter().filter(|(name, _)| is_other(name)) {
                match self.host(&news.checkout) {
                    Some(host) => {
                        self.note_returned(news, name, host.keep_apart(sandbox, name, id)?, pulled)
                    }
                    None => pulled.left.push(shown(news, name)),
                }
            }
        }
        Ok(())
    }

    /// The changes to files that a commit of the top checkout cannot hold, and those that it can.
    fn part_for_commit<'c>(
        &self,
        changes: &'c [Change],
    ) -> Result<(Vec<&'c Change>, Vec<&'c Change>)> {
        let top = Path::new("");
        let files = changes.iter().filter(|change| is_file_change(change));
        let names = files.clone().flat_map(|it| [it.path.as_os_str().as_bytes(), b"\0"]);
        let names: Vec<u8> = names.flatten().copied().collect();
        let ignored = ["check-ignore", "--stdin", "-z", "--no-index"];
        let tracked = ["ls-files", "--cached", "--ignored", "--exclude-standard", "-z"];
        let listings = [self.ask_git(top, &ignored, &names)?, self.ask_git(top, &tracked, b"")?];
        let [ignored, tracked] = listings.each_ref().map(|listing| paths(listing));

        let has_git =
            |folder: &&Path| *folder != top && self.work.get(&folder.join(".git")).is_some();
        let nested: Vec<_> =
            self.work.folders.keys().map(|it| it.as_path()).filter(has_git).collect();
        Ok(files.partition(|change| {
            nested.iter().any(|folder| change.path.starts_with(folder))
                || is_unheld(change)
                || (ignored.contains(&*change.path) && !tracked.contains(&*change.path))
        }))
    }

    /// The commit that has these changes on top of the agent's last, which it is if they add nothing.
    fn commit_on(
        &mut self,
        host: &Host,
        head: Option<&str>,
        changes: &[&Change],
    ) -> Result<String> {
        let parent = head.filter(|id| host.commit(id).is_some());
        let committer =
            host.git().args(["var", "GIT_COMMITTER_IDENT"]).line().unwrap_or(NOBODY.into());
        let message = format!("Uncommitted work of the sandbox {}\n", self.request.sandbox);
        let commit = Commit { parent, committer: &committer, message: &message };
        let files = changes.iter().map(|change| (&*change.path, change.after.as_ref()));
        let scratch = Scratch::new(self.request.home, Some(&host.0))?;
        let id = scratch.commit(&commit, files, &mut self.store)?;
        let tree = |id: &str| host.value(&format!("{id}^{{tree}}"));
        let same = parent.filter(|parent| tree(parent) == tree(&id));
        Ok(same.map_or(id, String::from))
    }
}
