//! A folder that entries are unpacked into, without ever following a link.
//!
//! Every user can read what it holds, whatever the umask and the archive's modes, and its owner can
//! always change it. Nothing else writes to it meanwhile, so a check stays true until it is used.

use std::ffi::OsStr;
use std::fs::{Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fs_err::File;

use super::Kind;
use crate::image::error::{ImageError, Result};
use crate::image::store::disk;

pub fn file_mode(executable: bool) -> u32 {
    if executable { 0o755 } else { 0o644 }
}

/// An entry of a layer that hides something in the layers below it.
pub enum Whiteout<'a> {
    /// Everything in the entry's folder.
    Opaque,
    /// One name in the entry's folder.
    Name(&'a OsStr),
}

pub fn whiteout(path: &Path) -> Option<Whiteout<'_>> {
    match path.file_name()?.as_bytes().strip_prefix(b".wh.")? {
        b".wh..opq" => Some(Whiteout::Opaque),
        name => Some(Whiteout::Name(OsStr::from_bytes(name))),
    }
}

/// Paths given to it are relative, and have no `..`.
pub struct Tree {
    origin: String,
    root: PathBuf,
    /// Known to be real folders all the way down. Archives list a folder's entries together.
    last_parent: PathBuf,
}

impl Tree {
    pub fn create(origin: &str, root: PathBuf) -> Result<Self> {
        create_folder(&root)?;
        Ok(Self { origin: origin.into(), root, last_parent: PathBuf::new() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn escape(&self, entry: &Path) -> ImageError {
        ImageError::Escape { archive: self.origin.clone(), entry: entry.into() }
    }

    /// Replaces what is at `path`, except that a folder keeps its contents.
    pub fn add(&mut self, path: &Path, kind: Kind) -> Result<()> {
        match kind {
            Kind::File { executable, size, contents } => {
                let capacity = size.min(1 << 18) as usize;
                let mut file =
                    io::BufWriter::with_capacity(capacity, self.create_file(path, executable)?);
                io::copy(contents, &mut file)?;
                Ok(file.flush()?)
            }
            Kind::Folder => self.folder(path),
            Kind::Symlink(target) => self.symlink(path, &target),
            Kind::HardLink(target) => self.hard_link(path, &target).map(drop),
            Kind::Special => self.vacate(path).map(drop),
        }
    }

    pub fn create_file(&mut self, path: &Path, executable: bool) -> Result<File> {
        let file = File::create_new(self.vacate(path)?)?;
        file.set_permissions(Permissions::from_mode(file_mode(executable)))?;
        Ok(file)
    }

    pub fn folder(&mut self, path: &Path) -> Result<()> {
        self.make_parents(path)?;
        if !look(&self.root.join(path))?.is_some_and(|found| found.is_dir()) {
            create_folder(&self.vacate(path)?)?;
        }
        Ok(())
    }

    pub fn symlink(&mut self, path: &Path, target: &Path) -> Result<()> {
        Ok(fs_err::os::unix::fs::symlink(target, self.vacate(path)?)?)
    }

    /// Gives the mode that the two names share.
    pub fn hard_link(&mut self, path: &Path, target: &Path) -> Result<u32> {
        let link = self.vacate(path)?;
        self.make_parents(target)?;
        fs_err::hard_link(self.root.join(target), &link)?;
        Ok(fs_err::symlink_metadata(link)?.mode() & 0o777)
    }

    /// Removes what is at `path`, and gives its place on the host.
    pub fn vacate(&mut self, path: &Path) -> Result<PathBuf> {
        // This also moves `last_parent` out of whatever is about to go.
        self.make_parents(path)?;
        let place = self.root.join(path);
        disk::remove(&place)?;
        Ok(place)
    }

    /// The entries of the folder at `path`. A link has none.
    pub fn children(&mut self, path: &Path) -> Result<Vec<PathBuf>> {
        self.make_parents(path)?;
        let place = self.root.join(path);
        if !look(&place)?.is_some_and(|found| found.is_dir()) {
            return Ok(Vec::new());
        }
        fs_err::read_dir(place)?.map(|entry| Ok(path.join(entry?.file_name()))).collect()
    }

    /// Makes sure that everything above `path` is a real folder.
    pub fn make_parents(&mut self, path: &Path) -> Result<()> {
        let parent = path.parent().unwrap_or(path);
        if !self.last_parent.starts_with(parent) {
            let mut place = self.root.clone();
            for name in parent {
                place.push(name);
                match look(&place)? {
                    Some(found) if found.is_dir() => {}
                    Some(found) if found.is_symlink() => return Err(self.escape(path)),
                    _ => create_folder(&place)?,
                }
            }
        }
        self.last_parent = parent.into();
        Ok(())
    }
}

fn look(place: &Path) -> io::Result<Option<Metadata>> {
    disk::if_present(fs_err::symlink_metadata(place))
}

fn create_folder(place: &Path) -> io::Result<()> {
    fs_err::create_dir(place)?;
    fs_err::set_permissions(place, Permissions::from_mode(0o755))
}
