//! One command in a sandbox, whose input and output are ours and not the user's.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use launchers::wire::{CHUNK_BYTES, INPUT_WINDOW, Input, Reply, Request, Run, frame};

use super::Folder;
use super::door::Door;

const WRITE_PATIENCE: Duration = Duration::from_secs(60);

/// When its stream closes, the guest ends the command's process group.
pub struct Piped {
    pub stream: Arc<UnixStream>,
    unsent: VecDeque<Input>,
    /// How many chunks the command has yet to take.
    in_flight: usize,
}

impl Piped {
    pub fn open(folder: &Folder, run: Run) -> io::Result<Self> {
        let door = Door::of_running(folder).map_err(io::Error::other)?;
        door.ask(&Request::Run(run)).map_err(io::Error::other)?;
        door.stream.set_write_timeout(Some(WRITE_PATIENCE))?;
        Ok(Self { stream: door.stream.into(), unsent: VecDeque::new(), in_flight: 0 })
    }

    /// It is sent while we wait for replies.
    pub fn feed(&mut self, input: &[u8]) {
        self.unsent.extend(input.chunks(CHUNK_BYTES).map(|chunk| Input::Data(chunk.into())));
    }

    pub fn end_input(&mut self) {
        self.unsent.push_back(Input::End);
    }

    /// Sends what the command has room for, and says whether that was all.
    pub fn send(&mut self) -> bool {
        while self.in_flight < INPUT_WINDOW
            && let Some(input) = self.unsent.pop_front()
        {
            self.in_flight += 1;
            // The command may have ended already, which the next reply says.
            let _ = frame::write(&*self.stream, &input);
        }
        self.unsent.is_empty()
    }

    /// `None` if none came in time.
    pub fn next_reply(&mut self, patience: Duration) -> io::Result<Option<Reply>> {
        self.send();
        if patience.is_zero() {
            return Ok(None);
        }
        self.stream.set_read_timeout(Some(patience))?;
        match frame::read(&*self.stream) {
            Ok(reply) => {
                let taken = usize::from(matches!(reply, Reply::InputTaken));
                self.in_flight = self.in_flight.saturating_sub(taken);
                Ok(Some(reply))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}
