//! A pipe that takes the place of a stream's socket, for a command that writes much.
//!
//! Pages move from one pipe to another, and from there to a virtio port, without being copied.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use crate::wire::handover;

/// What an account without privileges may ask for.
#[cfg(target_os = "linux")]
const PIPE_BYTES: usize = 1 << 20;

/// For one of the guest's door streams. What is written to the pipe follows what has been written to
/// `socket`, and nothing more may be written there until the pipe is closed.
pub fn open(socket: &UnixStream) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    widen(&writer);
    handover::send(socket, &[reader.as_fd()])?;
    Ok(writer)
}

/// Reads from a socket on which a lane may be opened. The lane follows the bytes.
pub(super) fn read(socket: &OwnedFd, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let (length, mut lanes) = handover::receive_after(socket, buffer)?;
    Ok((length, lanes.pop()))
}

/// A pipe that stays narrow is only slower.
#[cfg(target_os = "linux")]
pub fn widen(pipe: impl AsFd) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES);
}

/// Moves up to `limit` bytes out of a pipe, and says how many.
#[cfg(target_os = "linux")]
pub fn splice(pipe: impl AsFd, to: impl AsFd, limit: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(pipe, None, to, None, limit, rustix::pipe::SpliceFlags::empty())?)
}

#[cfg(not(target_os = "linux"))]
pub fn widen(_: impl AsFd) {}

#[cfg(not(target_os = "linux"))]
pub fn splice(_: impl AsFd, _: impl AsFd, _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
