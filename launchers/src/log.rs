//! Keeps the main session's output: its tail in memory, and the rest on standard output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

/// What a returning viewer is shown.
const TAIL_BYTES: usize = 128 << 10;
/// Past this, the log starts again from the tail.
const MAX_LOG_BYTES: u64 = 16 << 20;

pub struct Log {
    tail: VecDeque<u8>,
    file: Option<File>,
    /// `None` for a stream, whose reader keeps the limit.
    length: Option<u64>,
}

impl Log {
    pub fn open() -> Self {
        let file = io::stdout().as_fd().try_clone_to_owned().map(File::from).ok();
        let found = file.as_ref().and_then(|file| file.metadata().ok());
        let length = found.filter(|found| found.is_file()).map(|found| found.len());
        Self { tail: VecDeque::new(), file, length }
    }

    /// A log that cannot be written, as on a full disk, does not disturb the session.
    pub fn append(&mut self, data: &[u8]) {
        self.tail.extend(data);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        let Some(file) = &mut self.file else { return };
        self.length = self.length.map(|length| length + data.len() as u64);
        if self.length.is_none_or(|length| length <= MAX_LOG_BYTES) {
            let _ = file.write_all(data);
        } else if file.set_len(0).is_ok() {
            self.length = Some(self.tail.len() as u64);
            let _ = file.write_all(self.tail.make_contiguous());
        }
    }

    pub fn tail(&mut self) -> &[u8] {
        self.tail.make_contiguous()
    }
}
