//! A base or a layer, kept once for all the images that have it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{PARTS, Store, WORK, disk};
use crate::digest::Digest;
use crate::harness::manifest::Format;
use crate::image::Note;
use crate::image::error::Result;
use crate::image::oci::Descriptor;

const DESCRIPTION: &str = "part.json";

#[derive(Serialize, Deserialize)]
pub struct Part {
    format: Format,
    pub layers: Vec<Descriptor>,
    pub diff_ids: Vec<Digest>,
    pub env: Vec<String>,
}

impl Part {
    pub fn new(layers: Vec<Descriptor>, diff_ids: Vec<Digest>, env: Vec<String>) -> Self {
        Self { format: Format, layers, diff_ids, env }
    }

    /// Where the part in `folder` is unpacked.
    pub fn root(folder: &Path) -> PathBuf {
        folder.join("root")
    }

    /// The description goes first, so that a part which is half removed never passes for intact.
    pub(super) fn discard(folder: &Path) -> std::io::Result<()> {
        if folder.is_dir() {
            disk::remove(&folder.join(DESCRIPTION))?;
            disk::sync(folder)?;
        }
        disk::remove(folder)
    }
}

impl Store {
    /// The part with this key. If it is missing, `make` fills a folder, which takes its place only
    /// when it is complete.
    pub(in crate::image) fn part(
        &self,
        key: &str,
        note: Note,
        make: impl FnOnce(&Path) -> Result<Part>,
    ) -> Result<Part> {
        let _only_maker = self.lock_item(key, note)?;
        let place = self.part_path(key);
        if let Some(part) = self.intact_part(&place) {
            return Ok(part);
        }
        let work = self.root.join(WORK).join(key);
        // Left by a build that was killed.
        disk::remove(&work)?;
        fs_err::create_dir(&work)?;
        let made = make(&work).and_then(|part| {
            self.write(&work.join(DESCRIPTION), serde_json::to_vec(&part)?.as_slice())?;
            Part::discard(&place)?;
            disk::rename(&work, &place)?;
            Ok(part)
        });
        if made.is_err() {
            // The first error is the one to report, and `prune` takes whatever stays.
            let _ = disk::remove(&work);
        }
        made
    }

    pub(super) fn part_path(&self, key: &str) -> PathBuf {
        self.root.join(PARTS).join(key)
    }

    fn intact_part(&self, place: &Path) -> Option<Part> {
        let part: Part =
            serde_json::from_slice(&std::fs::read(place.join(DESCRIPTION)).ok()?).ok()?;
        let has_blobs = part.layers.iter().all(|layer| self.blob_path(layer.digest).exists());
        (has_blobs && Part::root(place).is_dir()).then_some(part)
    }
}
