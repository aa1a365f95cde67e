//! Applies a base's layers, one over the other, to a single folder.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::digest::Digest;
use crate::image::error::Result;
use crate::image::unpack::{self, Budget, Kind, Tree, Verified, Whiteout};

pub struct Flattener {
    name: String,
    tree: Tree,
    budget: Budget,
}

impl Flattener {
    pub fn new(name: &str, root: PathBuf) -> Result<Self> {
        Ok(Self { name: name.into(), tree: Tree::create(name, root)?, budget: Budget::for_base() })
    }

    /// Gives what the blob's compression adds to its media type.
    pub fn apply(
        &mut self,
        blob: impl Read + Send + 'static,
        diff_id: Digest,
    ) -> Result<&'static str> {
        let (compression, tar) = unpack::decompress(blob)?;
        let tar = Verified::new(tar, &format!("an unpacked layer of {}", self.name), diff_id);
        let mut layer = Layer { tree: &mut self.tree, own: HashSet::new() };
        unpack::walk(&self.name, tar, &mut self.budget, |path, kind| layer.add(path, kind))?;
        Ok(compression)
    }
}

struct Layer<'a> {
    tree: &'a mut Tree,
    /// What this layer has written, and the folders above. Its whiteouts spare these, wherever
    /// they stand in the archive.
    own: HashSet<PathBuf>,
}

impl Layer<'_> {
    fn add(&mut self, path: &Path, kind: Kind) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        // The aufs driver kept its own records in such folders.
        if folder.ancestors().any(|above| unpack::whiteout(above).is_some()) {
            return Ok(());
        }
        match unpack::whiteout(path) {
            None => {
                self.claim(path);
                self.tree.add(path, kind)
            }
            Some(Whiteout::Name(name)) if matches!(name.as_bytes(), b"" | b"." | b"..") => {
                Err(self.tree.escape(path))
            }
            Some(Whiteout::Name(name)) => {
                self.claim(folder);
                self.hide(vec![folder.join(name)])
            }
            Some(Whiteout::Opaque) => {
                self.claim(folder);
                self.tree.make_parents(path)?;
                let children = self.tree.children(folder)?;
                self.hide(children)
            }
        }
    }

    fn claim(&mut self, path: &Path) {
        for above in path.ancestors() {
            if !self.own.insert(above.into()) {
                break;
            }
        }
    }

    /// Removes what the lower layers put at and beneath these paths.
    fn hide(&mut self, mut paths: Vec<PathBuf>) -> Result<()> {
        while let Some(path) = paths.pop() {
            if self.own.contains(&path) {
                paths.extend(self.tree.children(&path)?);
            } else {
                self.tree.vacate(&path)?;
            }
        }
        Ok(())
    }
}
