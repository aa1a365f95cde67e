//! Brings a copy's work back: into the files, onto a branch, or as a patch.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::Root;
use serde::Serialize;

use super::Copy;
use super::commits::{Host, News};
use super::import::{Commit, Scratch};
use super::merge::merge;
use crate::workspace::WorkspaceError;
use crate::workspace::error::Result;
use crate::workspace::files::beneath;
use crate::workspace::git::Checkout;
use crate::workspace::git::command::{Output, users};
use crate::workspace::history::History;
use crate::workspace::restore::{self, Owner};
use crate::workspace::review::risks::Risks;
use crate::workspace::review::{Line, Review, What};
use crate::workspace::tree::{Change, Entry};

const NOBODY: &str = "DefenseClaw <> 0 +0000";

pub enum Way {
    Apply,
    /// With the branch's name, unless it is the usual one.
    Branch(Option<String>),
    Patch(PathBuf),
}

#[derive(Default, Serialize)]
pub struct Pulled {
    pub changes: Vec<Line>,
    /// The branches and tags that now hold the agent's commits.
    pub refs: Vec<String>,
    /// What this way cannot carry. It is still in the sandbox.
    pub left: Vec<String>,
    /// The files were applied, and the user's branch could not move to the agent's last commit.
    pub has_diverged: bool,
}

