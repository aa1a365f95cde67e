//! Removes images, and whatever no image needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::lock::is_held;
use super::record::Stored;
use super::{BLOBS, DERIVED, DOWNLOADS, PARTS, Part, RECORDS, Store, Summary, WORK, disk};
use crate::image::error::{ImageError, Result};

/// So that a slip of the finger does not name an image.
const MIN_DIGEST_DIGITS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Prune {
    /// Keeps the most recently used image of each harness and base.
    Superseded,
    AllUnused,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub images: Vec<Summary>,
    pub freed_bytes: u64,
}

impl Store {
    /// Removes unused images, the downloads that only they need, and what killed builds left.
    /// `in_use` holds the digests of the sandboxes' images.
    pub fn prune(
        &self,
        scope: Prune,
        in_use: &BTreeSet<String>,
        note: &dyn Fn(&str),
    ) -> Result<Removed> {
        let _alone = self.lock_for_removing(note)?;
        let mut seen = BTreeSet::new();
        let mut doomed = Vec::new();
        for stored in self.records()? {
            let is_newest =
                seen.insert((stored.record.harness.clone(), stored.record.base.to_string()));
            if scope == Prune::AllUnused || !is_newest {
                doomed.extend(seize(&stored, in_use)?.map(|lock| (stored, lock)));
            }
        }
        self.remove_seized(doomed, &[DOWNLOADS])
    }

    /// Removes the images with these harness names or beginnings of digests, or none if one of them
    /// is in use. Their downloads stay.
    pub fn remove(
        &self,
        names: &[String],
        in_use: &BTreeSet<String>,
        note: &dyn Fn(&str),
    ) -> Result<Removed> {
        let _alone = self.lock_for_removing(note)?;
        let records = self.records()?;
        let mut chosen = BTreeSet::new();
        for name in names {
            chosen.extend(select(&records, name)?);
        }
        let mut doomed = Vec::new();
        for stored in records {
            let digest = stored.record.manifest.digest;
            if chosen.contains(&digest.hex()) {
                let refusal =
                    || ImageError::InUse { harness: stored.record.harness.clone(), digest };
                let lock = seize(&stored, in_use)?.ok_or_else(refusal)?;
                doomed.push((stored, lock));
            }
        }
        self.remove_seized(doomed, &[])
    }

    fn remove_seized(&self, doomed: Vec<(Stored, File)>, also: &[&str]) -> Result<Removed> {
        let (doomed, _locks): (Vec<Stored>, Vec<File>) = doomed.into_iter().unzip();
        for stored in &doomed {
            fs_err::remove_file(&stored.path)?;
        }
        // After a power cut, no record may come back without its files.
        disk::sync(&self.root.join(RECORDS))?;

        let kept = self.records()?;
        let needed: BTreeSet<PathBuf> = kept.iter().flat_map(|stored| self.needs(stored)).collect();
        let mut freed_bytes = 0;
        for folder in [WORK, RECORDS, BLOBS, PARTS, DERIVED].iter().chain(also) {
            for entry in fs_err::read_dir(self.root.join(folder))? {
                let path = entry?.path();
                if !needed.contains(&path) {
                    freed_bytes += disk_usage(&path)?;
                    if *folder == PARTS { Part::discard(&path) } else { disk::remove(&path) }?;
                }
            }
        }
        // Last, because a full disk has room for it only now.
        self.write_index()?;

        let mut images = self.summaries(&doomed);
        images.retain(|gone| kept.iter().all(|kept| kept.record.manifest.digest != gone.digest));
        Ok(Removed { images, freed_bytes })
    }

    fn needs(&self, Stored { path, record, .. }: &Stored) -> Vec<PathBuf> {
        let blobs = record.blobs.iter().chain([&record.manifest.digest]);
        let blobs = blobs.map(|digest| self.blob_path(*digest));
        let downloads = record.downloads.iter().map(|digest| self.download_path(*digest));
        let parts = record.parts.iter().map(|key| self.part_path(key));
        let derived = self.root.join(DERIVED).join(record.manifest.digest.hex());
        blobs.chain(downloads).chain(parts).chain([path.clone(), derived]).collect()
    }
}

/// Locks the record against new users, unless it has some.
fn seize(stored: &Stored, in_use: &BTreeSet<String>) -> Result<Option<File>> {
    if in_use.contains(&stored.record.manifest.digest.to_string()) {
        return Ok(None);
    }
    let file = File::options().read(true).write(true).open(&stored.path)?;
    Ok((!is_held(file.try_lock())?).then_some(file))
}

/// The digests, in hexadecimal, that `name` stands for.
pub(super) fn select(records: &[Stored], name: &str) -> Result<BTreeSet<String>> {
    let digest = |stored: &Stored| stored.record.manifest.digest.hex();
    let of_harness = records.iter().filter(|stored| stored.record.harness == name);
    let of_harness: BTreeSet<String> = of_harness.map(digest).collect();
    if !of_harness.is_empty() {
        return Ok(of_harness);
    }
    let digits = name.trim_start_matches("sha256:");
    let matches = |digest: &String| digits.len() >= MIN_DIGEST_DIGITS && digest.starts_with(digits);
    let by_digest: BTreeSet<String> = records.iter().map(digest).filter(matches).collect();
    match by_digest.len() {
        0 => Err(ImageError::NoSuchImage(name.into())),
        1 => Ok(by_digest),
        _ => Err(ImageError::AmbiguousImage(name.into())),
    }
}

fn disk_usage(path: &Path) -> io::Result<u64> {
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_dir() {
        return Ok(found.blocks() * 512 / found.nlink().max(1));
    }
    fs_err::read_dir(path)?.map(|entry| disk_usage(&entry?.path())).sum()
}
