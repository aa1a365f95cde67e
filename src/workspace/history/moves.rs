//! Remembers when a run, a pull or an undo last moved each ref of a project.
//!
//! Where worktrees outside the project share the refs, an undo takes back only those.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;

use super::is_since;
use crate::digest::Digest;
use crate::home::{Home, create_private_dir};

/// A file stands for each ref or log. It has the time, and the digest of what was left there.
pub struct Moves {
    folder: PathBuf,
}

impl Moves {
    pub fn of(home: &Home, project: &Path) -> Self {
        Self { folder: super::folder(home, project).join("moves") }
    }

    /// Call it before the move. Any other file of the git directory is passed over.
    pub fn note(&self, git_dir: &Path, file: &Path, left: Option<Digest>) -> io::Result<()> {
        let Some((mark, value)) = self.mark(git_dir, file, left) else { return Ok(()) };
        create_private_dir(&self.folder)?;
        // Not cut first, which would have ext4 flush it.
        let mut mark = File::options().write(true).create(true).truncate(false).open(mark)?;
        mark.write_all(value.as_bytes())?;
        mark.set_modified(SystemTime::now())
    }

    /// Whether we have moved it since then, and nobody else has after us.
    pub fn is_last(
        &self,
        git_dir: &Path,
        file: &Path,
        now: Option<Digest>,
        since: Timestamp,
    ) -> bool {
        self.mark(git_dir, file, now).is_some_and(|(mark, value)| {
            mark.metadata().and_then(|it| it.modified()).is_ok_and(|time| is_since(time, since))
                && std::fs::read(mark).is_ok_and(|left| left == value.as_bytes())
        })
    }

    fn mark(
        &self,
        git_dir: &Path,
        file: &Path,
        value: Option<Digest>,
    ) -> Option<(PathBuf, String)> {
        let (name, value) =
            match file.strip_prefix("logs").unwrap_or(file).iter().next()?.to_str()? {
                "refs" | "shallow" => (file, value),
                // The tables of refs make sense only all together.
                tables @ "reftable" => (tables.as_ref(), None),
                _ => return None,
            };
        let digest = Digest::of(git_dir.join(name).as_os_str().as_encoded_bytes());
        Some((self.folder.join(&digest.hex()[..32]), value.unwrap_or(Digest::of(b"")).hex()))
    }
}
