//! One command in a sandbox, with its input and output.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use launchers::wire::{CHUNK_BYTES, INPUT_WINDOW, Input, Reply, Request, Run, frame};

use crate::han::site::{Progress, Running};
use crate::sandbox::Folder;
use crate::sandbox::door::Door;

const WRITE_PATIENCE: Duration = Duration::from_secs(5);

/// When its stream closes, the guest ends the command's process group.
pub struct Channel {
    pub stream: Arc<UnixStream>,
    unsent: VecDeque<Input>,
    /// How many chunks the command has yet to take.
    in_flight: usize,
}

impl Channel {
    pub fn open(folder: &Folder, run: Run) -> io::Result<Self> {
        let door = Door::of_running(folder).map_err(io::Error::other)?;
        door.ask(&Request::Run(run)).map_err(io::Error::other)?;
        door.stream.set_write_timeout(Some(WRITE_PATIENCE))?;
        Ok(Self { stream: door.stream.into(), unsent: VecDeque::new(), in_flight: 0 })
    }

    /// It is sent while we wait for output.
    pub fn feed(&mut self, input: &[u8]) {
        self.unsent.extend(input.chunks(CHUNK_BYTES).map(|chunk| Input::Data(chunk.into())));
    }

    pub fn end_input(&mut self) {
        self.unsent.push_back(Input::End);
    }
}

impl Running for Channel {
    fn next(&mut self, patience: Duration) -> io::Result<Option<Progress>> {
        let deadline = Instant::now() + patience;
        loop {
            while self.in_flight < INPUT_WINDOW
                && let Some(input) = self.unsent.pop_front()
            {
                self.in_flight += 1;
                // The command may have ended already, which the next reply says.
                let _ = frame::write(&*self.stream, &input);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(None);
            }
            self.stream.set_read_timeout(Some(left))?;
            return Ok(Some(match frame::read(&*self.stream) {
                Ok(Reply::Stdout(bytes)) => Progress::Stdout(bytes),
                Ok(Reply::Stderr(bytes)) => Progress::Stderr(bytes),
                Ok(Reply::Exited(status)) => Progress::Exited(status.into()),
                Ok(reply) => {
                    let taken = usize::from(matches!(reply, Reply::InputTaken));
                    self.in_flight = self.in_flight.saturating_sub(taken);
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }));
        }
    }
}
