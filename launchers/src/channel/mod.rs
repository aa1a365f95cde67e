//! The channel: many streams over one byte stream, for drivers that can pass no socket.
//!
//! Both ends run this code, and neither trusts the other. A stream joins a socket here to a socket
//! there, so the code at each end sees what it would see on one kernel. Streams outlive the transport:
//! what has not been acknowledged is sent again over the next one.

mod entrance;
pub mod greeting;
pub mod lane;
mod link;
mod stream;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use self::entrance::{Entrance, Take};
use self::link::{Frame, Kind, Link, violation};
use self::stream::Stream;
pub use self::transport::Transport;
use crate::lock;

/// How many streams one end may have opened. Further ones wait.
const MAX_STREAMS: usize = 1024;
/// So many of those are never given to connections, which therefore hold up no hook.
const KEPT_FOR_HOOKS: usize = 128;
/// Streams that the other end has closed may still be delivering here.
const MAX_STREAMS_HELD: usize = 3 * MAX_STREAMS;

/// What a stream leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The guest's init, for one request.
    Door,
    /// The sandbox's log on the host.
    Log,
    /// The gateway, by the position of the guest's listening socket. The first is the hooks'.
    Service(u16),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Host,
    Guest,
}

#[derive(Debug, PartialEq)]
pub enum Event {
    /// The transport has failed. Another may take its place.
    Lost,
    /// The other end takes no more streams. Nothing that it sent later has been delivered yet.
    Shut,
    /// One end has finished, and the other has all that it sent.
    Finished,
}

/// Gives the socket for a stream that the other end opens. It must not block.
pub type Accept<'a> = &'a dyn Fn(Target) -> io::Result<OwnedFd>;

pub struct Channel {
    state: Mutex<State>,
    stream_closed: Condvar,
    wakes: PipeReader,
    waker: PipeWriter,
}

struct State {
    link: Link,
    streams: BTreeMap<u32, Stream>,
    entrances: Vec<Entrance>,
    /// The host's ids are odd and the guest's even.
    next_id: u32,
    phase: Phase,
    /// Since when there has been no transport.
    lost: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    Draining,
    SaidGoodbye,
}

impl Channel {
    pub fn new(side: Side, transport: Transport) -> io::Result<Self> {
        let (wakes, waker) = io::pipe()?;
        ioctl_fionbio(&waker, true)?;
        let mut link = Link::default();
        link.resume(transport, 0)?;
        let next_id = u32::from(side == Side::Host);
        let state = State {
            link,
            streams: BTreeMap::new(),
            entrances: Vec::new(),
            next_id,
            phase: Phase::Open,
            lost: None,
        };
        Ok(Self { state: Mutex::new(state), stream_closed: Condvar::new(), wakes, waker })
    }

    /// Joins `socket` to a new socket at the other end.
    pub fn open(&self, target: Target, socket: impl Into<OwnedFd>) -> io::Result<()> {
        let stream = Stream::new(socket.into(), target)?;
        let is_full = |state: &mut State| !state.has_room_for(target);
        let waited = self.stream_closed.wait_while(lock(&self.state), is_full);
        waited.unwrap_or_else(std::sync::PoisonError::into_inner).open(target, stream);
        self.wake();
        Ok(())
    }

    /// Does the same with each connection to `listener`. The carrier itself takes them, which saves a
    /// hook the waking of a thread.
    pub fn admit(&self, target: Target, listener: OwnedFd, take: Take) -> io::Result<()> {
        let entrance = Entrance::new(target, listener, take)?;
        self.change(|state| state.entrances.push(entrance));
        Ok(())
    }

    /// Gives the other end [`Event::Shut`] before anything that is written from now on.
    pub fn shut(&self) {
        self.change(|state| state.link.send(Kind::Shut, 0, 0));
    }

    /// Leads to [`Event::Finished`], once what has been written to the door and the log has arrived.
    pub fn finish(&self) {
        self.change(|state| {
            if state.phase == Phase::Open {
                state.phase = Phase::Draining;
                state.streams.values().for_each(Stream::take_no_more);
            }
        });
    }

