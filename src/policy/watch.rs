//! Notices that files have changed, with one `stat` each.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(Default)]
pub struct Watch {
    files: Vec<(PathBuf, Result<Stamp, io::ErrorKind>)>,
    is_distrusted: bool,
}

#[derive(PartialEq)]
struct Stamp {
    length: u64,
    identity: u64,
    changed: SystemTime,
}

impl Watch {
    pub fn add(&mut self, path: &Path) {
        let stamp = stamp(path);
        if stamp.as_ref().is_ok_and(Stamp::is_recent) {
            self.distrust();
        }
        self.files.push((path.to_owned(), stamp));
    }

    /// Has the files read again at the next call, whatever their stamps say.
    pub fn distrust(&mut self) {
        self.is_distrusted = true;
    }

    pub fn is_current(&self) -> bool {
        !self.is_distrusted && self.files.iter().all(|(path, seen)| stamp(path) == *seen)
    }
}

impl Stamp {
    /// File times move in ticks, so a second edit within the same tick would not show.
    fn is_recent(&self) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tick = Duration::from_millis(if since_epoch.subsec_nanos() == 0 { 2000 } else { 20 });
        self.changed.elapsed().is_ok_and(|age| age < tick)
    }
}

fn stamp(path: &Path) -> Result<Stamp, io::ErrorKind> {
    let metadata = path.metadata().map_err(|error| error.kind())?;
    let (identity, changed) = identity_and_change(&metadata);
    Ok(Stamp { length: metadata.len(), identity, changed })
}

/// Unlike the modification time, the change time cannot be set back.
#[cfg(unix)]
fn identity_and_change(metadata: &Metadata) -> (u64, SystemTime) {
    use std::os::unix::fs::MetadataExt;

    let since_epoch = Duration::from_secs(metadata.ctime().unsigned_abs())
        + Duration::from_nanos(metadata.ctime_nsec().unsigned_abs());
    (metadata.ino(), SystemTime::UNIX_EPOCH + since_epoch)
}

#[cfg(not(unix))]
fn identity_and_change(metadata: &Metadata) -> (u64, SystemTime) {
    (0, metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH))
}
