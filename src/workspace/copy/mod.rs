//! A private copy of a project in a sandbox, and the ways in which work on it comes back.
//!
//! Everything passes through commands run in the sandbox, so it is the same on every driver. Nothing
//! that they answer is trusted: a lie can cost the agent its own work, and no more.

mod applied;
mod commits;
mod follow;
mod git_dir;
mod host;
mod import;
mod merge;
pub mod pull;
mod remote;
mod send;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::Root;
pub use remote::{Inside, Process};
pub use send::Sent;
use serde::{Deserialize, Serialize};

use self::applied::Applied;
use self::commits::Refs;
use self::remote::Remote;
use super::error::{Result, about, if_present};
use super::files::replace;
use super::history::Versioned;
use super::history::capture::{Stored, read_files};
use super::history::snapshot::look_again;
use super::history::store::{Blob, Extents, Store};
use super::review::risks::Risks;
use super::review::{Line, Review, What};
use super::rules::Rules;
use super::tree::{Change, Tree};
use super::{Choices, WorkspaceError, budget};
use crate::home::{Home, create_private_dir};

const FORMAT: u32 = 1;
const FILE: &str = "copy.json";

/// The sandbox must be running.
pub struct Request<'a> {
    pub home: &'a Home,
    pub project: &'a Path,
    pub sandbox: &'a str,
    pub sandbox_folder: &'a Path,
    pub choices: &'a Choices,
    pub inside: &'a dyn Inside,
}

#[derive(Serialize, Deserialize)]
struct Ledger {
    format: u32,
    /// The trees of [`Copy`].
    trees: [Blob; 3],
    refs: Vec<(OsString, Refs)>,
    applied: Vec<Applied>,
    sent_at: Option<i64>,
}

/// While this lives, no other command exchanges anything with the sandbox.
pub struct Copy<'a> {
    request: Request<'a>,
    rules: Rules,
    store: Store,
    _lock: File,
    is_sent: bool,
    /// What host and sandbox last had in common.
    base: Tree,
    /// The sandbox's files, as last seen.
    work: Tree,
    /// The work as it last came back, in any form.
    returned: Tree,
    /// By checkout: the values of the sandbox's refs that the host has.
    refs: BTreeMap<PathBuf, Refs>,
    /// The oldest first.
    applied: Vec<Applied>,
    /// The time that the files of its git directories were given when they were sent, in nanoseconds.
    sent_at: Option<i64>,
    /// The checkouts whose refs had not been written since then, when the work was last seen.
    untouched: BTreeSet<PathBuf>,
}

fn folder(sandbox_folder: &Path) -> PathBuf {
    sandbox_folder.join("copy")
}

/// Whether the sandbox holds a copy, and so may hold work.
pub fn exists(sandbox_folder: &Path) -> bool {
    folder(sandbox_folder).join(FILE).exists()
}

impl<'a> Copy<'a> {
    pub fn open(request: Request<'a>) -> Result<Self> {
        let folder = folder(request.sandbox_folder);
        create_private_dir(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let mut copy = Self {
            rules: Rules::load(request.home, request.choices)?,
            store: Store::open(folder.join("segments"))?,
            request,
            _lock: lock,
            is_sent: false,
            base: Tree::default(),
            work: Tree::default(),
            returned: Tree::default(),
            refs: BTreeMap::new(),
            applied: Vec::new(),
            sent_at: None,
            untouched: BTreeSet::new(),
        };
        let file = folder.join(FILE);
        let Some(bytes) = if_present(fs_err::read(&file))? else { return Ok(copy) };
        if serde_json::from_slice(&bytes).is_ok_and(|it: Versioned| it.format > FORMAT) {
            return Err(WorkspaceError::Newer(file));
        }
        let ledger: Ledger = serde_json::from_slice(&bytes).map_err(|e| about(&file)(e.into()))?;
        let [base, work, returned] = ledger.trees.map(|blob| Stored::load(&mut copy.store, blob));
        (copy.base, copy.work, copy.returned) = (base?.tree, work?.tree, returned?.tree);
        copy.refs = ledger.refs.into_iter().map(|(path, refs)| (path.into(), refs)).collect();
        copy.applied = ledger.applied;
        copy.follow_undos()?;
        Ok(Self { is_sent: true, sent_at: ledger.sent_at, ..copy })
    }

    /// What the agent has done that the project does not have.
    pub fn review(&mut self, with_diffs: bool) -> Result<Review> {
        let changes = self.collect()?;
        let risks = Risks::load(self.request.home, self.request.project)?;
        let mut review = Review::of(&changes, &risks, &mut self.store, with_diffs)?;
        for news in self.new_commits()? {
            let line =
                |name| Line::new(&news.checkout.join(".git").join(name), false, What::Changed);
            review.git.extend(news.changed.keys().map(line));
        }
        Ok(review)
    }

    /// Whether deleting the sandbox would lose anything.
    pub fn has_unreturned_work(&mut self) -> Result<bool> {
        let has_files = !self.collect()?.is_empty()
            && !self.returned.changes(&self.work, &mut self.store)?.is_empty();
        Ok(has_files || !self.new_commits()?.is_empty())
    }

    /// Reads the sandbox's files, and gives what differs from the base.
    fn collect(&mut self) -> Result<Vec<Change>> {
        let mut remote = Remote::open(self.request.inside)?;
        let mut work = look_again(&mut remote, self.request.project, &self.rules, &self.base)?;
        let budget = self.budget();
        read_files(&mut remote, &mut work, &[&self.work, &self.base], &mut self.store, budget)?;
        self.work = work;
        self.untouched = self.untouched_checkouts(&mut remote)?;
        self.save()?;
        Ok(without_git(self.base.changes(&self.work, &mut self.store)?))
    }

    /// The project's files as they are now, over the same parts as the base.
    fn look_at_project(&mut self, root: &mut Root) -> Result<Tree> {
        let mut tree = look_again(root, self.request.project, &self.rules, &self.base)?;
        let budget = self.budget();
        read_files(root, &mut tree, &[&self.base], &mut self.store, budget)?;
        Ok(tree)
    }

    fn budget(&self) -> u64 {
        self.request.choices.undo_budget.unwrap_or(budget::DEFAULT_BYTES)
    }

    fn save(&mut self) -> Result<()> {
        let mut extents = Extents::default();
        let [base, work, returned] = [&self.base, &self.work, &self.returned]
            .map(|tree| Stored::default().save_next(tree, &mut self.store, &mut extents));
        let ledger = Ledger {
            format: FORMAT,
            trees: [base?, work?, returned?],
            refs: self.stored_refs(),
            applied: self.applied.clone(),
            sent_at: self.sent_at,
        };
        self.store.flush()?;
        let json = serde_json::to_vec(&ledger).map_err(io::Error::from)?;
        replace(&folder(self.request.sandbox_folder).join(FILE), &json)?;
        let wanted: Vec<_> = self.applied.iter().map(|it| &it.extents).chain([&extents]).collect();
        Ok(self.store.keep_only(&wanted)?)
    }

    fn stored_refs(&self) -> Vec<(OsString, Refs)> {
        self.refs.iter().map(|(path, refs)| (path.into(), refs.clone())).collect()
    }
}

/// Git's data travels as commits, and never as files.
fn without_git(mut changes: Vec<Change>) -> Vec<Change> {
    changes.retain(|change| !change.path.iter().any(|name| name.eq_ignore_ascii_case(".git")));
    changes
}
