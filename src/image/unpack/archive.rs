//! Walks a tar archive within limits, and hands on only paths that stay inside it.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use crate::image::error::{ImageError, Result};

const MAX_SOURCE_BYTES: u64 = 4 << 30;
pub const MAX_BASE_BYTES: u64 = 32 << 30;
const MAX_ENTRIES: u64 = 1_000_000;
const MAX_PATH_BYTES: usize = 4096;
/// For the headers of one entry, which the tar reader keeps in memory, and for the final padding.
const MAX_HEADER_BYTES: u64 = 4 << 20;

pub enum Kind<'a> {
    File {
        executable: bool,
        size: u64,
        contents: &'a mut dyn Read,
    },
    Folder,
    Symlink(PathBuf),
    HardLink(PathBuf),
    /// A device or a pipe.
    Special,
}

/// How much has been unpacked, from one archive or from all the layers of a base.
pub struct Budget {
    max_bytes: u64,
    /// Whether `/` stands for the top of the archive, as it does in the layers of some builders.
    is_root: bool,
    bytes: u64,
    entries: u64,
}

impl Budget {
    pub fn for_source() -> Self {
        Self { max_bytes: MAX_SOURCE_BYTES, is_root: false, bytes: 0, entries: 0 }
    }

    pub fn for_base() -> Self {
        Self { max_bytes: MAX_BASE_BYTES, is_root: true, bytes: 0, entries: 0 }
    }

    fn rooted<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix("/").ok().filter(|_| self.is_root).unwrap_or(path)
    }

    fn spend(&mut self, archive: &str, path: &Path, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.entries += 1;
        if self.bytes > self.max_bytes {
            let what = format!("unpacking {} from {archive}", path.display());
            return Err(ImageError::TooLarge { what, limit: self.max_bytes });
        }
        if self.entries > MAX_ENTRIES {
            return Err(ImageError::TooManyEntries { archive: archive.into(), limit: MAX_ENTRIES });
        }
        Ok(())
    }
}

/// `entry` without its `.` parts, unless it is absolute or has a `..` part.
pub fn confined(archive: &str, entry: &Path) -> Result<PathBuf> {
    if entry.as_os_str().len() > MAX_PATH_BYTES {
        let what = format!("a path in {archive}");
        return Err(ImageError::TooLarge { what, limit: MAX_PATH_BYTES as u64 });
    }
    let parts = entry.components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => Err(ImageError::Escape { archive: archive.into(), entry: entry.into() }),
    });
    names.collect()
}

/// Visits each entry, and then reads `tar` to its end, where its digest is checked.
pub fn walk(
    name: &str,
    tar: impl Read,
    budget: &mut Budget,
    mut visit: impl FnMut(&Path, Kind) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Metered { reader: tar, allowance: &allowance });
    let visit_all = || -> Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = confined(name, budget.rooted(&entry.path()?))?;
            let size = entry.size();
            budget.spend(name, &path, size.saturating_add(MAX_HEADER_BYTES - allowance.get()))?;
            allowance.set(size);

            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let entry_type = entry.header().entry_type();
            let executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
            // Old archivers mark a folder only by the end of its name.
            let ends_in_slash = entry.path_bytes().ends_with(b"/");
            let mut contents = Exact { reader: &mut entry, left: size };
            let kind = match entry_type {
                EntryType::XGlobalHeader => None,
                _ if path.as_os_str().is_empty() => None,
                EntryType::Directory => Some(Kind::Folder),
                EntryType::Symlink => Some(Kind::Symlink(target)),
                EntryType::Link => Some(Kind::HardLink(confined(name, budget.rooted(&target))?)),
                EntryType::Char | EntryType::Block | EntryType::Fifo => Some(Kind::Special),
                _ if ends_in_slash => Some(Kind::Folder),
                _ => Some(Kind::File { executable, size, contents: &mut contents }),
            };
            kind.map_or(Ok(()), |kind| visit(&path, kind))?;
            io::copy(&mut contents, &mut io::sink())?;
            allowance.set(MAX_HEADER_BYTES);
        }
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(())
    };
    visit_all().map_err(|error| error.while_unpacking(name))
}

/// Fails where more is read than the walk has allowed.
struct Metered<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!("it has over {} MiB between entries", MAX_HEADER_BYTES >> 20))
        })?;
        self.allowance.set(left);
        Ok(count)
    }
}

/// Fails where an entry is shorter than its header says.
struct Exact<R> {
    reader: R,
    left: u64,
}

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if count == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(io::Error::other("it ends in the middle of an entry"));
        }
        self.left = self.left.saturating_sub(count as u64);
        Ok(count)
    }
}
