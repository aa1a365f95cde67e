//! The byte stream beneath the channel.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub struct Transport {
    pub(super) input: Arc<OwnedFd>,
    pub(super) output: Arc<OwnedFd>,
    /// No other will take its place, so what it has taken need not be kept.
    pub(super) is_last: bool,
}

impl Transport {
    pub fn duplex(file: impl Into<OwnedFd>) -> Self {
        let file = Arc::new(file.into());
        Self { input: file.clone(), output: file, is_last: false }
    }

    pub fn pair(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) -> Self {
        Self { input: Arc::new(input.into()), output: Arc::new(output.into()), is_last: false }
    }

    /// One that lasts as long as this end does, and can be spliced to.
    pub fn lifelong(file: impl Into<OwnedFd>) -> Self {
        Self { is_last: true, ..Self::duplex(file) }
    }
}

impl io::Read for &Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.input, buffer)?)
    }
}

impl io::Write for &Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.output, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
