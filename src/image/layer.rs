//! Writes one of our own layers in a single pass, both as a tar blob and as an unpacked folder.
//!
//! The blob is not compressed, so its digest depends on no compressor's version. Entries have no
//! time and belong to root.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use super::error::{ImageError, Result};
use super::store::{BulkFile, Part, disk};
use super::unpack::{Tree, file_mode};
use super::{Store, oci};
use crate::digest::Hasher;

pub struct LayerWriter {
    tar: tar::Builder<Blob>,
    blob_path: PathBuf,
    tree: Tree,
    /// What each path holds so far.
    written: BTreeMap<PathBuf, EntryType>,
}

struct Blob {
    file: BulkFile,
    hasher: Hasher,
}

/// Copies what is read from `reader` to `copy`.
struct Tee<R> {
    reader: R,
    copy: BulkFile,
}

impl LayerWriter {
    /// `origin` names the entries' source in errors, and `work` is the part's folder.
    pub fn new(origin: &str, work: &Path) -> Result<Self> {
        let blob_path = work.join("layer.tar");
        let file = BulkFile::new(fs_err::File::create(&blob_path)?);
        Ok(Self {
            tar: tar::Builder::new(Blob { file, hasher: Hasher::default() }),
            blob_path,
            tree: Tree::create(origin, Part::root(work))?,
            written: BTreeMap::new(),
        })
    }

    pub fn add_bytes(&mut self, path: &Path, executable: bool, bytes: &[u8]) -> Result<()> {
        self.add_file(path, executable, bytes.len() as u64, bytes)
    }

    /// `contents` must give exactly `size` bytes, or fail.
    pub fn add_file(
        &mut self,
        path: &Path,
        executable: bool,
        size: u64,
        contents: impl Read,
    ) -> Result<()> {
        let path = self.claim(path, EntryType::Regular)?;
        let copy = BulkFile::new(self.tree.create_file(path, executable)?);
        let mut tee = Tee { reader: contents, copy };
        let mut header = header(EntryType::Regular, file_mode(executable), size);
        self.tar.append_data(&mut header, path, &mut tee)?;
        Ok(tee.copy.finish()?)
    }

    pub fn add_symlink(&mut self, path: &Path, target: &Path) -> Result<()> {
        let path = self.claim(path, EntryType::Symlink)?;
        self.tree.symlink(path, target)?;
        Ok(self.tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?)
    }

    pub fn add_hard_link(&mut self, path: &Path, target: &Path) -> Result<()> {
        let (path, target) = (self.claim(path, EntryType::Link)?, relative(target));
        let mode = self.tree.hard_link(path, target)?;
        Ok(self.tar.append_link(&mut header(EntryType::Link, mode, 0), path, target)?)
    }

    pub fn add_folder(&mut self, path: &Path) -> Result<()> {
        if self.written.get(relative(path)) == Some(&EntryType::Directory) {
            return Ok(());
        }
        let path = self.claim(path, EntryType::Directory)?;
        self.tree.folder(path)?;
        Ok(self.tar.append_data(&mut header(EntryType::Directory, 0o755, 0), path, io::empty())?)
    }

    /// A folder that an engine unpacks with this mode and owner. Ours stays the user's.
    pub fn add_writable_folder(&mut self, path: &Path, mode: u32, owner: u32) -> Result<()> {
        let path = self.claim(path, EntryType::Directory)?;
        self.tree.folder(path)?;
        let mut header = header(EntryType::Directory, mode, 0);
        header.set_uid(owner.into());
        header.set_gid(owner.into());
        Ok(self.tar.append_data(&mut header, path, io::empty())?)
    }

    /// Puts the blob in the store. All of the layer is on the disk when this returns.
    pub fn finish(self, store: &Store) -> Result<Part> {
        let Blob { file, hasher } = self.tar.into_inner()?;
        file.finish()?;
        disk::sync(self.tree.root())?;
        for (path, _) in self.written.iter().filter(|(_, kind)| kind.is_dir()) {
            disk::sync(&self.tree.root().join(path))?;
        }
        let digest = hasher.digest();
        disk::rename(&self.blob_path, &store.blob_path(digest))?;
        let layer = oci::Descriptor::new(oci::LAYER, digest, hasher.length());
        Ok(Part::new(vec![layer], vec![digest], Vec::new()))
    }

    /// Adds the folders above `path`, and returns it as a tar archive spells it.
    fn claim<'p>(&mut self, path: &'p Path, kind: EntryType) -> Result<&'p Path> {
        let path = relative(path);
        if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            if self.written.get(parent).is_some_and(EntryType::is_symlink) {
                return Err(self.tree.escape(path));
            }
            self.add_folder(parent)?;
        }
        match self.written.insert(path.into(), kind) {
            None => Ok(path),
            Some(_) => Err(ImageError::Collision(path.into())),
        }
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

pub fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

impl Write for Blob {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.copy.write_all(&buffer[..count])?;
        Ok(count)
    }
}
