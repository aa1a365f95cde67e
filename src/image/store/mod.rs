//! The images of one state folder.
//!
//! ```text
//! oci/              an OCI image layout
//! parts/KEY/        a part: `root/` is its unpacked folder, `part.json` lists its blobs
//! records/KEY.json  an image; writing this last is what makes it usable
//! downloads/        pinned downloads, named by digest, and unfinished ones
//! derived/DIGEST/   what drivers made of an image, and where it was pushed
//! work/             locks, and whatever a build is still writing
//! ```

pub mod disk;
mod layout;
mod lock;
mod part;
mod prune;
mod record;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use launchers::layout::{BIN_DIR, GUEST_NAME};

pub use self::disk::BulkFile;
pub use self::lock::Lock;
pub use self::part::Part;
pub use self::prune::{Prune, Removed};
pub use self::record::{Record, Summary};
use super::error::{ImageError, Result};
use super::recipe::Recipe;
use super::{Image, Request, build};
use crate::digest::Digest;
use crate::home::{Home, create_private_dir};

/// A store with other folders or locks gets another name, so that two releases can run side by side.
const FOLDER: &str = "images/v1";

const LAYOUT: &str = "oci";
const BLOBS: &str = "oci/blobs/sha256";
const PARTS: &str = "parts";
const RECORDS: &str = "records";
const DOWNLOADS: &str = "downloads";
const DERIVED: &str = "derived";
const WORK: &str = "work";

pub struct Store {
    home: Home,
    root: PathBuf,
}

impl Store {
    pub fn open(home: &Home) -> std::result::Result<Self, ImageError> {
        let store = Self { home: home.clone(), root: home.store().join(FOLDER) };
        if !store.root.join(WORK).is_dir() {
            store.create_folders()?;
        }
        Ok(store)
    }

    /// The usable image for the request, which is built if need be. `check` runs once on a newly
    /// built image, which becomes usable only if it passes.
    pub fn ensure(
        &self,
        request: &Request,
        note: &dyn Fn(&str),
        check: &dyn Fn(&Image) -> miette::Result<()>,
    ) -> miette::Result<Image> {
        let recipe = Recipe::new(self, request, note)?;
        if let Some(image) = self.find(&recipe.key)? {
            return Ok(image);
        }
        self.create_folders()?;
        let no_removals = self.lock_for_adding(note)?;
        let _only_builder = self.lock_item(&recipe.key, note)?;
        if let Some(image) = self.find(&recipe.key)? {
            return Ok(image);
        }
        note(&format!("building the {} image", request.manifest.name));
        let record = build::assemble(self, &recipe, request, note)?;
        let candidate = self.image(&record, no_removals);
        check(&candidate)?;
        let lease = self.publish(&recipe.key, &record)?;
        Ok(self.image(&record, lease))
    }

    pub(super) fn home(&self) -> &Home {
        &self.home
    }

    pub(super) fn blob_path(&self, digest: Digest) -> PathBuf {
        self.root.join(BLOBS).join(digest.hex())
    }

    pub(super) fn download_path(&self, digest: Digest) -> PathBuf {
        self.root.join(DOWNLOADS).join(digest.hex())
    }

    /// For a file that is removed with the image.
    pub fn derived_path(&self, image: &Image, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(DERIVED).join(image.digest.trim_start_matches("sha256:"));
        create_private_dir(&folder)?;
        Ok(folder.join(name))
    }

    /// For a fact that is slow to find out and harmless to lose.
    pub(super) fn memo_path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Replaces the file at `path` in one step that survives a power cut.
    pub(super) fn write(&self, path: &Path, mut contents: impl Read) -> Result<()> {
        let (file, staged) = tempfile::NamedTempFile::new_in(self.root.join(WORK))?.into_parts();
        let mut file = BulkFile::new(fs_err::File::from_parts(file, path));
        io::copy(&mut contents, &mut file)?;
        file.finish()?;
        Ok(disk::rename(&staged, path)?)
    }

    fn image(&self, record: &Record, lease: Lock) -> Image {
        let layers = self.unpacked(record);
        let mut guest = layers.first().cloned().unwrap_or_default();
        guest.extend([BIN_DIR.trim_start_matches('/'), GUEST_NAME]);
        let env = record.env.iter().filter_map(|variable| variable.split_once('='));
        Image {
            digest: record.manifest.digest.to_string(),
            tag: record.tag(),
            base: record.base.clone(),
            layers,
            env: env.map(|(name, value)| (name.into(), value.into())).collect(),
            guest,
            _lease: Arc::new(lease),
        }
    }

    fn create_folders(&self) -> Result<()> {
        for folder in [BLOBS, PARTS, RECORDS, DOWNLOADS, DERIVED, WORK] {
            create_private_dir(&self.root.join(folder))?;
        }
        Ok(())
    }
}
