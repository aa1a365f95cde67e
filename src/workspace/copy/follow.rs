//! Has a copy's checkouts follow the user's, where that takes nothing from the agent.

use std::io;
use std::path::Path;

use super::Copy;
use super::commits::{News, Refs};
use super::host::{BRANCHES, Host};
use crate::workspace::error::Result;
use crate::workspace::git::command::Output;

impl Copy<'_> {
    /// Gives each of the copy's checkouts the host's HEAD. Says where the agent's own could not follow.
    pub(super) fn send_commits(&mut self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (path, mut known) in self.refs.clone() {
            let Some(host) = Host::at(self.request.project, &path) else { continue };
            let (Some(head), branch) = (host.value("HEAD"), host.branch()) else { continue };
            if known.ids.get("HEAD") == Some(&head) && known.branch == branch {
                continue;
            }
            let old = known.ids.get("HEAD").filter(|id| host.commit(id).is_some());
            let revisions =
                format!("{head}\n{}", old.map(|id| format!("^{id}\n")).unwrap_or_default());
            let pack = host
                .git()
                .args(["pack-objects", "--revs", "--stdout", "--quiet"])
                .fed(&mut revisions.as_bytes())?;
            let inside = self.head_inside(&path)?;
            let is_kept = self.succeeds(&path, &["index-pack", "--stdin"], &pack)
                && self.succeeds(&path, &["update-ref", "refs/remotes/host/HEAD", &head], b"");
            let moved =
                is_kept.then(|| self.follow(&inside, &known, &host, &branch, &head)).flatten();
            if moved.is_none() {
                warnings.push(format!(
                    "the copy of {} has commits or a branch of its own; yours are at `host/HEAD` there",
                    host.0.worktree.display()
                ));
            }
            if is_kept {
                known
                    .ids
                    .extend(["HEAD".into()].into_iter().chain(moved).map(|it| (it, head.clone())));
                known.branch = branch;
            }
            self.refs.insert(path, known);
        }
        Ok(warnings)
    }

    /// Takes the checkout to the user's `head`, which is on `branch`. Gives the ref that it moved.
    fn follow(
        &self,
        inside: &News,
        known: &Refs,
        host: &Host,
        branch: &str,
        head: &str,
    ) -> Option<String> {
        let git = |args: &[&str]| self.succeeds(&inside.checkout, args, b"");
        let is_users = inside.branch == known.branch || inside.branch == branch;
        // One of the user's that the agent has gone to must not get another's commits.
        if !is_users && inside.branch.starts_with(BRANCHES) && host.value(&inside.branch).is_some()
        {
            return None;
        }
        let loses_nothing = inside.head.is_none()
            || inside.head.as_ref() == known.ids.get("HEAD")
            || git(&["merge-base", "--is-ancestor", "HEAD", head]);
        let switches = is_users && inside.branch != branch;
        let is_there = loses_nothing
            && match switches {
                false => true,
                true if branch == "HEAD" => git(&["update-ref", "--no-deref", "HEAD", head]),
                true => {
                    !inside.changed.contains_key(branch) && git(&["symbolic-ref", "HEAD", branch])
                }
            };
        (is_there && git(&["reset", "--quiet", "--mixed", head]))
            .then(|| if switches { branch.into() } else { inside.branch.clone() })
    }

    fn succeeds(&self, checkout: &Path, args: &[&str], input: &[u8]) -> bool {
        let git = self.start_git(checkout, args, input);
        git.and_then(|mut git| io::copy(&mut git, &mut io::sink())).is_ok()
    }
}
