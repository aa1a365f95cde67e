//! Remembers when a run, a pull or an undo last moved each ref of a project.
//!
//! Where worktrees outside the project share the refs, an undo takes back only those.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;

use super::is_since;
use crate::digest::Digest;
use crate::home::{Home, create_private_dir};

/// An empty file stands for each ref, and has the time.
pub struct Moves {
    folder: PathBuf,
}

impl Moves {
    pub fn of(home: &Home, project: &Path) -> Self {
        Self { folder: super::folder(home, project).join("moves") }
    }

    /// Call it before the move. Any other file of the git directory is passed over.
    pub fn note(&self, git_dir: &Path, file: &Path) -> io::Result<()> {
        let Some(mark) = self.mark(git_dir, file) else { return Ok(()) };
        create_private_dir(&self.folder)?;
        File::create(mark)?.set_modified(SystemTime::now())
    }

    pub fn has(&self, git_dir: &Path, file: &Path, since: Timestamp) -> bool {
        let time = self.mark(git_dir, file).and_then(|it| it.metadata().ok()?.modified().ok());
        time.is_some_and(|time| is_since(time, since))
    }

    /// A ref's log goes with the ref, and the tables of refs make sense only all together.
    fn mark(&self, git_dir: &Path, file: &Path) -> Option<PathBuf> {
        let file = file.strip_prefix("logs").unwrap_or(file);
        let name = match file.iter().next()?.to_str()? {
            "refs" | "shallow" => file,
            tables @ "reftable" => tables.as_ref(),
            _ => return None,
        };
        let digest = Digest::of(git_dir.join(name).as_os_str().as_encoded_bytes());
        Some(self.folder.join(&digest.hex()[..32]))
    }
}
