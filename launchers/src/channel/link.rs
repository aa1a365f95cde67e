//! Frames in order and exactly once, over a transport that may be replaced.

use std::collections::VecDeque;
use std::io::{self, IoSlice, PipeReader, PipeWriter};
use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};

use super::{Transport, Wait, lane};

const HEADER_BYTES: usize = 9;
const MAX_DATA_BYTES: usize = 256 << 10;
const MIN_SHARE_BYTES: usize = 512;
/// No data is taken while this much is unacknowledged. The last shares can add less than 2 MiB,
/// which stays below the 4 MiB at which OpenShell cuts a stream that is not being read.
const WINDOW_BYTES: usize = 1 << 20;
/// Only an end that asks for answers and acknowledges none can get past this.
const MAX_RETAINED_BYTES: usize = 4 << 20;
const ACK_AFTER_BYTES: usize = WINDOW_BYTES / 4;
/// What keeping a frame costs beyond its bytes.
const FRAME_OVERHEAD_BYTES: usize = 64;
/// How many frames go in one write.
const BATCH: usize = 64;
/// A virtio port gives no more in one read, so after so much there may well be more.
const PORT_READ_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The value is how many frames have arrived. An acknowledgement itself is not counted.
    Ack,
    /// The value is the target.
    Open,
    /// The value is the length of what follows.
    Data,
    /// The value is how many more bytes the stream may send.
    Credit,
    /// The sender will write no more, and still reads.
    End,
    Close,
    Shut,
    Goodbye,
}

const KINDS: [Kind; 8] = {
    use Kind::*;
    [Ack, Open, Data, Credit, End, Close, Shut, Goodbye]
};

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub kind: Kind,
    pub stream: u32,
    pub value: u32,
}

impl Frame {
    pub fn header(self) -> [u8; HEADER_BYTES] {
        let ([a, b, c, d], [e, f, g, h]) = (self.stream.to_le_bytes(), self.value.to_le_bytes());
        [self.kind as u8, a, b, c, d, e, f, g, h]
    }

    fn parse([kind, a, b, c, d, e, f, g, h]: [u8; HEADER_BYTES]) -> io::Result<Self> {
        let kind = *KINDS.get(usize::from(kind)).ok_or_else(|| violation("it sent no frame"))?;
        let (stream, value) = (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h]));
        Ok(Self { kind, stream, value })
    }
}

/// A frame that has not been acknowledged.
struct Retained {
    bytes: Vec<u8>,
    /// How much more of it is in the stage.
    staged: usize,
}

impl Retained {
    fn len(&self) -> usize {
        self.bytes.len() + self.staged
    }
}

#[derive(Default)]
pub struct Link {
    transport: Option<Transport>,
    /// The frames that have not been acknowledged, and what they cost.
    retained: VecDeque<Retained>,
    retained_bytes: usize,
    acknowledged: u32,
    /// How many of the retained frames this transport has taken, and how much of the next.
    written: (usize, usize),
    /// Holds the data of frames that will never be sent again, until the transport takes it.
    stage: Option<(PipeReader, PipeWriter)>,
    scratch: Vec<u8>,
    /// What is left to write of an acknowledgement.
    ack: Vec<u8>,
    input: Vec<u8>,
    consumed: usize,
    received: u32,
    unacknowledged_bytes: usize,
}

impl Link {
    pub fn is_up(&self) -> bool {
        self.transport.is_some()
    }

    pub fn has_room(&self) -> bool {
        self.retained_bytes < WINDOW_BYTES
    }

    pub fn has_delivered_goodbye(&self) -> bool {
        !self.retained.iter().any(|frame| frame.bytes.first() == Some(&(Kind::Goodbye as u8)))
    }

    /// How much each of so many streams may send now.
    pub fn share(&self, streams: usize) -> usize {
        let room = WINDOW_BYTES.saturating_sub(self.retained_bytes);
        (room / streams.max(1)).clamp(MIN_SHARE_BYTES, MAX_DATA_BYTES)
    }

