//! Readers that check, decompress and run ahead of their consumer.

use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

use crate::digest::{Digest, Hasher};
use crate::image::error::{ImageError, Result, verify};

const CHUNK_BYTES: usize = 1 << 18;
const CHUNKS_AHEAD: usize = 16;

/// Refuses a folder, and a pipe or a device, which could keep us waiting for ever.
pub fn open_regular(path: &Path) -> io::Result<fs_err::File> {
    if !fs_err::metadata(path)?.is_file() {
        return Err(io::Error::other(format!("{} is not a regular file", path.display())));
    }
    fs_err::File::open(path)
}

pub fn read_limited(what: &str, reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(ImageError::TooLarge { what: what.into(), limit });
    }
    Ok(bytes)
}

/// Fails in place of reaching the end, unless the bytes had the expected digest.
pub struct Verified<R> {
    reader: R,
    what: String,
    expected: Digest,
    hasher: Hasher,
}

impl<R> Verified<R> {
    pub fn new(reader: R, what: &str, expected: Digest) -> Self {
        Self { reader, what: what.into(), expected, hasher: Hasher::default() }
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() {
            verify(&self.what, self.expected, self.hasher.digest()).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

/// Undoes gzip or zstd, and gives what the compression adds to a layer's media type. Reading,
/// decompressing and the caller's own work each get a thread.
pub fn decompress(reader: impl Read + Send + 'static) -> Result<(&'static str, impl Read)> {
    let mut input = ReadAhead::spawn(reader)?;
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => {
            ("+gzip", ReadAhead::spawn(flate2::bufread::MultiGzDecoder::new(input))?)
        }
        // The second is a frame to skip, which may come first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            ("+zstd", ReadAhead::spawn(zstd::Decoder::with_buffer(input)?)?)
        }
        _ => ("", input),
    })
}

/// The bytes of a reader that runs on a thread of its own, which ends when this is dropped.
struct ReadAhead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
}

impl ReadAhead {
    fn spawn(mut reader: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        std::thread::Builder::new().spawn(move || {
            loop {
                let chunk = read_chunk(&mut reader);
                let is_last = chunk.as_ref().map_or(true, Vec::is_empty);
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(Self { chunks, current: Cursor::default(), ended: false })
    }
}

fn read_chunk(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    reader.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}

impl BufRead for ReadAhead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if !self.ended && self.current.fill_buf()?.is_empty() {
            // Only an empty chunk is the end: a thread that died must not pass for one.
            let chunk = self.chunks.recv().map_err(io::Error::other)??;
            self.ended = chunk.is_empty();
            self.current = Cursor::new(chunk);
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.current.consume(count);
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