    /// Drops the transport, and gives the count that the other end needs to [`resume`](Self::resume).
    pub fn suspend(&self) -> u32 {
        self.change(|state| state.link.suspend())
    }

    pub fn resume(&self, transport: Transport, received_there: u32) -> io::Result<()> {
        self.change(|state| state.link.resume(transport, received_there))
    }

    /// Carries the streams until there is something to report. It fails if the other end breaks the
    /// rules, or if there has been no transport for longer than `patience`.
    pub fn carry(&self, accept: Accept, patience: Duration) -> io::Result<Event> {
        loop {
            let mut state = lock(&self.state);
            let was_crowded = state.is_crowded();
            let event = state.advance(accept)?;
            if was_crowded {
                self.stream_closed.notify_all();
            }
            if let Some(event) = event {
                return Ok(event);
            }
            let left = state.lost.map(|since| patience.saturating_sub(since.elapsed()));
            if left == Some(Duration::ZERO) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let mut waits = state.stream_waits();
            let rest = state.add_entrance_waits(&mut waits);
            waits.extend(state.link.waits().into_iter().map(|wait| (Source::Transport, wait)));
            drop(state);
            self.wait_and_move(&waits, left.into_iter().chain(rest).min())?;
        }
    }

    /// After the end: gives slow readers here what has already arrived for them.
    pub fn deliver_rest(&self) -> io::Result<()> {
        loop {
            let mut state = lock(&self.state);
            state.streams.retain(|_, stream| stream.close_from_there());
            let waits = state.stream_waits();
            drop(state);
            if waits.is_empty() {
                return Ok(());
            }
            self.wait_and_move(&waits, None)?;
        }
    }

    fn wait_and_move(&self, waits: &[(Source, Wait)], timeout: Option<Duration>) -> io::Result<()> {
        let mut polled: Vec<_> =
            waits.iter().map(|(_, (file, flags))| PollFd::new(file, *flags)).collect();
        polled.push(PollFd::new(&self.wakes, PollFlags::IN));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut polled, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if polled.last().is_some_and(|wake| !wake.revents().is_empty()) {
            let _ = (&self.wakes).read(&mut [0; 256])?;
        }

        let state = &mut *lock(&self.state);
        let ready = waits.iter().zip(polled.iter().map(PollFd::revents));
        let ready = ready.filter(|(_, events)| !events.is_empty());
        // Every stream with something to send gets the same part of the window.
        let senders = ready.clone().filter(|((source, _), _)| *source != Source::Transport);
        let share = state.link.share(senders.count());
        for (&(source, (_, wanted)), events) in ready {
            match source {
                Source::Stream(id) => {
                    if let Some(stream) = state.streams.get_mut(&id) {
                        stream.on_ready(id, wanted, events, share, &mut state.link);
                    }
                }
                Source::Entrance(index) => state.let_in(index, share),
                Source::Transport if wanted == PollFlags::IN => state.link.read(),
                Source::Transport => {}
            }
        }
        Ok(())
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.wake();
        result
    }

    /// A full pipe wakes the carrier just as well.
    fn wake(&self) {
        let _ = (&self.waker).write(&[0]);
    }
}

type Wait = (Arc<OwnedFd>, PollFlags);

/// What a [`Wait`] is for.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Stream(u32),
    Entrance(usize),
    Transport,
}

impl State {
    /// Does all that needs no waiting.
    fn advance(&mut self, accept: Accept) -> io::Result<Option<Event>> {
        let mut event = None;
        while let Some((frame, data)) = self.link.next_frame()? {
            event = self.on_frame(frame, data, accept)?;
            if event.is_some() {
                break;
            }
        }
        self.streams.retain(|&id, stream| stream.settle(id, &mut self.link));
        if self.phase == Phase::Draining && self.streams.values().all(Stream::may_be_left) {
            self.phase = Phase::SaidGoodbye;
            self.link.send(Kind::Goodbye, 0, 0);
        }
        self.link.write();

        if event.is_some() {
            Ok(event)
        } else if self.phase == Phase::SaidGoodbye && self.link.has_delivered_goodbye() {
            Ok(Some(Event::Finished))
        } else if self.link.is_up() {
            self.lost = None;
            Ok(None)
        } else {
            let is_news = self.lost.is_none();
            self.lost.get_or_insert_with(Instant::now);
            Ok(is_news.then_some(Event::Lost))
        }
    }

