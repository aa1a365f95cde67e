//! Joins init's door and its listening sockets to the channel.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use rustix::net::{SocketFlags, accept_with, sockopt};

use super::give_up;
use crate::channel::{Channel, Event};
use crate::init::Door;
use crate::lock;

pub struct ChannelDoor {
    /// The channel comes after the sockets, because the host is told how many there are.
    channel: &'static OnceLock<Channel>,
    streams: Mutex<Receiver<UnixStream>>,
    settle: fn(),
}

impl ChannelDoor {
    pub fn new(
        channel: &'static OnceLock<Channel>,
        streams: Receiver<UnixStream>,
        settle: fn(),
    ) -> Self {
        Self { channel, streams: Mutex::new(streams), settle }
    }
}

impl Door for ChannelDoor {
    fn accept(&self) -> io::Result<UnixStream> {
        lock(&self.streams).recv().map_err(|_| io::ErrorKind::InvalidInput.into())
    }

    /// The relay has given the gateway sockets of the host's own.
    fn hand_over(&self, _: &UnixStream, _: &[BorrowedFd]) -> io::Result<()> {
        Ok(())
    }

    fn has_lanes(&self) -> bool {
        true
    }

    fn settle(&self) {
        (self.settle)();
    }

    fn shut(&self) {
        self.channel.wait().shut();
    }

    /// The carrier ends the process, once the host has our last words.
    fn leave(&self) -> ! {
        self.channel.wait().finish();
        loop {
            thread::park();
        }
    }
}

pub fn carry(
    channel: &Channel,
    arrivals: &Sender<UnixStream>,
    patience: Duration,
    end: fn() -> !,
) -> ! {
    let accept = |_| {
        let (carried, ours) = UnixStream::pair()?;
        arrivals.send(ours).map_err(io::Error::other)?;
        Ok(carried.into())
    };
    loop {
        match channel.carry(&accept, patience) {
            Ok(Event::Lost | Event::Shut) => {}
            Ok(Event::Finished) => end(),
            Err(error) => give_up(&error, end),
        }
    }
}

pub fn take_connection(listener: &OwnedFd) -> io::Result<OwnedFd> {
    let socket = accept_with(listener, SocketFlags::CLOEXEC)?;
    // The hooks' socket has no such option.
    let _ = sockopt::set_tcp_nodelay(&socket, true);
    Ok(socket)
}
