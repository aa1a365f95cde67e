//! One stream: a socket, and how much each end may still send on it.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown, sockopt};

use super::link::{Kind, Link, violation};
use super::{Target, Wait, is_transient, lane};

/// The most that an end holds for a stream whose reader has stopped.
pub const WINDOW_BYTES: usize = 512 << 10;
/// Only the host opens these, and they carry whole projects.
const DOOR_WINDOW_BYTES: usize = 1 << 20;

pub struct Stream {
    socket: Arc<OwnedFd>,
    /// What is read in the socket's place, until it ends.
    lane: Option<Arc<OwnedFd>>,
    allows_lane: bool,
    target: Target,
    window: usize,
    /// How much more the other end has room for.
    credit: usize,
    /// What the socket has yet to take.
    inbox: VecDeque<u8>,
    /// What it has taken since the other end was last given credit.
    taken: usize,
    /// From the socket to the other end.
    is_sending: bool,
    /// From the other end to the socket.
    inbound: Inbound,
    is_closed_there: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Inbound {
    Open,
    /// Nothing follows what is in the inbox.
    Ending,
    Over,
}

impl Stream {
    pub fn new(socket: OwnedFd, target: Target) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let window = if target == Target::Door { DOOR_WINDOW_BYTES } else { WINDOW_BYTES };
        if target == Target::Door {
            // So that a frame is seldom left to wait in the inbox.
            let _ = sockopt::set_socket_send_buffer_size(&socket, window);
        }
        Ok(Self {
            socket: Arc::new(socket),
            lane: None,
            allows_lane: false,
            target,
            window,
            credit: window,
            inbox: VecDeque::new(),
            taken: 0,
            is_sending: true,
            inbound: Inbound::Open,
            is_closed_there: false,
        })
    }

    /// For the guest's end of a door stream, whose peer is init.
    pub fn allow_lane(&mut self) {
        self.allows_lane = true;
    }

    /// With no flags, it waits for the socket's peer to go. That is always reported, so a stream that
    /// could do nothing about it yet does not wait at all.
    pub fn waits(&self, link_has_room: bool) -> impl Iterator<Item = Wait> {
        let may_send = self.is_sending && self.credit > 0 && link_has_room;
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, may_send && self.lane.is_none());
        flags.set(PollFlags::OUT, !self.inbox.is_empty());
        let socket = (!flags.is_empty() || !self.is_sending).then(|| (self.socket.clone(), flags));
        let lane = self.lane.clone().filter(|_| may_send).map(|lane| (lane, PollFlags::IN));
        socket.into_iter().chain(lane)
    }

    pub fn on_ready(
        &mut self,
        id: u32,
        wanted: PollFlags,
        ready: PollFlags,
        share: usize,
        link: &mut Link,
    ) {
        if wanted.is_empty() {
            self.inbound = Inbound::Over;
        }
        if wanted.contains(PollFlags::OUT) {
            let mut inbox = std::mem::take(&mut self.inbox);
            inbox.drain(..self.deliver(inbox.as_slices().0));
            if self.inbound != Inbound::Over && !inbox.is_empty() {
                self.inbox = inbox;
            }
        }
        if wanted.contains(PollFlags::IN) && ready != PollFlags::OUT {
            self.send(id, share, link);
        }
    }

    /// Sends what can be read without waiting, up to `share` bytes.
    pub fn send(&mut self, id: u32, share: usize, link: &mut Link) {
        let (limit, had_lane) = (share.min(self.credit), self.lane.is_some());
        let sent = match &self.lane {
            Some(lane) => link.send_piped(id, limit, lane),
            None => link.send_read(id, limit, |buffer| self.read_socket(buffer)),
        };
        match sent {
            Ok(length @ 1..) => self.credit = self.credit.saturating_sub(length),
            Err(error) if is_transient(&error) => {}
            Ok(0) | Err(_) if had_lane => self.lane = None,
            Ok(0) if self.lane.is_some() => {}
            Ok(0) | Err(_) => {
                self.is_sending = false;
                link.send(Kind::End, id, 0);
            }
        }
    }

    fn read_socket(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.allows_lane {
            return Ok(rustix::io::read(&self.socket, buffer)?);
        }
        let (length, lane) = lane::read(&self.socket, buffer)?;
        lane.iter().try_for_each(|lane| rustix::io::ioctl_fionbio(lane, true))?;
        self.lane = lane.map(Arc::new);
        Ok(length)
    }

    pub fn receive(&mut self, data: &[u8]) -> io::Result<()> {
        if self.taken + self.inbox.len() + data.len() > self.window {
            return Err(violation("it sent more than a stream had room for"));
        }
        if self.inbound == Inbound::Open {
            let delivered = if self.inbox.is_empty() { self.deliver(data) } else { 0 };
            if self.inbound == Inbound::Open {
                self.inbox.extend(&data[delivered..]);
            }
        }
        Ok(())
    }

    pub fn add_credit(&mut self, bytes: u32) -> io::Result<()> {
        self.credit = self.credit.saturating_add(bytes as usize);
        match self.credit <= self.window {
            true => Ok(()),
            false => Err(violation("it gave more credit than was spent")),
        }
    }

    pub fn end_from_there(&mut self) {
        if self.inbound == Inbound::Open {
            self.inbound = Inbound::Ending;
        }
    }

    /// Says whether there is still something to deliver.
    pub fn close_from_there(&mut self) -> bool {
        self.end_from_there();
        (self.is_sending, self.is_closed_there, self.lane) = (false, true, None);
        !self.inbox.is_empty()
    }

    /// What the socket holds can still be read, and then it ends.
    pub fn take_no_more(&self) {
        let _ = shutdown(&self.socket, Shutdown::Read);
    }

    /// The processes behind a service's streams are gone by the time that this is asked.
    pub fn may_be_left(&self) -> bool {
        !self.is_sending || matches!(self.target, Target::Service(_))
    }

    /// Tells both sides what has changed, and says whether the stream goes on.
    pub fn settle(&mut self, id: u32, link: &mut Link) -> bool {
        if self.inbound == Inbound::Open && self.taken >= self.window / 4 {
            link.send(Kind::Credit, id, std::mem::take(&mut self.taken) as u32);
        }
        if self.inbound == Inbound::Ending && self.inbox.is_empty() {
            let _ = shutdown(&self.socket, Shutdown::Write);
            self.inbound = Inbound::Over;
        }
        let is_over = !self.is_sending && self.inbound == Inbound::Over;
        if is_over && !self.is_closed_there {
            link.send(Kind::Close, id, 0);
        }
        !is_over
    }

    /// A peer that reads no more may have left its last words, so sending goes on.
    fn deliver(&mut self, data: &[u8]) -> usize {
        let length = rustix::io::write(&self.socket, data).unwrap_or_else(|error| {
            if !matches!(error, Errno::AGAIN | Errno::INTR) {
                self.inbound = Inbound::Over;
            }
            0
        });
        self.taken += length;
        length
    }
}
