//! Lets the project's copy be sent and fetched through a sandbox's door.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use launchers::layout::HOME;
use launchers::wire::{CHUNK_BYTES, Reply, Run};

use super::piped::Piped;
use super::run::new_run;
use super::{Folder, Record, door};
use crate::workspace::copy::{self, Copy, Inside, Process, Sent};

/// Git may think for long over a large history before it says anything.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_UNREAD_BYTES: usize = 256 << 20;
const MAX_COMPLAINT_BYTES: usize = 2048;

/// A running sandbox that works on a copy.
pub struct Holder<'a> {
    pub folder: &'a Folder,
    pub record: &'a Record,
}

impl Holder<'_> {
    pub fn copy(&self) -> miette::Result<Copy<'_>> {
        self.copy_through(self)
    }

    /// Reads the project while `start` starts the sandbox, and then sends the copy.
    pub fn send_after<T>(
        &self,
        start: impl FnOnce() -> miette::Result<T>,
    ) -> miette::Result<(T, Sent)> {
        let (outcome, runs) = mpsc::channel();
        thread::scope(|scope| {
            let sending = scope.spawn(|| -> miette::Result<_> {
                let runs = LazyCell::new(Box::new(move || runs.recv().is_ok()) as _);
                Ok(self.copy_through(&Starting { holder: self, runs })?.send()?)
            });
            let started = start().inspect(move |_| _ = outcome.send(()));
            let sent = sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((started?, sent?))
        })
    }

    fn copy_through<'a>(&'a self, inside: &'a dyn Inside) -> miette::Result<Copy<'a>> {
        Ok(Copy::open(copy::Request {
            home: &self.folder.home,
            project: &self.record.project,
            sandbox: self.record.name.as_str(),
            sandbox_folder: self.folder.path(),
            choices: &self.record.options.workspace,
            inside,
        })?)
    }
}

impl Inside for Holder<'_> {
    fn workdir(&self) -> PathBuf {
        self.record.workdir()
    }

    fn start(&self, command: Vec<OsString>) -> io::Result<Box<dyn Process>> {
        let piped = Piped::open(
            self.folder,
            Run { workdir: HOME.into(), ..new_run(self.record, command) },
        )?;
        Ok(Box::new(Command {
            piped,
            input: Vec::new(),
            output: VecDeque::new(),
            complaint: Vec::new(),
            status: None,
        }))
    }
}

/// A sandbox whose commands wait for its start to end.
struct Starting<'a> {
    holder: &'a Holder<'a>,
    runs: LazyCell<bool, Box<dyn FnOnce() -> bool>>,
}

impl Inside for Starting<'_> {
    fn workdir(&self) -> PathBuf {
        self.holder.workdir()
    }

    fn start(&self, command: Vec<OsString>) -> io::Result<Box<dyn Process>> {
        if *self.runs { self.holder.start(command) } else { Err(ErrorKind::NotConnected.into()) }
    }
}

struct Command {
    piped: Piped,
    /// Gathered, so that many small files share a frame.
    input: Vec<u8>,
    output: VecDeque<u8>,
    complaint: Vec<u8>,
    status: Option<u8>,
}

impl Command {
    fn take_reply(&mut self) -> io::Result<()> {
        match self.piped.next_reply(PATIENCE)?.ok_or(ErrorKind::TimedOut)? {
            Reply::Stdout(_) if self.output.len() > MAX_UNREAD_BYTES => {
                return Err(ErrorKind::InvalidData.into());
            }
            Reply::Stdout(bytes) => self.output.extend(bytes),
            Reply::Stderr(bytes) => {
                self.complaint.extend(bytes);
                self.complaint.truncate(MAX_COMPLAINT_BYTES);
            }
            Reply::Exited(status) => self.status = Some(status),
            _ => {}
        }
        Ok(())
    }

    fn check(&self) -> io::Result<()> {
        match self.status {
            Some(1..) => Err(io::Error::other(format!(
                "in the sandbox: {}",
                String::from_utf8_lossy(&self.complaint).trim()
            ))),
            _ => Ok(()),
        }
    }
}

impl Drop for Command {
    /// Waits for its end, since a sandbox does not stop while it has a command.
    fn drop(&mut self) {
        if self.status.is_none() {
            door::hang_up(&self.piped.stream);
        }
    }
}

impl Write for Command {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.input.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        let length = bytes.len().min(CHUNK_BYTES - self.input.len());
        self.input.write(&bytes[..length])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.piped.feed(&std::mem::take(&mut self.input));
        while self.status.is_none() && !self.piped.send() {
            self.take_reply()?;
        }
        self.check()
    }
}

impl Read for Command {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.piped.feed(&std::mem::take(&mut self.input));
        while self.output.is_empty() && self.status.is_none() {
            self.take_reply()?;
        }
        if self.output.is_empty() { self.check().map(|()| 0) } else { self.output.read(buffer) }
    }
}

impl Process for Command {
    fn close_input(&mut self) -> io::Result<()> {
        self.piped.feed(&std::mem::take(&mut self.input));
        self.piped.end_input();
        Ok(())
    }
}