impl Copy<'_> {
    /// `consent` is asked only if some changes are risky.
    pub fn pull(&mut self, way: &Way, consent: &dyn Fn(&[&Line]) -> bool) -> Result<Pulled> {
        let changes = self.collect()?;
        let all_news = self.new_commits()?;
        let risks = Risks::load(self.request.home, self.request.project)?;
        let mut review = Review::of(&changes, &risks, &mut self.store, false)?;
        for news in all_news.iter().filter(|_| !matches!(way, Way::Patch(_))) {
            if let Some(host) = self.host(&news.checkout) {
                self.fetch(news, &host)?;
                add_committed_risks(&mut review, news, &host, &risks)?;
            }
        }
        let risky: Vec<_> = review.risky().collect();
        if !risky.is_empty() && !consent(&risky) {
            return Err(WorkspaceError::NoConsent(self.request.sandbox.into()));
        }
        let mut pulled = Pulled { changes: review.changes, ..Pulled::default() };
        match way {
            Way::Apply => self.apply(&changes, &all_news, &mut pulled)?,
            Way::Branch(name) => self.branch(name.as_deref(), &changes, &all_news, &mut pulled)?,
            Way::Patch(file) => self.patch(file, &changes, &all_news, &mut pulled)?,
        }
        self.save().map(|()| pulled)
    }

    fn apply(&mut self, changes: &[Change], all_news: &[News], pulled: &mut Pulled) -> Result<()> {
        let super::Request { home, project, sandbox, .. } = self.request;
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
            history.keep_before_pull(sandbox, &self.rules, self.budget())?;
            if self.applied_after.is_none() {
                self.applied_after = history.points().last().map(|point| point.id);
                self.unapplied = (self.base.clone(), self.refs.clone());
            }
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
                self.note_returned(news, name, kept, pulled);
            }
            pulled.has_diverged |=
                news.changed.contains_key(&news.branch) && host.value("HEAD") != news.head;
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
            news.branch.strip_prefix("refs/heads/").map(|name| format!("--initial-branch={name}")),
        )
        .bytes()?;
        let host = self.host(&news.checkout).ok_or(WorkspaceError::NoRepository)?;
        self.fetch(news, &host).map(|()| host)
    }

    fn branch(
        &mut self,
        name: Option<&str>,
        changes: &[Change],
        all_news: &[News],
        pulled: &mut Pulled,
    ) -> Result<()> {
        let (sandbox, top) = (self.request.sandbox, Path::new(""));
        let host = self.host(top).ok_or(WorkspaceError::NoRepository)?;
        let inside = self.head_inside(top)?;
        let files: Vec<_> = changes.iter().filter(|change| is_file_change(change)).collect();
        let paths: Vec<u8> = files
            .iter()
            .flat_map(|it| [it.path.as_os_str().as_bytes(), b"\0"])
            .flatten()
            .copied()
            .collect();
        let nested: Vec<_> = self
            .work
            .folders
            .keys()
            .filter(|it| *it != top && self.work.get(&it.join(".git")).is_some())
            .collect();
        let is_nested = |path: &Path| nested.iter().any(|folder| path.starts_with(folder));
        let ignored =
            self.ask_git(top, &["check-ignore", "--stdin", "-z", "--no-index"], &paths)?;
        let tracked = self.ask_git(
            top,
            &["ls-files", "--cached", "--ignored", "--exclude-standard", "-z"],
            b"",
        )?;
        let [ignored, tracked] = [&ignored, &tracked].map(|list| {
            list.split(|&it| it == 0)
                .map(|it| Path::new(OsStr::from_bytes(it)))
                .collect::<BTreeSet<_>>()
        });
        let stays = |change: &&Change| {
            is_nested(&change.path)
                || is_unheld(change)
                || (ignored.contains(&*change.path) && !tracked.contains(&*change.path))
        };
        let (left, carried): (Vec<&Change>, Vec<_>) = files.into_iter().partition(stays);
        pulled.left.extend(left.iter().map(|change| change.path.display().to_string()));

        let parent =
            inside.head.clone().filter(|id| host.value(&format!("{id}^{{commit}}")).is_some());
        let committer =
            host.git().args(["var", "GIT_COMMITTER_IDENT"]).line().unwrap_or(NOBODY.into());
        let message = format!("Uncommitted work of the sandbox {sandbox}\n");
        let commit = Commit { parent: parent.as_deref(), committer: &committer, message: &message };
        let files = carried.iter().map(|change| (&*change.path, change.after.as_ref()));
        let id = Scratch::new(self.request.home, Some(&host.0))?.commit(
            &commit,
            files,
            &mut self.store,
        )?;
        let tree = |id: &String| host.value(&format!("{id}^{{tree}}"));
        let tip = parent.filter(|parent| tree(parent) == tree(&id)).unwrap_or(id);
        let branch = host.keep_on_branch(name.unwrap_or(&format!("dc/{sandbox}")), &tip)?;
        self.note_returned(&inside, &inside.branch, branch, pulled);
        if pulled.left.is_empty() {
            self.returned = self.work.clone();
        }
        for news in all_news {
            for (name, id) in news
                .changed
                .iter()
                .filter(|(name, _)| news.checkout != top || **name != inside.branch)
            {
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

    fn patch(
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
        pulled.left.extend(left.iter().map(|change| change.path.display().to_string()));
        if left.is_empty() {
            self.returned = self.work.clone();
        }
        for news in all_news {
            // What the current branch did is in the files.
            self.refs
                .entry(news.checkout.clone())
                .or_default()
                .0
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

    fn host(&self, checkout: &Path) -> Option<Host> {
        let worktree = beneath(self.request.project, checkout);
        worktree.canonicalize().ok().filter(|real| *real == worktree)?;
        Checkout::at(&worktree).map(Host)
    }

    fn note_returned(&mut self, news: &News, name: &str, kept_as: String, pulled: &mut Pulled) {
        let known = &mut self.refs.entry(news.checkout.clone()).or_default().0;
        known.extend(news.changed.get(name).map(|id| (name.into(), id.clone())));
        let is_nested = news.checkout.file_name().is_some();
        pulled.refs.push(if is_nested {
            format!("{kept_as} in {}", news.checkout.display())
        } else {
            kept_as
        });
    }
}

/// A commit can hold a file that the copy's own files no longer show.
fn add_committed_risks(review: &mut Review, news: &News, host: &Host, risks: &Risks) -> Result<()> {
    let tips: String = news.changed.values().map(|id| format!("{id}\n")).collect();
    let mut log = host.git();
    log.args([
        "log",
        "--format=",
        "--name-only",
        "--no-renames",
        "-m",
        "-z",
        "--diff-filter=d",
        "--stdin",
        "--not",
        "--all",
    ]);
    let listing = log.fed(&mut tips.as_bytes())?;
    for name in
        listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect::<BTreeSet<_>>()
    {
        let path = news.checkout.join(OsStr::from_bytes(name));
        let line =
            Line { risks: risks.of_path(&path, false), ..Line::new(&path, false, What::Changed) };
        if !line.risks.is_empty()
            && !review
                .changes
                .iter()
                .any(|known| known.path == line.path && !known.risks.is_empty())
        {
            review.changes.insert(0, line);
        }
    }
    Ok(())
}

/// Git knows nothing of folders.
fn is_file_change(change: &Change) -> bool {
    [&change.before, &change.after].into_iter().flatten().any(|entry| !entry.is_folder())
        || is_unheld(change)
}

fn is_unheld(change: &Change) -> bool {
    change.after.as_ref().and_then(Entry::left_out).is_some()
}

fn shown(news: &News, name: &str) -> String {
    news.checkout.join(".git").join(name).display().to_string()
}
