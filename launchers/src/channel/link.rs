//! Frames in order and exactly once, over a transport that may be replaced.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};

use super::Wait;

const HEADER_BYTES: usize = 9;
const MAX_DATA_BYTES: usize = 128 << 10;
const MIN_SHARE_BYTES: usize = 512;
/// No data is taken while this much is unacknowledged. The last shares can add less than 2 MiB,
/// which stays below the 4 MiB at which OpenShell cuts a stream that is not being read.
const WINDOW_BYTES: usize = 1 << 20;
/// Only an end that asks for answers and acknowledges none can get past this.
const MAX_RETAINED_BYTES: usize = 4 << 20;
const ACK_AFTER_BYTES: usize = WINDOW_BYTES / 8;
/// What keeping a frame costs beyond its bytes.
const FRAME_OVERHEAD_BYTES: usize = 64;
const FRAMES_PER_WRITE: usize = 64;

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

/// A reliable byte stream.
pub struct Transport {
    input: Arc<OwnedFd>,
    output: Arc<OwnedFd>,
}

impl Transport {
    pub fn duplex(file: impl Into<OwnedFd>) -> Self {
        let file = Arc::new(file.into());
        Self { input: file.clone(), output: file }
    }

    pub fn pair(input: impl Into<OwnedFd>, output: impl Into<OwnedFd>) -> Self {
        Self { input: Arc::new(input.into()), output: Arc::new(output.into()) }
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

#[derive(Default)]
pub struct Link {
    transport: Option<Transport>,
    /// The frames that have not been acknowledged, and what they cost.
    retained: VecDeque<Vec<u8>>,
    retained_bytes: usize,
    acknowledged: u32,
    /// How many of the retained frames this transport has taken, and how much of the next.
    written: (usize, usize),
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
        !self.retained.iter().any(|frame| frame.first() == Some(&(Kind::Goodbye as u8)))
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
        self.suspend();
        self.written = (self.retained.len(), 0);
        self.forget_up_to(received_there)?;
        (self.written, self.ack, self.transport) = ((0, 0), Vec::new(), Some(transport));
        Ok(())
    }

    pub fn send(&mut self, kind: Kind, stream: u32, value: u32) {
        self.retain(Frame { kind, stream, value }.header().into());
    }

    /// Sends up to `limit` bytes of what `socket` has, and says how many.
    pub fn send_from(&mut self, socket: &OwnedFd, id: u32, limit: usize) -> Result<usize, Errno> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + limit);
        bytes.resize(HEADER_BYTES, 0);
        let length = rustix::io::read(socket, spare_capacity(&mut bytes))?;
        if length > 0 {
            let frame = Frame { kind: Kind::Data, stream: id, value: length as u32 };
            bytes[..HEADER_BYTES].copy_from_slice(&frame.header());
            bytes.shrink_to_fit();
            self.retain(bytes);
        }
        Ok(length)
    }

    /// The input comes first.
    pub fn waits(&self) -> Vec<Wait> {
        let Some(Transport { input, output }) = &self.transport else { return Vec::new() };
        let has_output = self.written.0 < self.retained.len() || !self.ack.is_empty();
        let output = has_output.then(|| (output.clone(), PollFlags::OUT));
        [(input.clone(), PollFlags::IN)].into_iter().chain(output).collect()
    }

    pub fn read(&mut self) {
        let Some(transport) = &self.transport else { return };
        self.input.drain(..std::mem::take(&mut self.consumed));
        self.input.reserve(MAX_DATA_BYTES);
        match rustix::io::read(&transport.input, spare_capacity(&mut self.input)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.transport = None,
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

    fn write_once(&mut self) -> Result<usize, Errno> {
        let Some(Transport { output, .. }) = &self.transport else { return Ok(0) };
        let (frames, offset) = self.written;
        let owes_ack = self.unacknowledged_bytes >= ACK_AFTER_BYTES;
        if owes_ack && offset == 0 && self.ack.is_empty() {
            self.ack = Frame { kind: Kind::Ack, stream: 0, value: self.received }.header().into();
            self.unacknowledged_bytes = 0;
        }
        if !self.ack.is_empty() {
            let length = rustix::io::write(output, &self.ack)?;
            self.ack.drain(..length);
            return Ok(length);
        }

        // An acknowledgement can go out only between two frames.
        let batch = self.retained.range(frames..).take(if owes_ack { 1 } else { FRAMES_PER_WRITE });
        let mut slices: Vec<_> = batch.map(|frame| IoSlice::new(frame)).collect();
        let Some(first) = slices.first_mut() else { return Ok(0) };
        first.advance(offset);
        let length = rustix::io::writev(output, &slices)?;
        self.written.1 += length;
        while let Some(frame) = self.retained.get(self.written.0)
            && frame.len() <= self.written.1
        {
            self.written = (self.written.0 + 1, self.written.1 - frame.len());
        }
        Ok(length)
    }

    fn retain(&mut self, frame: Vec<u8>) {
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

pub fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the channel's other end is faulty: {what}"))
}
