//! New contents for several files, which are written all together or not at all.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::{EditError, disk, read};

#[derive(Default)]
pub struct Staging(Vec<Staged>);

/// `None` stands for no file.
struct Staged {
    path: PathBuf,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    is_program: bool,
}

impl Staging {
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, EditError> {
        match self.0.iter().find(|staged| staged.path == path) {
            Some(staged) => Ok(staged.after.clone()),
            None => read(path),
        }
    }

    pub fn put(
        &mut self,
        path: &Path,
        after: Option<Vec<u8>>,
        is_program: bool,
    ) -> Result<(), EditError> {
        match self.0.iter_mut().find(|staged| staged.path == path) {
            Some(staged) => staged.after = after,
            None => {
                self.0.push(Staged { path: path.into(), before: read(path)?, after, is_program })
            }
        }
        Ok(())
    }

    /// Whenever we are killed, the journal must still know of all that has been displaced. So it is
    /// written first if it grows, and last if it shrinks.
    pub fn put_journal(&mut self, path: &Path, text: Option<Vec<u8>>) -> Result<(), EditError> {
        self.put(path, text, false)?;
        let length = |text: &Option<Vec<u8>>| text.as_ref().map(Vec::len);
        if self.0.last().is_some_and(|it| length(&it.after) >= length(&it.before)) {
            self.0.rotate_right(1);
        }
        Ok(())
    }

    pub fn changes(&self) -> Vec<PathBuf> {
        self.0.iter().filter(|it| it.is_change()).map(|it| it.path.clone()).collect()
    }

    /// The folders that writing would create.
    pub fn missing_folders(&self) -> BTreeSet<PathBuf> {
        let written = self.0.iter().filter(|it| it.after.is_some());
        written.flat_map(|it| disk::missing_folders(&it.path)).collect()
    }

    pub fn write(&self) -> Result<(), EditError> {
        let changed: Vec<_> = self.0.iter().filter(|it| it.is_change()).collect();
        for (done, file) in changed.iter().enumerate() {
            if let Err(source) = file.write() {
                for file in changed[..done].iter().rev() {
                    // The first failure is the one to report.
                    let _ = disk::replace(&file.path, file.before.as_deref(), file.is_program);
                }
                return Err(EditError::Write { path: file.path.clone(), source });
            }
        }
        Ok(())
    }
}

impl Staged {
    fn is_change(&self) -> bool {
        self.before != self.after || (self.is_program && !disk::is_program(&self.path))
    }

    fn write(&self) -> io::Result<()> {
        if disk::read(&self.path)? != self.before {
            return Err(io::Error::other("another program changed it meanwhile"));
        }
        disk::replace(&self.path, self.after.as_deref(), self.is_program)
    }
}

/// The innermost first.
pub fn remove_if_empty(folders: &BTreeSet<PathBuf>) {
    for folder in folders.iter().rev() {
        let _ = std::fs::remove_dir(folder);
    }
}
