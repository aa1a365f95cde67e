//! File locks, which the kernel releases when a build is killed.
//!
//! They are taken in this order: the store, an image, one of its parts, a download, the index.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::{Store, WORK};
use crate::image::Note;
use crate::image::error::Result;

const STORE_LOCK: &str = "lock";

/// A locked file.
#[derive(Debug)]
pub struct Lock(pub(super) File);

impl Drop for Lock {
    /// Closing is not enough, as a process that was forked meanwhile shares the lock.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Store {
    /// Any number of builds may hold this together.
    pub(in crate::image) fn lock_for_adding(&self, note: Note) -> Result<Lock> {
        let file = open(&self.root.join(STORE_LOCK))?;
        if is_held(file.try_lock_shared())? {
            note("waiting for images to be removed");
            file.lock_shared()?;
        }
        Ok(Lock(file))
    }

    pub(super) fn lock_for_removing(&self, note: Note) -> Result<Lock> {
        lock_alone(&self.root.join(STORE_LOCK), note)
    }

    /// The holder must also hold the store, as a removal deletes these files.
    pub(in crate::image) fn lock_item(&self, name: &str, note: Note) -> Result<Lock> {
        lock_alone(&self.root.join(WORK).join(format!("{name}.lock")), note)
    }
}

/// Whether an attempt to lock failed because of another holder.
pub fn is_held(attempt: std::result::Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn lock_alone(path: &Path, note: Note) -> Result<Lock> {
    let file = open(path)?;
    if is_held(file.try_lock())? {
        note("waiting for another build");
        file.lock()?;
    }
    Ok(Lock(file))
}

fn open(path: &Path) -> Result<File> {
    Ok(fs_err::OpenOptions::new().read(true).append(true).create(true).open(path)?.into())
}
