//! The host's end of a session, which may leave and be replaced.

use std::fs::File;
use std::io::{self, IoSlice, PipeWriter, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use crate::channel::lane;
use crate::lock;
use crate::log::Log;
use crate::wire::{CHUNK_BYTES, Reply, frame};

/// Says which of a command's outputs some bytes are from.
pub type Label = fn(Vec<u8>) -> Reply;

pub struct Viewer {
    stream: Mutex<Option<Arc<UnixStream>>>,
    /// Held for the length of a write, which keeps frames whole and in order.
    writing: Mutex<Writing>,
}

struct Writing {
    log: Option<Log>,
    /// Once there is one, everything goes there.
    lane: Option<PipeWriter>,
}

impl Viewer {
    pub fn new(log: Option<Log>) -> Self {
        Self { stream: Mutex::default(), writing: Mutex::new(Writing { log, lane: None }) }
    }

    /// Drops the present viewer, and shows the new one `greeting` and the latest output.
    pub fn replace(&self, stream: Arc<UnixStream>, greeting: &Reply) {
        // First, because a write to a viewer that has stopped reading holds the other lock.
        self.disconnect();
        let mut writing = lock(&self.writing);
        let _ = frame::write(&*stream, greeting);
        for chunk in writing.log.as_mut().map(Log::tail).unwrap_or_default().chunks(CHUNK_BYTES) {
            let _ = frame::write(&*stream, &Reply::Stdout(chunk.to_vec()));
        }
        if let Some(rival) = lock(&self.stream).replace(stream) {
            let _ = rival.shutdown(Shutdown::Both);
        }
    }

    /// Waits for a slow viewer, as a command waits for a slow terminal.
    pub fn send(&self, reply: &Reply) {
        self.write(&mut lock(&self.writing), |out| frame::write(out, reply));
    }

    /// The same for the command's output.
    pub fn show(&self, label: Label, data: &[u8]) {
        let mut writing = lock(&self.writing);
        writing.log.iter_mut().for_each(|log| log.append(data));
        self.write(&mut writing, |out| {
            let head = frame::encode_head(label, data.len())?;
            let written = out.write_vectored(&[IoSlice::new(&head), IoSlice::new(data)])?;
            out.write_all(head.get(written..).unwrap_or_default())?;
            out.write_all(&data[written.saturating_sub(head.len())..])
        });
    }

    /// Only for a session that has no log, and whose viewer is never replaced.
    pub fn take_lane(&self) {
        let mut writing = lock(&self.writing);
        if writing.lane.is_none() {
            let stream = lock(&self.stream).clone();
            writing.lane = stream.and_then(|stream| lane::open(&stream).ok());
        }
    }

    /// Shows all that `pipe` holds, and says how much. `None` if it has to be read in the usual way.
    pub fn show_by_lane(&self, label: Label, pipe: &File) -> Option<usize> {
        let writing = lock(&self.writing);
        let mut out = writing.lane.as_ref()?;
        let length = rustix::io::ioctl_fionread(pipe).ok().filter(|&length| length > 0)? as usize;
        out.write_all(&frame::encode_head(label, length).ok()?).ok()?;
        let mut left = length;
        while left > 0 {
            match lane::splice(pipe, out, left) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                moved => left -= moved.ok().filter(|&moved| moved > 0)?,
            }
        }
        Some(length)
    }

    /// Sends the last reply.
    pub fn dismiss(&self, last: &Reply) {
        let mut writing = lock(&self.writing);
        self.write(&mut writing, |out| frame::write(out, last));
        writing.lane = None;
        self.disconnect();
    }

    fn disconnect(&self) {
        if let Some(stream) = lock(&self.stream).take() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// The thread that reads from the viewer notices when it has gone.
    fn write(&self, writing: &mut Writing, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let stream = lock(&self.stream).clone();
        let _ = match (&mut writing.lane, stream) {
            (Some(lane), _) => write(lane),
            (None, Some(stream)) => write(&mut &*stream),
            (None, None) => Ok(()),
        };
    }
}
