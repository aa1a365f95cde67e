//! Joins two connections inside the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::{Shutdown, shutdown};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::Outside;

const DEFAULT_PIPE_BYTES: usize = 64 << 10;
const BULK_PIPE_BYTES: usize = 1 << 20;
/// A direction that is quiet for this long gives up its pipe.
const PAUSE: Duration = Duration::from_millis(200);

/// Carries bytes both ways until both directions have ended, or one fails.
pub async fn join(inside: &TcpStream, Outside { stream, meter }: &Outside) -> io::Result<()> {
    let upload = carry(inside, stream, |bytes| meter.add_sent(bytes));
    tokio::try_join!(upload, carry(stream, inside, |bytes| meter.add_received(bytes))).map(drop)
}

async fn carry(from: &TcpStream, to: &TcpStream, count: impl Fn(usize)) -> io::Result<()> {
    loop {
        from.readable().await?;
        // Held only while bytes flow, because a user's pipes share a small allowance of memory.
        let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        if !carry_burst(from, &pipe, to, &count).await? {
            // The other direction stays open for the reply.
            return Ok(shutdown(to, Shutdown::Write)?);
        }
    }
}

/// False when `from` has ended, and true when it has only paused.
async fn carry_burst(
    from: &TcpStream,
    (reader, writer): &(OwnedFd, OwnedFd),
    to: &TcpStream,
    count: impl Fn(usize),
) -> io::Result<bool> {
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    let mut is_bulk = false;
    loop {
        let fill = || Ok(splice(from, None, writer, None, BULK_PIPE_BYTES, flags)?);
        let filling = from.async_io(Interest::READABLE, fill);
        let Ok(filled) = tokio::time::timeout(PAUSE, filling).await else { return Ok(true) };
        let mut pending = filled?;
        if pending == 0 {
            return Ok(false);
        }
        count(pending);
        if pending >= DEFAULT_PIPE_BYTES && !is_bulk {
            is_bulk = true;
            // Past the allowance the pipe stays small, which is only slower.
            let _ = fcntl_setpipe_size(writer, BULK_PIPE_BYTES);
        }
        while pending > 0 {
            let drain = || Ok(splice(reader, None, to, None, pending, flags)?);
            pending -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}
