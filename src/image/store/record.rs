//! The files that say which images are usable.
//!
//! Whoever uses an image holds a shared lock on its record, and sets the record's time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LAYOUT, Lock, Part, RECORDS, Store, disk};
use crate::digest::Digest;
use crate::harness::manifest::Format;
use crate::image::error::{ImageError, Result};
use crate::image::oci::Descriptor;
use crate::image::recipe::Key;
use crate::image::{Base, Image};

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: Format,
    pub harness: String,
    pub version: Option<String>,
    pub base: Base,
    pub manifest: Descriptor,
    /// Of the layers' blobs.
    pub size: u64,
    pub built: Timestamp,
    pub env: Vec<String>,
    /// From the bottom to the top.
    pub parts: Vec<Key>,
    pub blobs: Vec<Digest>,
    pub downloads: Vec<Digest>,
}

impl Record {
    /// Its name in the OCI layout.
    pub fn tag(&self) -> String {
        format!("{}-{}", self.harness, self.manifest.digest.short())
    }
}

/// A record as the store holds it.
pub struct Stored {
    pub path: PathBuf,
    pub used: SystemTime,
    pub record: Record,
}

/// An image as `image list` shows it.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub harness: String,
    pub version: Option<String>,
    pub base: Base,
    pub digest: Digest,
    pub size: u64,
    pub built: Timestamp,
    /// How `skopeo` and `podman` name it.
    pub reference: String,
    /// The unpacked folders, topmost first.
    pub layers: Vec<PathBuf>,
}

impl Store {
    /// The usable images, the most recently used first.
    pub fn list(&self) -> Result<Vec<Summary>> {
        Ok(self.summaries(&self.records()?))
    }

    pub fn describe(&self, image: &Image) -> Result<Summary> {
        let found =
            self.list()?.into_iter().find(|listed| listed.digest.to_string() == image.digest);
        found.ok_or_else(|| ImageError::NoSuchImage(image.digest.clone()))
    }

    /// The image with this start of a digest, or the harness's latest that can run elsewhere.
    pub fn named(&self, name: &str) -> Result<Image> {
        let records = self.records()?;
        let digests = super::prune::select(&records, name)?;
        let matching =
            records.iter().filter(|it| digests.contains(&it.record.manifest.digest.hex()));
        let chosen = matching.min_by_key(|stored| stored.record.base == Base::Host);
        let key = chosen.and_then(|stored| stored.path.file_stem()?.to_str());
        let image = key.map(|key| self.find(key)).transpose()?.flatten();
        image.ok_or_else(|| ImageError::NoSuchImage(name.into()))
    }

    /// Several requests can lead to one image, which is given once.
    pub(super) fn summaries(&self, records: &[Stored]) -> Vec<Summary> {
        let summaries = distinct(records).map(|record| Summary {
            harness: record.harness.clone(),
            version: record.version.clone(),
            base: record.base.clone(),
            digest: record.manifest.digest,
            size: record.size,
            built: record.built,
            reference: format!("oci:{}:{}", self.root.join(LAYOUT).display(), record.tag()),
            layers: self.unpacked(record),
        });
        summaries.collect()
    }

    pub(super) fn unpacked(&self, record: &Record) -> Vec<PathBuf> {
        record.parts.iter().rev().map(|key| Part::root(&self.part_path(key))).collect()
    }

    /// The most recently used first. A damaged record counts as none, so its image is built again.
    pub(super) fn records(&self) -> Result<Vec<Stored>> {
        let mut records = Vec::new();
        for entry in fs_err::read_dir(self.root.join(RECORDS))? {
            let path = entry?.path();
            if let Some(file) = disk::if_present(File::open(&path))?
                && let Some(record) = read(&file)?
            {
                records.push(Stored { path, used: file.metadata()?.modified()?, record });
            }
        }
        records.sort_by_key(|stored| Reverse(stored.used));
        Ok(records)
    }

    pub(super) fn find(&self, key: &str) -> Result<Option<Image>> {
        let Some(lease) = disk::if_present(self.lease(key))? else { return Ok(None) };
        // A removal may have come between the opening and the lock.
        if lease.0.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        let image = read(&lease.0)?.map(|record| self.image(&record, lease));
        Ok(image.filter(|image| image.layers.iter().all(|layer| layer.is_dir())))
    }

    /// Makes the image usable, and gives a lease on it.
    pub(super) fn publish(&self, key: &str, record: &Record) -> Result<Lock> {
        let _only_writer = self.lock_item("index", &|_| ())?;
        let path = self.record_path(key);
        self.write(&path, serde_json::to_vec(record)?.as_slice())?;
        if let Err(error) = self.write_index() {
            disk::remove(&path)?;
            return Err(error);
        }
        Ok(self.lease(key)?)
    }

    fn lease(&self, key: &str) -> std::io::Result<Lock> {
        let file: File = fs_err::File::open(self.record_path(key))?.into();
        file.lock_shared()?;
        // Only `prune` reads the time, and a read-only store still works without it.
        let _ = file.set_modified(SystemTime::now());
        Ok(Lock(file))
    }

    fn record_path(&self, key: &str) -> PathBuf {
        self.root.join(RECORDS).join(format!("{key}.json"))
    }
}

/// The first record of each image.
pub fn distinct(records: &[Stored]) -> impl Iterator<Item = &Record> {
    let mut seen = BTreeSet::new();
    let records = records.iter().map(|stored| &stored.record);
    records.filter(move |record| seen.insert(record.manifest.digest))
}

fn read(mut file: &File) -> Result<Option<Record>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes).ok())
}