    pub fn suspend(&mut self) -> u32 {
        self.transport = None;
        self.input.clear();
        self.consumed = 0;
        self.received
    }

    pub fn resume(&mut self, transport: Transport, received_there: u32) -> io::Result<()> {
        ioctl_fionbio(&transport.input, true)?;
        ioctl_fionbio(&transport.output, true)?;
        if transport.is_last {
            let (_, stage) = self.stage.insert(io::pipe()?);
            lane::widen(&*stage);
            ioctl_fionbio(stage, true)?;
        }
        self.suspend();
        self.written = (self.retained.len(), 0);
        self.forget_up_to(received_there)?;
        (self.written, self.ack, self.transport) = ((0, 0), Vec::new(), Some(transport));
        Ok(())
    }

    pub fn send(&mut self, kind: Kind, stream: u32, value: u32) {
        self.retain(Frame { kind, stream, value }.header().into(), 0);
    }

    /// Sends what `read` puts in a buffer of `limit` bytes, and says how much that was.
    pub fn send_read(
        &mut self,
        id: u32,
        limit: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        // It is kept, as the allocator would map and unmap one of this size for each frame.
        if self.scratch.is_empty() {
            self.scratch = vec![0; MAX_DATA_BYTES];
        }
        let length = read(&mut self.scratch[..limit])?;
        if length > 0 {
            self.retain([&data_header(id, length), &self.scratch[..length]].concat(), 0);
        }
        Ok(length)
    }

    /// Sends up to `limit` bytes of what `pipe` has, with no copy where that can be done.
    pub fn send_piped(&mut self, id: u32, limit: usize, pipe: &OwnedFd) -> io::Result<usize> {
        match self.stage.as_ref().map(|(_, stage)| lane::splice(pipe, stage, limit)) {
            Some(Ok(length @ 1..)) => {
                self.retain(data_header(id, length).into(), length);
                Ok(length)
            }
            // The stage may be full.
            _ => self.send_read(id, limit, |buffer| Ok(rustix::io::read(pipe, buffer)?)),
        }
    }

    /// The input comes first.
    pub fn waits(&self) -> Vec<Wait> {
        let Some(Transport { input, output, .. }) = &self.transport else { return Vec::new() };
        let has_output = self.written.0 < self.retained.len() || !self.ack.is_empty();
        let output = has_output.then(|| (output.clone(), PollFlags::OUT));
        [(input.clone(), PollFlags::IN)].into_iter().chain(output).collect()
    }

    pub fn read(&mut self) {
        let Some(transport) = &self.transport else { return };
        self.input.drain(..std::mem::take(&mut self.consumed));
        self.input.reserve(MAX_DATA_BYTES);
        loop {
            match rustix::io::read(&transport.input, spare_capacity(&mut self.input)) {
                Ok(PORT_READ_BYTES) if self.input.len() < self.input.capacity() => {}
                Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => return,
                Ok(0) | Err(_) => return self.transport = None,
            }
        }
    }

    /// The next frame that has arrived whole, and the place of its [`data`](Self::data).
    pub fn next_frame(&mut self) -> io::Result<Option<(Frame, Range<usize>)>> {
        loop {
            if self.retained_bytes > MAX_RETAINED_BYTES {
                return Err(violation("it acknowledges nothing"));
            }
            let Some(header) = self.input[self.consumed..].first_chunk() else { return Ok(None) };
            let frame = Frame::parse(*header)?;
            let length = if frame.kind == Kind::Data { frame.value as usize } else { 0 };
            if length > MAX_DATA_BYTES {
                return Err(violation("it sent too long a frame"));
            }
            let start = self.consumed + HEADER_BYTES;
            if start + length > self.input.len() {
                return Ok(None);
            }
            self.consumed = start + length;
            if frame.kind == Kind::Ack {
                self.forget_up_to(frame.value)?;
                continue;
            }
            self.received = self.received.wrapping_add(1);
            let cost = match frame.kind {
                Kind::Goodbye => ACK_AFTER_BYTES,
                _ => HEADER_BYTES + length + FRAME_OVERHEAD_BYTES,
            };
            self.unacknowledged_bytes = self.unacknowledged_bytes.saturating_add(cost);
            return Ok(Some((frame, start..start + length)));
        }
    }

