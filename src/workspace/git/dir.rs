//! The files of a git directory that an agent's work may change.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use launchers::confined::{Kind, Root};
use launchers::name_matches;
use serde::{Deserialize, Serialize};

use crate::workspace::error::{Result, if_present};
use crate::workspace::files::{Files, beneath, read_small};
use crate::workspace::tree::{Entry, Kept, Tree};

/// Shared by all worktrees.
const COMMON: &[&str] = &["refs", "logs/refs", "packed-refs", "reftable", "shallow"];
/// One worktree's own.
const STATE: &[&str] = &[
    "HEAD",
    "*_HEAD",
    "AUTO_MERGE",
    "MERGE_*",
    "SQUASH_MSG",
    "BISECT_*",
    "index",
    "sharedindex.*",
    "info/sparse-checkout",
    "logs/HEAD",
    "refs",
    "reftable",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
/// There can be thousands, and nothing needs them.
const NEVER: &str = "logs/refs/remotes";
pub(super) const MAX_FILES: usize = 1_000_000;
pub(super) const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitDir {
    pub path: OsString,
    /// A checkout in the project has its HEAD and index here.
    pub has_state: bool,
    /// The git directories, of checkouts in the project, that have their refs here.
    pub used_by: Vec<OsString>,
}

impl GitDir {
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// `None` if it has gone, or if a link has come into its path.
    pub fn open(&self) -> io::Result<Option<Root>> {
        let real = self.path().canonicalize().ok().filter(|real| real == self.path());
        Ok(real.map(|path| if_present(Root::open(&path))).transpose()?.flatten())
    }

    pub fn is_common(&self) -> bool {
        !self.used_by.is_empty()
    }

    /// Lists the shared files of this directory or its likeness at `prefix`, by paths from there.
    pub fn list(&self, files: &mut dyn Files, prefix: &Path) -> Result<Tree> {
        let mut tree = Tree::default();
        let mut level = vec![PathBuf::new()];
        let mut count = 0;
        while !level.is_empty() {
            let folders: Vec<_> = level.iter().map(|it| beneath(prefix, it)).collect();
            let listings = files.list(&folders)?;
            for (folder, items) in std::mem::take(&mut level).into_iter().zip(listings) {
                let mut items = match items {
                    Err(error) if launchers::confined::is_absent(&error) => Vec::new(),
                    items => items?,
                };
                items.retain(|item| self.shares(&folder.join(&item.name), &item.kind));
                count += items.len();
                if count > MAX_FILES {
                    return Err(crate::workspace::WorkspaceError::TooMany {
                        what: "refs",
                        limit: MAX_FILES,
                    });
                }
                for item in items.iter_mut().filter(|item| item.kind == Kind::Folder) {
                    (item.status.size, item.status.modified, item.status.changed) = (0, 0, 0);
                    level.push(folder.join(&item.name));
                }
                let entries = items.into_iter().map(|item| Entry { item, kept: Kept::Listed });
                tree.folders.insert(folder, entries.collect());
            }
        }
        Ok(tree)
    }

    fn shares(&self, path: &Path, kind: &Kind) -> bool {
        let tables = [(self.is_common(), COMMON), (self.has_state, STATE)];
        let mut patterns =
            tables.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, it)| it);
        let depth = path.iter().count();
        let agrees = |pattern: &&str| {
            let names = pattern.split('/');
            (*kind == Kind::Folder || depth >= names.clone().count())
                && names.zip(path).all(|(pattern, name)| name_matches(pattern, name.as_bytes()))
        };
        matches!(kind, Kind::File | Kind::Folder)
            && depth <= MAX_DEPTH
            && !path.as_os_str().as_bytes().ends_with(b".lock")
            && !path.starts_with(NEVER)
            && patterns.any(agrees)
    }

    /// Whether the file is, or is the log of, a branch that a worktree outside the project is on.
    /// That is the user's work elsewhere, which neither an agent nor an undo may move.
    pub fn foreign_branches(&self) -> impl Fn(&Path) -> bool + use<> {
        branches_of(self.foreign_worktrees())
    }

    /// Whether worktrees outside the project have a say in this file too.
    pub fn foreign_files(&self) -> impl Fn(&Path) -> bool + use<> {
        let is_shared = !self.has_state || !self.foreign_worktrees().is_empty();
        move |path| is_shared && COMMON.iter().any(|part| path.starts_with(part))
    }

    /// By their git directories.
    pub fn foreign_worktrees(&self) -> Vec<PathBuf> {
        let linked =
            std::fs::read_dir(self.path().join("worktrees")).into_iter().flatten().flatten();
        let is_bare = || {
            let config = read_small(self.path().join("config")).unwrap_or_default();
            String::from_utf8_lossy(&config).lines().any(|line| line.trim() == "bare = true")
        };
        let main =
            (self.is_common() && !self.has_state && !is_bare()).then(|| self.path().to_owned());
        let foreign =
            linked.map(|entry| entry.path()).filter(|it| !self.used_by.contains(&it.into()));
        foreign.chain(main).collect()
    }

    /// Whether the file is, or is the log of, a branch that one of the project's worktrees is on.
    pub fn own_branches(&self) -> impl Fn(&Path) -> bool + use<> {
        branches_of(self.used_by.iter().map(PathBuf::from).collect())
    }
}

/// Makes a change again if its folder has gone. Git's collector removes those that it finds empty, as
/// one is that we have only just made.
pub fn despite_pruning(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    match change() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => change(),
        changed => changed,
    }
}

/// Removes the empty folders above a file that has gone from the git directory at `prefix`. One would
/// stand in the way of a ref, or look like a rebase under way.
pub fn remove_emptied(root: &mut Root, prefix: &Path, file: &Path) {
    let is_needed = |it: &Path| {
        it.as_os_str().is_empty() || it.parent() == Some("refs".as_ref()) || it == "refs"
    };
    for folder in file.ancestors().skip(1).take_while(|it| !is_needed(it)) {
        let _ = root.at(&beneath(prefix, folder), |parent, name| {
            Ok(rustix::fs::unlinkat(parent, name, rustix::fs::AtFlags::REMOVEDIR)?)
        });
    }
}

/// The ref that a `HEAD` with these contents stands for.
pub fn branch_in(head: &[u8]) -> Option<PathBuf> {
    Some(OsStr::from_bytes(head.strip_prefix(b"ref: ")?.trim_ascii_end()).into())
}

fn branches_of(git_dirs: Vec<PathBuf>) -> impl Fn(&Path) -> bool {
    let branch = |git_dir: PathBuf| branch_in(&read_small(git_dir.join("HEAD"))?);
    let branches: Vec<_> = git_dirs.into_iter().filter_map(branch).collect();
    move |path| branches.iter().any(|branch| path.strip_prefix("logs").unwrap_or(path) == branch)
}
