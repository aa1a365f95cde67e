//! Carries one direction of a tunnel: small messages by a copy, and bulk inside the kernel.

use std::io;
use std::mem::MaybeUninit;

use rustix::net::{SendFlags, Shutdown, send, shutdown};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::link::Link;

/// A read that fills this much starts a burst. Below it, a pipe costs more than it saves.
const MESSAGE_BYTES: usize = 16 << 10;
#[cfg(target_os = "linux")]
const PIPE_BYTES: usize = 1 << 20;
/// A burst that is quiet for this long gives up its pipe.
#[cfg(target_os = "linux")]
const PAUSE: std::time::Duration = std::time::Duration::from_millis(200);
/// Lets the last bytes of a stream share a packet with its end, which is known to follow at once.
#[cfg(target_os = "linux")]
const HOLD: SendFlags = SendFlags::MORE;
#[cfg(not(target_os = "linux"))]
const HOLD: SendFlags = SendFlags::empty();

/// Prepares a listener whose connections stay on this machine, where nothing can be congested.
/// A system's default may pace what we send, as BBR does, at a cost of a timer for each packet.
pub fn stop_pacing(listener: impl std::os::fd::AsFd) {
    // Any user may choose this one. A relay's listener is not TCP, and has none.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_congestion(&listener, "reno");
    drop(listener);
}

pub async fn upload(from: &TcpStream, to: &TcpStream, link: &Link) -> io::Result<()> {
    Direction { from, to, link, is_upload: true }.carry().await
}

pub async fn download(from: &TcpStream, to: &TcpStream, link: &Link) -> io::Result<()> {
    Direction { from, to, link, is_upload: false }.carry().await
}

struct Direction<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    link: &'a Link,
    is_upload: bool,
}

impl Direction<'_> {
    async fn carry(&self) -> io::Result<()> {
        loop {
            let is_ending = self.from.ready(Interest::READABLE).await?.is_read_closed();
            let message = match self.from.try_io(Interest::READABLE, || self.read_message()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                message => message?,
            };
            if message.is_empty() {
                // The other direction stays open for the reply.
                return Ok(shutdown(self.to, Shutdown::Write)?);
            }
            self.count(message.len()).await?;
            let (mut rest, flags) =
                (&message[..], if is_ending { HOLD } else { SendFlags::empty() });
            while !rest.is_empty() {
                let write = || Ok(send(self.to, rest, flags)?);
                rest = &rest[self.to.async_io(Interest::WRITABLE, write).await?..];
            }
            #[cfg(target_os = "linux")]
            if message.len() == MESSAGE_BYTES {
                self.carry_burst().await?;
            }
        }
    }

    /// A waiting tunnel holds no buffer.
    fn read_message(&self) -> io::Result<Vec<u8>> {
        let mut buffer = [MaybeUninit::uninit(); MESSAGE_BYTES];
        Ok(rustix::io::read(self.from, &mut buffer)?.0.to_vec())
    }

    /// The pipe is held only while bytes flow, because a user's pipes share a small allowance.
    #[cfg(target_os = "linux")]
    async fn carry_burst(&self) -> io::Result<()> {
        use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

        // Without descriptors or allowance to spare, the bytes still flow, only slower.
        let Ok((reader, writer)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else {
            return Ok(());
        };
        let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        loop {
            let fill = || Ok(splice(self.from, None, &writer, None, PIPE_BYTES, flags)?);
            let filling = self.from.async_io(Interest::READABLE, fill);
            let mut pending = match tokio::time::timeout(PAUSE, filling).await {
                Err(_) | Ok(Ok(0)) => return Ok(()),
                Ok(filled) => filled?,
            };
            self.count(pending).await?;
            while pending > 0 {
                let drain = || Ok(splice(&reader, None, self.to, None, pending, flags)?);
                pending -= self.to.async_io(Interest::WRITABLE, drain).await?;
            }
            // Hooks share these threads.
            tokio::task::yield_now().await;
        }
    }

    async fn count(&self, bytes: usize) -> io::Result<()> {
        if self.is_upload {
            self.link.clear_upload(bytes as u64).await.map_err(io::Error::other)?;
            self.link.count_sent(bytes);
        } else {
            self.link.count_received(bytes);
        }
        Ok(())
    }
}
