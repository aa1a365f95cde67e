//! Merges the work into the project's files, and gives the agent's commits their own refs.

use std::collections::BTreeSet;
use std::time::SystemTime;

use launchers::confined::Root;

use super::Pulled;
use crate::digest::Digest;
use crate::workspace::WorkspaceError;
use crate::workspace::copy::commits::News;
use crate::workspace::copy::host::{BRANCHES, Host};
use crate::workspace::copy::merge::merge;
use crate::workspace::copy::{Copy, Request};
use crate::workspace::error::Result;
use crate::workspace::files::beneath;
use crate::workspace::git::command::{Output, users};
use crate::workspace::history::History;
use crate::workspace::history::moves::Moves;
use crate::workspace::restore::{self, Owner};
use crate::workspace::tree::Change;

impl Copy<'_> {
    pub(super) fn apply(
        &mut self,
        changes: &[Change],
        all_news: &[News],
        pulled: &mut Pulled,
    ) -> Result<()> {
        let Request { home, project, sandbox, .. } = self.request;
        let mut history = History::open(home, project)?;
        let mut root = Root::open(project)?;
        let ours = self.look_at_project(&mut root)?;
        let mut merged = merge(&ours, changes, &self.work, &mut self.store)?;
        // Where names have no case, a new one can be that of a file which is there.
        let leaving: BTreeSet<_> = merged
            .changes
            .iter()
            .filter(|it| it.after.is_none())
            .filter_map(|it| it.before.as_ref())
            .map(|it| it.item.status.inode)
            .collect();
        for change in merged.changes.iter().filter(|change| change.before.is_none()) {
            let is_taken =
                root.item(&change.path)?.is_some_and(|it| !leaving.contains(&it.status.inode));
            merged.conflicts.extend(is_taken.then(|| change.path.clone()));
        }
        root.finish()?;
        if !merged.conflicts.is_empty() {
            return Err(WorkspaceError::Conflicts {
                paths: merged.conflicts,
                sandbox: sandbox.into(),
            });
        }
        if !merged.changes.is_empty() || !all_news.is_empty() {
            let point = history.keep_before_pull(sandbox, &self.rules, self.budget())?;
            self.note_applied(point.id, changes)?;
        }
        let owner = Owner::Given(root.status()?.owner);
        restore::apply(&mut root, &merged.changes, &mut self.store, owner, SystemTime::now())?;
        for change in changes {
            self.base.set(&change.path, change.after.clone());
        }
        self.returned = self.work.clone();
        self.save()?;

        for news in all_news {
            let host = match self.host(&news.checkout) {
                Some(host) => host,
                None => self.begin_repository(news)?,
            };
            for (name, id) in &news.changed {
                let kept = host.take(sandbox, name, id, *name == news.branch)?;
                for name in ["refs", "refs/heads"].map(|place| format!("{place}/{kept}")) {
                    let Some(id) = host.value(&name) else { continue };
                    let left = Some(Digest::of(format!("{id}\n").as_bytes()));
                    Moves::of(home, project).note(&host.0.common_dir, name.as_ref(), left)?;
                }
                self.note_returned(news, name, kept, pulled);
            }
            match host.value("HEAD").filter(|head| Some(head) == news.head.as_ref()) {
                Some(head) => drop(
                    self.refs
                        .entry(news.checkout.clone())
                        .or_default()
                        .ids
                        .insert("HEAD".into(), head),
                ),
                None => pulled.has_diverged |= news.changed.contains_key(&news.branch),
            }
        }
        Ok(())
    }

    /// The agent began one. The host gets a fresh one, with its commits and none of its settings.
    fn begin_repository(&self, news: &News) -> Result<Host> {
        let worktree = beneath(self.request.project, &news.checkout);
        // There may be no link on the way, which git would follow.
        let is_free = Root::open(self.request.project)?
            .list(&news.checkout, false)?
            .iter()
            .all(|it| it.name != ".git");
        if !is_free {
            return Err(WorkspaceError::InTheWay(worktree.join(".git")));
        }
        let mut init = users(&worktree.join(".git"));
        init.current_dir(&worktree).env_remove("GIT_DIR").args(["init", "--quiet"]);
        init.args(
            news.branch.strip_prefix(BRANCHES).map(|name| format!("--initial-branch={name}")),
        )
        .bytes()?;
        let host = self.host(&news.checkout).ok_or(WorkspaceError::NoRepository)?;
        self.fetch(news, &host).map(|()| host)
    }
}
