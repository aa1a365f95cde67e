//! Looks at files for whoever plans Han's validators: directly on the host, and through
//! [`service`] in a sandbox, whose files the host never opens.

#[cfg(unix)]
pub mod service;

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MAX_READ_BYTES: u64 = 4 << 20;
/// A larger file is known by its stamp.
const MAX_HASHED_BYTES: u64 = 16 << 20;

pub type Hash = [u8; 32];

/// Changes whenever the file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub length: u64,
    /// In nanoseconds since 1970.
    pub changed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File { executable: bool },
    Link,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub stamp: Stamp,
}

impl Stamp {
    fn of(length: u64, seconds: i64, nanoseconds: i64) -> Self {
        Self { length, changed: seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds) }
    }

    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| describe(&metadata).0)
    }
}

/// Takes the stamps of many files below `base`, without going down to it for each.
#[cfg(unix)]
pub fn stamper(base: &Path) -> impl Fn(&Path) -> Option<Stamp> {
    use rustix::fs::{AtFlags, Mode, OFlags, open, statat};

    let folder = open(base, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    move |path| {
        let Ok(folder) = &folder else { return Stamp::at(&base.join(path)) };
        let status = statat(folder, path, AtFlags::empty()).ok()?;
        Some(Stamp::of(status.st_size as _, status.st_ctime as _, status.st_ctime_nsec as _))
    }
}

#[cfg(not(unix))]
pub fn stamper(base: &Path) -> impl Fn(&Path) -> Option<Stamp> {
    move |path| Stamp::at(&base.join(path))
}

/// The stamp, and whether the file is executable. Unlike the time of modification, the time of the
/// last change cannot be set back by `cp -p` or `tar`.
#[cfg(unix)]
fn describe(metadata: &Metadata) -> (Stamp, bool) {
    use std::os::unix::fs::MetadataExt;

    let stamp = Stamp::of(metadata.len(), metadata.ctime(), metadata.ctime_nsec());
    (stamp, metadata.mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn describe(metadata: &Metadata) -> (Stamp, bool) {
    let age = metadata.modified().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    let age = age.unwrap_or_default();
    (Stamp::of(metadata.len(), age.as_secs() as i64, age.subsec_nanos().into()), true)
}

/// Sorted by name, without devices, pipes and names that are not UTF-8. Empty if there is no folder.
pub fn list(folder: &Path) -> Vec<Entry> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        let (stamp, executable) = describe(&metadata);
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link,
            kind => kind.is_file().then_some(Kind::File { executable })?,
        };
        Some(Entry { name: entry.file_name().into_string().ok()?, kind, stamp })
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> = entries.filter_map(describe).collect();
    entries.sort_unstable_by(|left, right| left.name.cmp(&right.name));
    entries
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata?,
    };
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_READ_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_READ_BYTES >> 20)));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The SHA-256 of a regular file's contents, or `None` for anything else.
pub fn hash(path: &Path) -> Option<Hash> {
    let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
    let mut bytes = Vec::new();
    if metadata.len() > MAX_HASHED_BYTES {
        bytes = format!("{:?}", describe(&metadata).0).into();
    } else {
        File::open(path).ok()?.take(MAX_HASHED_BYTES).read_to_end(&mut bytes).ok()?;
    }
    Some(Sha256::digest(bytes).into())
}

/// The same place without links or `..`. Its last parts need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    let real = |start: &Path| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?));
    let (mut resolved, rest) = path.ancestors().find_map(real).unwrap_or((PathBuf::new(), path));
    for part in rest.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
    }
    resolved
}
