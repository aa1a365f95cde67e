//! Sends the project into the sandbox: all of it at first, and later what has changed.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use launchers::confined::{Item, Kind, Root, Status};

use super::commits::Refs;
use super::merge::merge;
use super::remote::Remote;
use super::{Copy, git_dir, without_git};
use crate::workspace::error::Result;
use crate::workspace::git::Tracked;
use crate::workspace::hiding::{Sight, sight};
use crate::workspace::history::capture::read_files;
use crate::workspace::history::snapshot::{first_look, look_again};
use crate::workspace::known_secrets::KnownSecrets;
use crate::workspace::restore::{self, Owner};
use crate::workspace::survey::{Extras, Surveyor, is_dot_git};
use crate::workspace::tree::{Change, Entry, Kept, Reason, Tree};
use crate::workspace::{WorkspaceError, budget};

/// For the user.
#[derive(Default)]
pub struct Sent {
    pub hidden: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Copy<'_> {
    /// Does nothing if the sandbox has its copy.
    pub fn send(&mut self) -> Result<Sent> {
        let mut sent = Sent::default();
        if self.is_sent {
            return Ok(sent);
        }
        let project = self.request.project;
        let mut root = Root::open(project)?;
        let mut tracked = Tracked::new(self.request.home, project);
        let (mut tree, repositories) = first_look(project, &self.rules, &mut tracked)?;
        budget::fit(&mut tree, self.budget());
        read_files(&mut root, &mut tree, &[], &mut self.store, u64::MAX)?;
        sent.hidden = self.mask(&mut tree, &mut root, &mut tracked)?;
        for (path, _, reason) in
            tree.left_out().filter(|(path, _, why)| *why != Reason::Build && !is_dot_git(path))
        {
            sent.warnings
                .push(format!("{} is not in the copy, because it is {reason}", path.display()));
        }

        let mut remote = Remote::open(self.request.inside)?;
        let everything = Tree::default().changes(&tree, &mut self.store)?;
        let changes = self.deliver(&mut remote, everything)?;
        for checkout in &repositories.checkouts {
            let path = checkout.worktree.strip_prefix(project).unwrap_or(project);
            if tree.folders.contains_key(path) {
                // Read first, so that the copy has at least these.
                self.refs.insert(path.into(), Refs::on_host(checkout)?);
                git_dir::send(&mut remote, checkout, &path.join(".git"), changes.modified)?;
            }
        }
        (self.returned, self.base) = (tree.clone(), tree);
        self.sent_at = Some(changes.nanoseconds());
        self.adopt(remote, &changes)?;
        self.is_sent = true;
        Ok(sent)
    }

    /// Merges the host's changes into the copy. A conflict changes nothing.
    pub fn refresh(&mut self) -> Result<Sent> {
        let project = self.request.project;
        self.collect()?;
        let mut root = Root::open(project)?;
        let mut tree = self.look_at_project(&mut root)?;
        let hidden =
            self.mask(&mut tree, &mut root, &mut Tracked::new(self.request.home, project))?;
        let theirs = sendable(self.base.changes(&tree, &mut self.store)?);
        let merged = merge(&self.work, &theirs, &tree, &mut self.store)?;
        if !merged.conflicts.is_empty() {
            return Err(WorkspaceError::Conflicts {
                paths: merged.conflicts,
                sandbox: self.request.sandbox.into(),
            });
        }
        let warnings = self.send_commits()?;
        let mut remote = Remote::open(self.request.inside)?;
        let delivered = self.deliver(&mut remote, merged.changes)?;
        self.base = tree;
        self.adopt(remote, &delivered)?;
        Ok(Sent { hidden, warnings })
    }

    /// Takes the secrets out of `tree`, and gives their paths.
    fn mask(
        &mut self,
        tree: &mut Tree,
        root: &mut Root,
        tracked: &mut Tracked,
    ) -> Result<Vec<PathBuf>> {
        let extras = &mut Extras::default();
        let mut hidden = Vec::new();
        let super::Request { home, project, .. } = self.request;
        let mut findings = Surveyor { project, rules: &self.rules, extras }.survey(tree);
        KnownSecrets::of(home, project).recall(root, tree, &self.rules, extras, &mut findings)?;
        for found in findings {
            let shown =
                match found.secrecy.map(|secrecy| sight(root, &found.path, secrecy, tracked)) {
                    None | Some(Sight::Itself) => continue,
                    Some(Sight::Nothing) => None,
                    Some(Sight::Committed { contents, .. }) => {
                        let kept = Kept::Bytes(self.store.add(&mut &contents[..], &[])?);
                        // So that the real file is never taken for this one.
                        let status = Status { changed: 0, ..found.item.status };
                        Some(Entry { item: Item { status, ..found.item }, kept })
                    }
                };
            tree.set(&found.path, shown);
            hidden.push(found.path);
        }
        // They hold nothing, and the copy cannot have them.
        for entries in tree.folders.values_mut() {
            entries.retain(|entry| !matches!(entry.item.kind, Kind::Socket | Kind::Special));
        }
        Ok(hidden)
    }

    fn deliver(&mut self, remote: &mut Remote, changes: Vec<Change>) -> Result<Delivered> {
        // In the past, so that any write of the agent's gives a file another time.
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let modified = UNIX_EPOCH + Duration::from_secs(seconds.saturating_sub(1));
        let changes = sendable(changes);
        restore::apply(remote, &changes, &mut self.store, Owner::AsRecorded, modified)?;
        Ok(Delivered { changes, modified })
    }

    /// Notes the statuses that the files just sent have inside, so that they need never be read back.
    fn adopt(&mut self, mut remote: Remote, delivered: &Delivered) -> Result<()> {
        let mut work = look_again(&mut remote, self.request.project, &self.rules, &self.base)?;
        for Change { path, after, .. } in &delivered.changes {
            let is_as_sent = |it: &&Entry| {
                it.item.kind == Kind::File && it.item.status.modified == delivered.nanoseconds()
            };
            if let Some((listed, sent)) = work.get(path).filter(is_as_sent).zip(after.as_ref()) {
                work.set(path, Some(Entry { kept: sent.kept, ..listed.clone() }));
            }
        }
        let budget = self.budget();
        read_files(&mut remote, &mut work, &[&self.work], &mut self.store, budget)?;
        // Its end flushes the sandbox's disk. A file lost before that would count as one deleted.
        drop(remote);
        self.work = work;
        self.save()
    }
}

struct Delivered {
    changes: Vec<Change>,
    modified: SystemTime,
}

impl Delivered {
    fn nanoseconds(&self) -> i64 {
        self.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64
    }
}

fn sendable(mut changes: Vec<Change>) -> Vec<Change> {
    changes.retain(|change| change.after.as_ref().is_none_or(|it| it.left_out().is_none()));
    without_git(changes)
}
