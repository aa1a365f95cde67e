//! Holds the contents of snapshots, in files that are written once.
//!
//! Small contents share a segment, so that a first snapshot is a few long writes. A large file has a
//! segment of its own, so that its space comes back as soon as nothing refers to it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::home::create_private_dir;

pub const SMALL_BYTES: u64 = 1 << 20;
const SEGMENT_BYTES: usize = 8 << 20;
const MAX_OPEN_SEGMENTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    segment: u32,
    offset: u64,
    pub length: u64,
    /// Shows damage. It is not trusted to show that two blobs are equal.
    checksum: u32,
}

/// How long each segment must be for some blobs to be whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extents(BTreeMap<u32, u64>);

impl Extents {
    pub fn add(&mut self, blob: Blob) {
        let end = self.0.entry(blob.segment).or_default();
        *end = (*end).max(blob.offset + blob.length);
    }
}

/// Its owner holds the lock that makes it the only writer.
pub struct Store {
    folder: PathBuf,
    /// The shared segment that is being filled.
    filling: (u32, Vec<u8>),
    last_segment: u32,
    pub has_written: bool,
    open: HashMap<u32, Arc<File>>,
}

impl Store {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        create_private_dir(&folder)?;
        let mut store = Self {
            folder,
            filling: (0, Vec::new()),
            last_segment: 0,
            has_written: false,
            open: HashMap::new(),
        };
        store.last_segment = store.segments()?.into_iter().max().unwrap_or(0);
        store.filling.0 = store.new_segment();
        Ok(store)
    }

    /// Keeps new segments clear of those that `extents` name, which may have been lost.
    pub fn avoid(&mut self, extents: &Extents) {
        if let Some(&last) = extents.0.keys().next_back().filter(|&&last| last >= self.filling.0) {
            self.last_segment = last;
            self.filling.0 = self.new_segment();
        }
    }

    /// Stores `contents`, unless they are those of one of `likely`.
    pub fn add(&mut self, contents: &mut dyn Read, likely: &[Blob]) -> io::Result<Blob> {
        if self.filling.1.len() >= SEGMENT_BYTES {
            self.flush()?;
        }
        let (segment, start) = (self.filling.0, self.filling.1.len());
        let read = contents.take(SMALL_BYTES).read_to_end(&mut self.filling.1);
        let length = read.inspect_err(|_| self.filling.1.truncate(start))? as u64;
        let blob = if length < SMALL_BYTES {
            let checksum = crc32fast::hash(&self.filling.1[start..]);
            Blob { segment, offset: start as u64, length, checksum }
        } else {
            let head = self.filling.1.split_off(start);
            self.add_large(head.chain(contents))?
        };
        for &old in likely {
            // One that cannot be read is better stored again.
            if self.are_equal(old, blob).unwrap_or(false) {
                self.filling.1.truncate(start);
                return Ok(old);
            }
        }
        Ok(blob)
    }

    fn add_large(&mut self, mut contents: impl Read) -> io::Result<Blob> {
        let segment = self.new_segment();
        let mut file = fs_err::File::create(self.path(segment))?;
        let (mut hasher, mut length) = (crc32fast::Hasher::new(), 0);
        let mut chunk = vec![0; 256 << 10];
        while let read @ 1.. = contents.read(&mut chunk)? {
            hasher.update(&chunk[..read]);
            file.write_all(&chunk[..read])?;
            length += read as u64;
        }
        Ok(Blob { segment, offset: 0, length, checksum: hasher.finalize() })
    }

    /// Writes out what has been added.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.filling.1.is_empty() {
            fs_err::write(self.path(self.filling.0), &self.filling.1)?;
            self.filling.0 = self.new_segment();
            self.filling.1.clear();
            self.has_written = true;
        }
        Ok(())
    }

    /// Reading ends in an error if the blob is damaged.
    pub fn reader(&mut self, blob: Blob) -> io::Result<Box<dyn Read>> {
        if blob.length == 0 {
            return Ok(Box::new(io::empty()));
        }
        if blob.segment == self.filling.0 {
            let bytes =
                self.filling.1.get(blob.offset as usize..(blob.offset + blob.length) as usize);
            return Ok(Box::new(io::Cursor::new(bytes.ok_or_else(damaged)?.to_vec())));
        }
        if self.open.len() >= MAX_OPEN_SEGMENTS {
            self.open.clear();
        }
        let file = match self.open.get(&blob.segment) {
            Some(file) => file.clone(),
            None => Arc::new(fs_err::File::open(self.path(blob.segment))?.into_file()),
        };
        self.open.insert(blob.segment, file.clone());
        Ok(Box::new(Checked { file, rest: blob, hasher: crc32fast::Hasher::new() }))
    }

    pub fn bytes(&mut self, blob: Blob) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; blob.length as usize];
        self.reader(blob)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn are_equal(&mut self, left: Blob, right: Blob) -> io::Result<bool> {
        if left == right || (left.length, left.checksum) != (right.length, right.checksum) {
            return Ok(left == right);
        }
        let mut readers = [self.reader(left)?, self.reader(right)?];
        let mut chunks = [Vec::new(), Vec::new()];
        for _ in 0..left.length.div_ceil(SMALL_BYTES) {
            for (reader, chunk) in readers.iter_mut().zip(&mut chunks) {
                chunk.clear();
                reader.take(SMALL_BYTES).read_to_end(chunk)?;
            }
            if chunks[0] != chunks[1] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the segments are all there. A power cut can have cost the last ones.
    pub fn holds(&self, extents: &Extents) -> bool {
        let length = |segment| self.path(segment).metadata().map_or(0, |it| it.len());
        extents.0.iter().all(|(&segment, &end)| length(segment) >= end)
    }

    /// The files that hold these blobs.
    pub fn files(&self, extents: &Extents) -> Vec<PathBuf> {
        let used = extents.0.iter().filter(|(_, end)| **end > 0);
        used.map(|(&segment, _)| self.path(segment)).chain([self.folder.clone()]).collect()
    }

    pub fn keep_only(&mut self, wanted: &[&Extents]) -> io::Result<()> {
        for segment in self.segments()? {
            if !wanted.iter().any(|extents| extents.0.contains_key(&segment)) {
                fs_err::remove_file(self.path(segment))?;
            }
        }
        Ok(())
    }

    fn segments(&self) -> io::Result<Vec<u32>> {
        let names = fs_err::read_dir(&self.folder)?.flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| name.to_str()?.parse().ok()).collect())
    }

    fn new_segment(&mut self) -> u32 {
        self.last_segment += 1;
        self.last_segment
    }

    fn path(&self, segment: u32) -> PathBuf {
        self.folder.join(segment.to_string())
    }
}

struct Checked {
    file: Arc<File>,
    rest: Blob,
    hasher: crc32fast::Hasher,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(self.rest.length.try_into().unwrap_or(usize::MAX));
        self.file.read_exact_at(&mut buffer[..wanted], self.rest.offset).map_err(|_| damaged())?;
        self.hasher.update(&buffer[..wanted]);
        self.rest.offset += wanted as u64;
        self.rest.length -= wanted as u64;
        if self.rest.length == 0 && self.hasher.clone().finalize() != self.rest.checksum {
            return Err(damaged());
        }
        Ok(wanted)
    }
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the snapshot is damaged")
}
