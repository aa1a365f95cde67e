//! The project's git repositories.
//!
//! A sandbox never gets a real git directory. It has one of its own, which borrows the real objects
//! read-only, and from which only refs, the index and verified objects are carried back. So no name
//! in a real one has to be guarded, and no race can be lost.

pub mod command;
pub mod config;
mod dir;
pub mod frozen;
pub mod index;
mod index_merge;
mod inert;
pub mod locks;
pub mod mirror;
pub mod objects;
pub mod packed;
pub mod private;
mod tracked;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use dir::{GitDir, branch_in, despite_pruning, remove_emptied};
use launchers::confined::Kind;
pub use tracked::{Tracked, Version};

use super::files::{beneath, read_small};
use super::tree::{self, Entry, Reason, Tree};

const MAX_POINTER_BYTES: u64 = 8192;

/// A folder whose files git manages.
#[derive(Clone, Debug)]
pub struct Checkout {
    /// Absolute, like the rest.
    pub worktree: PathBuf,
    /// Has its HEAD and index.
    pub git_dir: PathBuf,
    /// Has its refs, objects and configuration.
    pub common_dir: PathBuf,
}

#[derive(Default)]
pub struct Repositories {
    pub checkouts: Vec<Checkout>,
    /// The git directories that are in no other.
    pub tops: Vec<PathBuf>,
    /// Bare repositories, and whatever is named `.git` and is no checkout. From the project.
    pub others: Vec<PathBuf>,
}

impl Checkout {
    pub fn at(worktree: &Path) -> Option<Self> {
        let dot_git = worktree.join(".git");
        let git_dir = match dot_git.symlink_metadata().ok()?.is_dir() {
            true => dot_git,
            false => follow(&dot_git, "gitdir: ")?,
        };
        let common_dir = follow(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        (git_dir.join("HEAD").is_file() && common_dir.join("objects").is_dir()).then(|| Self {
            worktree: worktree.into(),
            git_dir,
            common_dir,
        })
    }

    pub fn has_pointer(&self) -> bool {
        self.git_dir != self.worktree.join(".git")
    }

    pub fn uses_sha256(&self) -> bool {
        self.setting("objectformat").is_some_and(|format| format == "sha256")
    }

    /// Anyone can write a pointer to a git directory. Only its owner can make it point back.
    fn is_acknowledged(&self) -> bool {
        let as_worktree = follow(&self.git_dir.join("gitdir"), "");
        let as_submodule = || self.git_dir.join(self.setting("worktree")?).canonicalize().ok();
        as_worktree == Some(self.worktree.join(".git"))
            || as_submodule().as_ref() == Some(&self.worktree)
    }

    /// One of the settings that git itself writes, in the form in which it writes them.
    fn setting(&self, name: &str) -> Option<String> {
        String::from_utf8_lossy(&read_small(self.common_dir.join("config"))?).lines().find_map(
            |line| {
                let (key, value) = line.split_once('=')?;
                key.trim().eq_ignore_ascii_case(name).then(|| value.trim().trim_matches('"').into())
            },
        )
    }
}

/// Whether it is an object's name, in full.
pub fn is_id(text: impl AsRef<[u8]>) -> bool {
    matches!(text.as_ref().len(), 40 | 64) && text.as_ref().iter().all(u8::is_ascii_hexdigit)
}

/// Where a file that holds one path leads.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    file.symlink_metadata().ok().filter(|it| it.is_file() && it.len() < MAX_POINTER_BYTES)?;
    let text = std::fs::read(file).ok()?;
    let path = OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    file.parent()?.join(path).canonicalize().ok()
}

/// Whether git would take a folder with these entries for a git directory.
pub fn is_repository(entries: &[Entry]) -> bool {
    let has = |name: &str| tree::find(entries, name.as_ref());
    has("HEAD").is_some_and(|head| head.item.kind != Kind::Folder)
        && (has("commondir").is_some() || (has("objects").is_some() && has("refs").is_some()))
}

impl Repositories {
    /// Also takes the git directories that have other names than `.git` out of `tree`.
    pub fn find(project: &Path, tree: &mut Tree) -> Self {
        let folders = tree.folders.iter().filter(|(folder, _)| folder.file_name().is_some());
        let bare = folders.filter(|(_, entries)| is_repository(entries));
        let bare: Vec<_> = bare.map(|(folder, _)| folder.clone()).collect();
        bare.iter().for_each(|folder| tree.leave_out(folder, Reason::Repository));

        let mut found = Self::default();
        for (folder, entries) in &tree.folders {
            if tree::find(entries, ".git".as_ref()).is_none() {
                continue;
            }
            let worktree = beneath(project, folder);
            match Checkout::at(&worktree).filter(|checkout| found.admits(checkout, project)) {
                Some(checkout) => found.add(checkout),
                None => found.others.push(folder.join(".git")),
            }
        }
        let is_unused =
            |it: &PathBuf| tree.get(it).is_some() && !found.tops.contains(&project.join(it));
        let bare: Vec<_> = bare.into_iter().filter(is_unused).collect();
        found.others.extend(bare);
        found
    }

    /// Only the project's own pointer may lead out of it.
    fn admits(&self, checkout: &Checkout, project: &Path) -> bool {
        let Checkout { worktree, git_dir, common_dir } = checkout;
        let is_known = self.tops.iter().any(|top| common_dir.starts_with(top));
        let is_inside = common_dir.starts_with(project) && common_dir != project;
        git_dir.starts_with(common_dir)
            && (is_known || is_inside || (worktree == project && checkout.is_acknowledged()))
    }

    fn add(&mut self, checkout: Checkout) {
        if !self.tops.iter().any(|top| checkout.common_dir.starts_with(top)) {
            self.tops.retain(|top| !top.starts_with(&checkout.common_dir));
            self.tops.push(checkout.common_dir.clone());
        }
        self.checkouts.push(checkout);
    }

    /// Each once, and a common one before those that share it.
    pub fn git_dirs(&self) -> Vec<GitDir> {
        let all = self.checkouts.iter().flat_map(|it| [&it.common_dir, &it.git_dir]);
        let worktrees_of = |path: &Path| {
            let sharers = self.checkouts.iter().filter(|it| it.common_dir == path);
            sharers.map(|it| it.git_dir.clone().into()).collect()
        };
        let git_dir = |path: &PathBuf| GitDir {
            path: path.into(),
            has_state: self.checkouts.iter().any(|it| it.git_dir == *path),
            used_by: worktrees_of(path),
        };
        all.collect::<std::collections::BTreeSet<_>>().into_iter().map(git_dir).collect()
    }
}
