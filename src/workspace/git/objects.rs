//! Adds an agent's git objects to a real repository.
//!
//! Each is named by what it really holds, so none can stand in for one of the user's. Nothing that
//! the repository has is ever replaced or removed.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::read::ZlibDecoder;
use launchers::confined::{Edit, Kind, Root, is_absent};
use sha2::Digest;

use super::command::{Output, blank};
use super::despite_pruning;
use crate::home::Home;
use crate::workspace::WorkspaceError;
use crate::workspace::error::{Result, if_present};

const MAX_OBJECT_BYTES: u64 = 16 << 30;
const LFS: &str = "lfs/objects";

/// The real repository that takes the objects.
pub struct Sink<'a> {
    pub home: &'a Home,
    pub common_dir: &'a mut Root,
    pub uses_sha256: bool,
}

pub fn blob_id(contents: &[u8], uses_sha256: bool) -> String {
    let header = format!("blob {}\0", contents.len());
    id(header.as_bytes().chain(contents), uses_sha256).unwrap_or_default()
}

/// The checksum that ends one of git's files.
pub fn checksum(bytes: &[u8], uses_sha256: bool) -> Vec<u8> {
    if uses_sha256 {
        sha2::Sha256::digest(bytes).to_vec()
    } else {
        sha1::Sha1::digest(bytes).to_vec()
    }
}

fn id(contents: impl Read, uses_sha256: bool) -> io::Result<String> {
    fn hash<D: Digest>(mut contents: impl Read) -> io::Result<String> {
        let (mut hasher, mut chunk) = (D::new(), [0; 16 << 10]);
        while let read @ 1.. = contents.read(&mut chunk)? {
            hasher.update(&chunk[..read]);
        }
        Ok(hex::encode(hasher.finalize()))
    }
    let contents = contents.take(MAX_OBJECT_BYTES);
    if uses_sha256 { hash::<sha2::Sha256>(contents) } else { hash::<sha1::Sha1>(contents) }
}

impl Sink<'_> {
    /// Moves over what the git directory at `prefix` has. The agent's git then finds it as borrowed.
    pub fn drain(&mut self, private: &mut Root, prefix: &Path) -> Result<()> {
        for path in files_beneath(private, prefix, "objects".as_ref(), 1)? {
            let source = prefix.join(&path);
            let Some(file) = if_present(private.file(&source))? else { continue };
            let name: String = path.iter().skip(1).map(|name| name.to_string_lossy()).collect();
            if name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                let uses_sha256 = self.uses_sha256;
                self.add_checked(&path, file, &name, |it| id(ZlibDecoder::new(it), uses_sha256))?;
                private.edit(&source, &Edit::Remove, None, io::empty())?;
            } else if path.starts_with("objects/pack") && path.extension() == Some("pack".as_ref())
            {
                self.take_pack(private, &source, file)?;
            }
        }
        for path in files_beneath(private, prefix, LFS.as_ref(), 2)? {
            let Some(file) = if_present(private.file(&prefix.join(&path)))? else { continue };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.add_checked(&path, file, &name, |it| id(it, true))?;
        }
        Ok(())
    }

    /// Git may be reading a pack by its name, so it is left where it is, and marked as taken.
    fn take_pack(&mut self, private: &mut Root, source: &Path, mut pack: impl Read) -> Result<()> {
        let beside = |private: &mut Root, ending| private.item(&source.with_extension(ending));
        if beside(private, "idx")?.is_none() || beside(private, "taken")?.is_some() {
            return Ok(());
        }
        match self.add_pack(&mut pack, beside(private, "promisor")?.is_some()) {
            // It is no pack, so it holds no work.
            Ok(()) | Err(WorkspaceError::Git { .. }) => {}
            Err(error) => return Err(error),
        }
        let mark = Edit::File { mode: 0o444, modified: SystemTime::now() };
        Ok(private.edit(&source.with_extension("taken"), &mark, None, io::empty())?)
    }

    /// A promised pack is one of a partial clone, and may refer to objects that are not there.
    pub fn add_pack(&mut self, pack: &mut dyn Read, is_promised: bool) -> Result<()> {
        let staging = tempfile::tempdir_in(self.home.store())?;
        let staged = staging.path().join("staged.pack");
        io::copy(pack, &mut fs_err::File::create(&staged)?)?;
        let name = blank(self.home, self.uses_sha256)?.arg("index-pack").arg(&staged).line()?;
        let target = PathBuf::from(format!("objects/pack/pack-{name}"));
        if is_promised {
            self.add(&target.with_extension("promisor"), io::empty())?;
        }
        // Git knows a pack by its index, so that comes last.
        for ending in ["pack", "idx"] {
            self.add(
                &target.with_extension(ending),
                fs_err::File::open(staged.with_extension(ending))?,
            )?;
        }
        Ok(())
    }

    /// It is copied before it is checked, because the agent can still write the original.
    fn add_checked(
        &mut self,
        path: &Path,
        mut file: impl Read,
        expected: &str,
        id: impl Fn(&std::fs::File) -> io::Result<String>,
    ) -> io::Result<()> {
        if self.common_dir.item(path)?.is_some() {
            return Ok(());
        }
        let mut copy = tempfile::tempfile_in(self.home.store())?;
        io::copy(&mut file.by_ref().take(MAX_OBJECT_BYTES), &mut copy)?;
        copy.rewind()?;
        if id(&copy).is_ok_and(|id| id == expected) {
            self.add(path, copy)?;
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, mut contents: impl Read + Seek) -> io::Result<()> {
        if self.common_dir.item(path)?.is_some() {
            return Ok(());
        }
        let owner = Some(self.common_dir.status()?.owner);
        let edit = Edit::File { mode: 0o444, modified: SystemTime::now() };
        despite_pruning(|| {
            self.common_dir.create_folders(path.parent().unwrap_or(path), owner)?;
            contents.rewind()?;
            self.common_dir.edit(path, &edit, owner, &mut contents)
        })
    }
}

/// The files that are `depth` folders beneath `prefix/top`, by their paths from `prefix`.
pub fn files_beneath(
    root: &mut Root,
    prefix: &Path,
    top: &Path,
    depth: usize,
) -> io::Result<Vec<PathBuf>> {
    let items = match root.list(&prefix.join(top), false) {
        Err(error) if is_absent(&error) => Vec::new(),
        items => items?,
    };
    let mut files = Vec::new();
    for item in items {
        match (item.kind, depth) {
            (Kind::File, 0) => files.push(top.join(item.name)),
            (Kind::Folder, 1..) => {
                files.extend(files_beneath(root, prefix, &top.join(item.name), depth - 1)?)
            }
            _ => {}
        }
    }
    Ok(files)
}