    fn on_frame(
        &mut self,
        Frame { kind, stream: id, value }: Frame,
        data: std::ops::Range<usize>,
        accept: Accept,
    ) -> io::Result<Option<Event>> {
        match (kind, self.streams.get_mut(&id)) {
            (Kind::Shut, _) => return Ok(Some(Event::Shut)),
            (Kind::Goodbye, _) => return Ok(Some(Event::Finished)),
            (Kind::Open, None) if id % 2 != self.next_id % 2 => {
                let has_room = self.streams.len() < MAX_STREAMS_HELD && self.phase == Phase::Open;
                let target = Target::from_number(value).filter(|_| has_room);
                match target.and_then(|target| Stream::new(accept(target).ok()?, target).ok()) {
                    Some(mut stream) => {
                        if target == Some(Target::Door) {
                            stream.allow_lane();
                        }
                        self.streams.insert(id, stream);
                    }
                    None => self.link.send(Kind::Close, id, 0),
                }
            }
            (Kind::Open, _) => return Err(violation("it opened a stream that is not its own")),
            (Kind::Data, Some(stream)) => stream.receive(self.link.data(data))?,
            (Kind::Credit, Some(stream)) => stream.add_credit(value)?,
            (Kind::End, Some(stream)) => stream.end_from_there(),
            (Kind::Close, Some(stream)) => drop(stream.close_from_there()),
            // The stream was closed here while the frame was on its way.
            (_, None) | (Kind::Ack, _) => {}
        }
        Ok(None)
    }

    fn open(&mut self, target: Target, stream: Stream) -> u32 {
        while self.streams.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(2);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(2);
        self.streams.insert(id, stream);
        self.link.send(Kind::Open, id, target.number());
        id
    }

    /// A hook has usually written its call by now, which then travels with the opening.
    fn let_in(&mut self, entrance: usize, share: usize) {
        let target = self.entrances[entrance].target;
        let socket = self.has_room_for(target).then(|| self.entrances[entrance].take()).flatten();
        let Some(Ok(stream)) = socket.map(|socket| Stream::new(socket, target)) else { return };
        let id = self.open(target, stream);
        if let Some(stream) = self.streams.get_mut(&id).filter(|_| self.link.has_room()) {
            stream.send(id, share, &mut self.link);
        }
    }

    fn stream_waits(&self) -> Vec<(Source, Wait)> {
        let may_send = self.link.has_room();
        let streams = self.streams.iter();
        streams
            .flat_map(|(&id, it)| it.waits(may_send).map(move |wait| (Source::Stream(id), wait)))
            .collect()
    }

    /// Gives the time after which there may be more.
    fn add_entrance_waits(&self, waits: &mut Vec<(Source, Wait)>) -> Option<Duration> {
        let mut rest = None;
        for (index, entrance) in self.entrances.iter().enumerate() {
            if entrance.is_resting() {
                rest = Some(entrance::REST);
            } else if self.has_room_for(entrance.target) {
                waits.push((Source::Entrance(index), entrance.wait()));
            }
        }
        rest
    }

    /// Short of this, no stream waits to be opened.
    fn is_crowded(&self) -> bool {
        self.streams.len() >= MAX_STREAMS - KEPT_FOR_HOOKS
    }

    fn has_room_for(&self, target: Target) -> bool {
        let is_connection = matches!(target, Target::Service(1..));
        let limit = MAX_STREAMS - if is_connection { KEPT_FOR_HOOKS } else { 0 };
        let ours = self.streams.keys().filter(|&id| id % 2 == self.next_id % 2);
        self.streams.len() < limit || ours.count() < limit
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

impl Target {
    fn number(self) -> u32 {
        match self {
            Self::Door => 0,
            Self::Log => 1,
            Self::Service(index) => u32::from(index) + 2,
        }
    }

    fn from_number(number: u32) -> Option<Self> {
        match number {
            0 => Some(Self::Door),
            1 => Some(Self::Log),
            _ => (number - 2).try_into().ok().map(Self::Service),
        }
    }
}