    pub fn data(&self, place: Range<usize>) -> &[u8] {
        &self.input[place]
    }

    /// Writes as much as the transport takes. If that fails, reading it soon will too, but only after
    /// giving what it still holds.
    pub fn write(&mut self) {
        while self.write_once().is_ok_and(|length| length > 0) {}
    }

    fn write_once(&mut self) -> io::Result<usize> {
        let Some(Transport { output, .. }) = &self.transport else { return Ok(0) };
        let (frames, offset) = self.written;
        let mut owes_ack = self.unacknowledged_bytes >= ACK_AFTER_BYTES;
        if owes_ack && offset == 0 && self.ack.is_empty() {
            self.ack = Frame { kind: Kind::Ack, stream: 0, value: self.received }.header().into();
            (self.unacknowledged_bytes, owes_ack) = (0, false);
        }

        let length = match (self.retained.get(frames), &self.stage) {
            (Some(frame), Some((stage, _))) if offset >= frame.bytes.len() => {
                let length = lane::splice(stage, output, frame.len() - offset)?;
                // A virtio port that is out of memory says so, having dropped the bytes.
                self.transport.take_if(|_| length == 0);
                length
            }
            // An acknowledgement can go out only between two frames.
            _ => write_parts(output, &self.next_bytes(if owes_ack { 1 } else { BATCH }))?,
        };
        let of_ack = length.min(self.ack.len());
        self.ack.drain(..of_ack);
        self.written.1 += length - of_ack;
        while let Some(frame) = self.retained.get(self.written.0)
            && frame.len() <= self.written.1
        {
            self.written = (self.written.0 + 1, self.written.1 - frame.len());
        }
        Ok(length)
    }

    /// What is to be written of so many frames, up to the first bytes that are in the stage.
    fn next_bytes(&self, frames: usize) -> Vec<&[u8]> {
        let (first, mut offset) = self.written;
        let mut parts = Vec::from_iter((!self.ack.is_empty()).then_some(&self.ack[..]));
        for frame in self.retained.range(first..).take(frames) {
            parts.push(&frame.bytes[std::mem::take(&mut offset)..]);
            if frame.staged > 0 {
                break;
            }
        }
        parts
    }

    fn retain(&mut self, bytes: Vec<u8>, staged: usize) {
        let frame = Retained { bytes, staged };
        self.retained_bytes += frame.len() + FRAME_OVERHEAD_BYTES;
        self.retained.push_back(frame);
    }

    fn forget_up_to(&mut self, count: u32) -> io::Result<()> {
        let newly = count.wrapping_sub(self.acknowledged) as usize;
        let unsent = || violation("it acknowledged what was not sent");
        self.written.0 = self.written.0.checked_sub(newly).ok_or_else(unsent)?;
        for frame in self.retained.drain(..newly) {
            self.retained_bytes -= frame.len() + FRAME_OVERHEAD_BYTES;
        }
        self.acknowledged = count;
        Ok(())
    }
}

fn data_header(stream: u32, length: usize) -> [u8; HEADER_BYTES] {
    Frame { kind: Kind::Data, stream, value: length as u32 }.header()
}

/// A virtio port would call on the host for each part, so small ones are joined.
fn write_parts(output: &OwnedFd, parts: &[&[u8]]) -> Result<usize, Errno> {
    match parts.iter().map(|part| part.len()).sum() {
        0 => Ok(0),
        1..=PORT_READ_BYTES => rustix::io::write(output, &parts.concat()),
        _ => rustix::io::writev(output, &Vec::from_iter(parts.iter().map(|it| IoSlice::new(it)))),
    }
}

pub fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the channel's other end is faulty: {what}"))
}
