//! Large downloads: resumed, retried, checked against their pin, and cached under it.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use fs_err::{File, OpenOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::StatusCode;
use reqwest::header::CONTENT_RANGE;

use super::http::{Body, Call, Http, shown};
use super::npm;
use crate::digest::{Digest, Hasher};
use crate::harness::manifest::{Address, Origin};
use crate::image::error::{ImageError, Result, verify};
use crate::image::store::disk;
use crate::image::unpack::Verified;
use crate::image::{Note, Store};

pub const MAX_DOWNLOAD_BYTES: u64 = 4 << 30;

const PROGRESS: &str = "  {bar:30} {bytes}/{total_bytes}  {bytes_per_sec}  {eta}";

pub struct Downloader<'a> {
    pub store: &'a Store,
    pub note: Note<'a>,
    pub(super) http: Http<'a>,
}

/// A file that is being downloaded, and the digest of what it holds.
struct Partial {
    file: File,
    hasher: Hasher,
}

impl<'a> Downloader<'a> {
    pub fn new(store: &'a Store, note: Note<'a>) -> Self {
        Self { store, note, http: Http::new(note) }
    }

    /// The download with this digest, if the cache has it undamaged.
    pub fn cached(&self, digest: Digest) -> Option<PathBuf> {
        Some(self.store.download_path(digest)).filter(|path| holds(path, digest))
    }

    /// Caches a pinned file that came by another way.
    pub fn cache(&self, what: &str, contents: impl Read, digest: Digest) -> Result<()> {
        self.store.write(&self.store.download_path(digest), Verified::new(contents, what, digest))
    }

    /// The path of the checked file in the cache.
    pub fn pinned(&self, origin: &Origin, digest: Digest) -> Result<PathBuf> {
        let path = self.store.download_path(digest);
        if !holds(&path, digest) {
            let fetch = |call: &Call| self.fetch(call, digest, MAX_DOWNLOAD_BYTES, &path);
            match origin {
                Origin::Url(address) => fetch(&Call::get(address.0.clone()))?,
                Origin::Npm(package) => npm::with_archive(&self.http, package, fetch)?,
            }
        }
        Ok(path)
    }

    /// For an archive whose members are checked instead.
    pub fn unpinned(&self, address: &Address, path: &Path) -> Result<()> {
        self.complete(&Call::get(address.0.clone()), path, MAX_DOWNLOAD_BYTES).map(drop)
    }

    /// Puts the file with this digest at `path`. What arrives of it outlasts a failure or a kill.
    pub(super) fn fetch(&self, call: &Call, digest: Digest, limit: u64, path: &Path) -> Result<()> {
        let _only_writer = self.store.lock_item(&digest.hex(), self.note)?;
        if holds(path, digest) {
            return Ok(());
        }
        let partial = self.store.download_path(digest).with_extension("partial");
        if !holds(&partial, digest) {
            let resumes = partial.metadata().is_ok_and(|found| found.len() > 0);
            let mut actual = self.complete(call, &partial, limit)?;
            if actual != digest && resumes {
                // The fault may lie in the bytes that an earlier run left.
                disk::remove(&partial)?;
                actual = self.complete(call, &partial, limit)?;
            }
            if actual != digest {
                disk::remove(&partial)?;
            }
            verify(&shown(&call.url), digest, actual)?;
        }
        disk::sync(&partial)?;
        Ok(disk::rename(&partial, path)?)
    }

    /// Adds what is missing to the file at `path`, and gives the digest of the whole.
    fn complete(&self, call: &Call, path: &Path, limit: u64) -> Result<Digest> {
        (self.note)(&format!("downloading {}", shown(&call.url)));
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut partial = Partial { hasher: Hasher::over(&mut file)?, file };
        let progress = || path.metadata().map_or(0, |found| found.len());
        self.http.retrying(progress, || partial.receive(&self.http, call, limit))?;
        Ok(partial.hasher.digest())
    }
}

impl Partial {
    fn receive(&mut self, http: &Http, call: &Call, limit: u64) -> Result<()> {
        let address = shown(&call.url);
        let mut body = self.resume(http, call)?;
        let start = self.hasher.length();
        let total = body.response.content_length().map(|rest| rest.saturating_add(start));
        let too_large = || ImageError::TooLarge { what: address.clone(), limit };
        if total.is_some_and(|total| total > limit) {
            return Err(too_large());
        }
        let bar = progress_bar(start, total);
        let mut buffer = vec![0; 1 << 18];
        loop {
            let count = body.read(&mut buffer)?;
            if count == 0 {
                return Ok(());
            }
            if self.hasher.length() + count as u64 > limit {
                return Err(too_large());
            }
            self.file.write_all(&buffer[..count])?;
            self.hasher.update(&buffer[..count]);
            bar.inc(count as u64);
        }
    }

    /// An answer that goes on where the file ends. The file is emptied if the server offers none.
    fn resume(&mut self, http: &Http, call: &Call) -> Result<Body> {
        let offset = self.hasher.length();
        let goes_on = |body: &Body| {
            body.header(CONTENT_RANGE)
                .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
        };
        let from_the_start = match http.send(call, offset) {
            Ok(body) if body.response.status() != StatusCode::PARTIAL_CONTENT => body,
            Ok(body) if goes_on(&body) => return Ok(body),
            Err(error) if error.status() != Some(StatusCode::RANGE_NOT_SATISFIABLE) => {
                return Err(error);
            }
            _ => http.send(call, 0)?,
        };
        self.file.set_len(0)?;
        self.hasher = Hasher::default();
        Ok(from_the_start)
    }
}

fn holds(path: &Path, digest: Digest) -> bool {
    File::open(path).and_then(Hasher::over).is_ok_and(|hasher| hasher.digest() == digest)
}

/// Drawn only where standard error is a terminal.
fn progress_bar(start: u64, total: Option<u64>) -> ProgressBar {
    let style =
        ProgressStyle::with_template(PROGRESS).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_position(start).with_finish(ProgressFinish::AndClear)
}
