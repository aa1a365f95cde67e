//! Keeps the git objects that undo points need, which git may collect once nothing of its own names
//! them.
//!
//! Each file of objects gets a second name, which costs no space until git removes its own. The
//! file's status then tells that this has happened, and when. Across file systems nothing is kept,
//! as a copy of a whole history would cost too much.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use launchers::confined::Root;

use crate::digest::Digest;
use crate::home::Home;
use crate::workspace::error::if_present;
use crate::workspace::git::GitDir;
use crate::workspace::git::objects::files_beneath;

/// Files are stamped by a coarser clock than points are.
const SLACK_SECONDS: i64 = 3;

pub struct Spares<'a> {
    git_dir: &'a Path,
    folder: PathBuf,
}

impl<'a> Spares<'a> {
    pub fn of(home: &Home, project: &Path, git_dir: &'a GitDir) -> Self {
        let name = Digest::of(git_dir.path.as_encoded_bytes()).short();
        Self {
            git_dir: git_dir.path(),
            folder: super::folder(home, project).join("objects").join(name),
        }
    }

    pub fn keep(&self) -> io::Result<()> {
        link(self.git_dir, &self.folder, list(self.git_dir)?.difference(&list(&self.folder)?))
    }

    /// Puts back what git has removed since then.
    pub fn restore(&self, since: Timestamp) -> io::Result<()> {
        let mut removed = self.removed()?;
        removed.retain(|(_, time)| *time >= since.as_second() - SLACK_SECONDS);
        link(&self.folder, self.git_dir, removed.iter().map(|(path, _)| path))
    }

    /// Frees what git had removed before then.
    pub fn prune(&self, before: Timestamp) -> io::Result<()> {
        let old =
            self.removed()?.into_iter().filter(|it| it.1 < before.as_second() - SLACK_SECONDS);
        { old }.try_for_each(|(path, _)| fs_err::remove_file(self.folder.join(path)))
    }

    /// With the second at which git removed each.
    fn removed(&self) -> io::Result<Vec<(PathBuf, i64)>> {
        let timed =
            |path: &PathBuf| Some((path.clone(), self.folder.join(path).metadata().ok()?.ctime()));
        Ok(list(&self.folder)?.difference(&list(self.git_dir)?).filter_map(timed).collect())
    }
}

fn list(git_dir: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let Some(mut root) = if_present(Root::open(git_dir))? else { return Ok(BTreeSet::new()) };
    let is_whole = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"pack-") || name.iter().all(u8::is_ascii_hexdigit)
    };
    Ok(files_beneath(&mut root, "".as_ref(), "objects".as_ref(), 1)?
        .into_iter()
        .filter(is_whole)
        .collect())
}

fn link<'a>(from: &Path, to: &Path, paths: impl Iterator<Item = &'a PathBuf>) -> io::Result<()> {
    for path in paths {
        let target = to.join(path);
        fs_err::create_dir_all(target.parent().unwrap_or(to))?;
        let linked = std::fs::hard_link(from.join(path), target);
        if linked.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
            break;
        }
    }
    Ok(())
}
