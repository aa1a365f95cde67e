//! The lock files by which git's processes, and we, take turns at a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use launchers::confined::Root;
use rustix::fs::{Mode, OFlags};

use crate::workspace::files::Files;
use crate::workspace::history::capture::has_settled;

/// In a lock of ours, so that we know one that we were killed holding.
const LOCK_MARK: &[u8] = b"defenseclaw\n";

pub fn lock_of(path: &Path) -> PathBuf {
    path.with_added_extension("lock")
}

/// Takes the lock that git takes, unless git has it.
pub fn take_lock(root: &mut Root, path: &Path) -> io::Result<Option<PathBuf>> {
    let lock = lock_of(path);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match root.at(&lock, |folder, name| {
        Ok(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(0o644))?)
    }) {
        Ok(file) => std::fs::File::from(file).write_all(LOCK_MARK).map(|()| Some(lock)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let is_stale = root.item(&lock)?.is_some_and(|it| {
                it.status.size == LOCK_MARK.len() as u64
                    && has_settled(it.status.changed.saturating_add(1_000_000_000))
            }) && root.read_start(&lock)?.is_some_and(|bytes| bytes == LOCK_MARK);
            Ok(is_stale.then_some(lock))
        }
        Err(error) => Err(error),
    }
}
