//! How the host's requests reach init, and how init takes its leave.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use crate::wire::handover;

pub trait Door: Send + Sync {
    /// The next request's stream. Once there can be no other, the error is `InvalidInput`.
    fn accept(&self) -> io::Result<UnixStream>;
    /// Lets the gateway answer on the sandbox's listening sockets.
    fn hand_over(&self, stream: &UnixStream, sockets: &[BorrowedFd]) -> io::Result<()>;
    /// Whether its streams can be given a [lane](crate::channel::lane).
    fn has_lanes(&self) -> bool;
    /// Makes what a command wrote outlast the sandbox, before the host hears that it has ended.
    fn settle(&self);
    /// To the host, the sandbox has then stopped.
    fn shut(&self);
    fn leave(&self) -> !;
}

/// On the host's own kernel.
impl Door for UnixListener {
    fn accept(&self) -> io::Result<UnixStream> {
        Ok(Self::accept(self)?.0)
    }

    fn hand_over(&self, stream: &UnixStream, sockets: &[BorrowedFd]) -> io::Result<()> {
        handover::send(stream, sockets)
    }

    fn has_lanes(&self) -> bool {
        false
    }

    fn settle(&self) {}

    fn shut(&self) {
        let _ = rustix::net::shutdown(self, rustix::net::Shutdown::Both);
    }

    fn leave(&self) -> ! {
        std::process::exit(0)
    }
}
