//! Writes the work as a patch.

use std::path::Path;

use super::{NOBODY, Pulled, is_file_change, is_unheld, shown};
use crate::workspace::copy::Copy;
use crate::workspace::copy::commits::News;
use crate::workspace::copy::import::{Commit, Scratch};
use crate::workspace::error::Result;
use crate::workspace::git::Checkout;
use crate::workspace::git::command::Output;
use crate::workspace::tree::Change;

impl Copy<'_> {
    pub(super) fn patch(
        &mut self,
        file: &Path,
        changes: &[Change],
        all_news: &[News],
        pulled: &mut Pulled,
    ) -> Result<()> {
        let (left, files): (Vec<&Change>, Vec<_>) =
            changes.iter().filter(|it| is_file_change(it)).partition(|it| is_unheld(it));
        let scratch = Scratch::new(self.request.home, None)?;
        let commit = Commit { parent: None, committer: NOBODY, message: "" };
        let before = scratch.commit(
            &commit,
            files.iter().map(|it| (&*it.path, it.before.as_ref())),
            &mut self.store,
        )?;
        let after = scratch.commit(
            &commit,
            files.iter().map(|it| (&*it.path, it.after.as_ref())),
            &mut self.store,
        )?;
        // In a subfolder of a checkout, `git apply` passes over paths that are not from its top.
        let project = self.request.project;
        let top = project.ancestors().find(|folder| Checkout::at(folder).is_some());
        let folder = top.and_then(|top| project.strip_prefix(top).ok()).unwrap_or("".as_ref());
        let prefix = |side: &str| Path::new(side).join(folder).join("").display().to_string();
        let patch = scratch
            .git()?
            .args(["diff-tree", "--patch", "--binary", "--full-index"])
            .args([
                format!("--src-prefix={}", prefix("a")),
                format!("--dst-prefix={}", prefix("b")),
            ])
            .args([&before, &after])
            .bytes()?;
        fs_err::write(file, patch)?;
        self.note_left(&left, pulled);
        for news in all_news {
            // What the current branch did is in the files.
            self.refs
                .entry(news.checkout.clone())
                .or_default()
                .ids
                .extend(news.head.clone().map(|id| (news.branch.clone(), id)));
            pulled.left.extend(
                news.changed
                    .keys()
                    .filter(|name| **name != news.branch)
                    .map(|name| shown(news, name)),
            );
        }
        Ok(())
    }
}
