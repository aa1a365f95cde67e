//! Reads a base from an OCI layout, an OCI archive, or an archive that `docker save` wrote.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::import::{self, Blobs, Fetched};
use crate::digest::{Digest, Hasher};
use crate::image::Store;
use crate::image::error::{ImageError, Result};
use crate::image::oci::{self, Descriptor};
use crate::image::store::disk;
use crate::image::unpack::{self, Budget, Tree, Verified};

const OCI_INDEX: &str = "index.json";
/// Docker before version 25 writes this and no OCI index.
const DOCKER_INDEX: &str = "manifest.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SavedImage {
    config: PathBuf,
    layers: Vec<PathBuf>,
}

struct Folder<'a> {
    store: &'a Store,
    name: String,
    root: PathBuf,
}

/// Changes when the image at `path` does.
pub fn stamp(path: &Path) -> Result<String> {
    let file = if path.is_dir() { path.join(OCI_INDEX) } else { path.into() };
    disk::stamp(&file).map_err(|error| ImageError::bad_base(path.display(), error))
}

pub fn fetch(store: &Store, path: &Path, work: &Path) -> Result<Fetched> {
    let name = path.display().to_string();
    if path.is_dir() {
        return Folder { store, name, root: fs_err::canonicalize(path)? }.fetch();
    }
    let mut tree = Tree::create(&name, work.join("archive"))?;
    let (_, tar) = unpack::decompress(unpack::open_regular(path)?)?;
    unpack::walk(&name, tar, &mut Budget::for_base(), |path, kind| tree.add(path, kind))?;
    let fetched = Folder { store, name, root: fs_err::canonicalize(tree.root())? }.fetch()?;
    disk::remove(tree.root())?;
    Ok(fetched)
}

impl Folder<'_> {
    fn fetch(&self) -> Result<Fetched> {
        if self.root.join(OCI_INDEX).exists() {
            self.fetch_layout()
        } else if self.root.join(DOCKER_INDEX).exists() {
            self.fetch_saved()
        } else {
            let problem = format!("it has neither {OCI_INDEX} nor {DOCKER_INDEX}");
            Err(ImageError::bad_base(&self.name, problem))
        }
    }

    fn fetch_layout(&self) -> Result<Fetched> {
        let index = self.read(Path::new(OCI_INDEX))?;
        let tag = |entry: &Descriptor| entry.annotations.as_ref()?.get(oci::REF_NAME).cloned();
        if let [best, others @ ..] = &import::candidates(&self.name, &index)?[..]
            && others.iter().any(|other| {
                other.digest != best.digest && tag(other).is_some() && tag(other) != tag(best)
            })
        {
            return Err(self.several_images());
        }
        import::fetch(&self.name, self, index)
    }

    fn fetch_saved(&self) -> Result<Fetched> {
        let images: Vec<SavedImage> =
            import::parse(&self.name, &self.read(Path::new(DOCKER_INDEX))?)?;
        let [image] = images.as_slice() else { return Err(self.several_images()) };
        let config =
            import::parse_config(&self.name, &self.read(&image.config)?, image.layers.len())?;
        let layers = image.layers.iter().map(|path| {
            let hasher = Hasher::over(self.open(path)?)?;
            self.copy(path, hasher.digest())?;
            Ok(Descriptor::new(oci::LAYER, hasher.digest(), hasher.length()))
        });
        Ok(Fetched { config, layers: layers.collect::<Result<_>>()? })
    }

    /// Docker links a repeated layer to its first copy, so links that stay inside are followed.
    fn open(&self, path: &Path) -> Result<fs_err::File> {
        let missing = |_| ImageError::bad_base(&self.name, format!("it lacks {}", path.display()));
        let real =
            self.root.join(unpack::confined(&self.name, path)?).canonicalize().map_err(missing)?;
        if !real.starts_with(&self.root) {
            return Err(ImageError::Escape { archive: self.name.clone(), entry: path.into() });
        }
        Ok(unpack::open_regular(&real)?)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        unpack::read_limited(&self.describe(path), self.open(path)?, oci::MAX_DOCUMENT_BYTES)
    }

    fn copy(&self, path: &Path, digest: Digest) -> Result<()> {
        let contents = Verified::new(self.open(path)?, &self.describe(path), digest);
        self.store.write(&self.store.blob_path(digest), contents)
    }

    fn several_images(&self) -> ImageError {
        let problem = "it holds several images; save the one that you want on its own";
        ImageError::bad_base(&self.name, problem)
    }

    fn describe(&self, path: &Path) -> String {
        format!("{} in {}", path.display(), self.name)
    }
}

impl Blobs for Folder<'_> {
    fn document(&self, descriptor: &Descriptor) -> Result<Vec<u8>> {
        self.read(&blob(descriptor))
    }

    fn store_layer(&self, descriptor: &Descriptor) -> Result<()> {
        self.copy(&blob(descriptor), descriptor.digest)
    }
}

fn blob(descriptor: &Descriptor) -> PathBuf {
    Path::new("blobs/sha256").join(descriptor.digest.hex())
}
