//! The host's end of a session, which may leave and be replaced.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::log::Log;
use crate::wire::{CHUNK_BYTES, Reply, frame};

pub struct Viewer {
    stream: Mutex<Option<Arc<UnixStream>>>,
    /// Held for the length of a write, which keeps frames whole and in order.
    log: Mutex<Option<Log>>,
}

impl Viewer {
    pub fn new(log: Option<Log>) -> Self {
        Self { stream: Mutex::default(), log: Mutex::new(log) }
    }

    /// Drops the present viewer, and shows the new one `greeting` and the latest output.
    pub fn replace(&self, stream: Arc<UnixStream>, greeting: &Reply) {
        // First, because a write to a viewer that has stopped reading holds the other lock.
        self.disconnect();
        let mut log = lock(&self.log);
        let _ = frame::write(&*stream, greeting);
        for chunk in log.as_mut().map(Log::tail).unwrap_or_default().chunks(CHUNK_BYTES) {
            let _ = frame::write(&*stream, &Reply::Stdout(chunk.to_vec()));
        }
        if let Some(rival) = lock(&self.stream).replace(stream) {
            let _ = rival.shutdown(Shutdown::Both);
        }
    }

    /// Waits for a slow viewer, as a command waits for a slow terminal.
    pub fn send(&self, reply: &Reply) {
        let mut log = lock(&self.log);
        if let (Some(log), Reply::Stdout(data) | Reply::Stderr(data)) = (&mut *log, reply) {
            log.append(data);
        }
        let stream = lock(&self.stream).clone();
        // The thread that reads from the viewer notices when it has gone.
        let _ = stream.map(|stream| frame::write(&*stream, reply));
    }

    pub fn disconnect(&self) {
        if let Some(stream) = lock(&self.stream).take() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
