//! A listening socket, each of whose connections becomes a stream.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::{Target, Wait, is_transient};

/// After running out of descriptors or memory, which a connection's end may cure.
pub const REST: Duration = Duration::from_millis(50);

/// Takes the next connection from a listening socket.
pub type Take = fn(&OwnedFd) -> io::Result<OwnedFd>;

pub struct Entrance {
    pub target: Target,
    listener: Arc<OwnedFd>,
    take: Take,
    failed: Option<Instant>,
}

impl Entrance {
    pub fn new(target: Target, listener: OwnedFd, take: Take) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        Ok(Self { target, listener: listener.into(), take, failed: None })
    }

    pub fn is_resting(&self) -> bool {
        self.failed.is_some_and(|at| at.elapsed() < REST)
    }

    pub fn wait(&self) -> Wait {
        (self.listener.clone(), PollFlags::IN)
    }

    pub fn take(&mut self) -> Option<OwnedFd> {
        let taken = (self.take)(&self.listener);
        self.failed = taken.as_ref().is_err_and(|error| !is_transient(error)).then(Instant::now);
        taken.ok()
    }
}
