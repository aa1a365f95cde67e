//! Writes the command's output. It has a thread, so that a slow reader delays no key or signal.

use std::io::{self, BufReader, IsTerminal, PipeReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use launchers::wire::{Reply, frame};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::clipboard::ClipboardGuard;
use crate::text::printable;

/// Cancels any control sequence that the command left unfinished, and undoes the modes that could
/// hide or garble what we write next: colours, line-drawing characters, held-back drawing.
pub const TAKE_SCREEN: &str = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?2026l\x1b[?7h";

/// What the output thread tells the main one.
#[derive(Serialize, Deserialize)]
pub enum Report {
    InputTaken,
    Suspended,
    Exited(u8),
    /// Whoever reads our output has stopped.
    Unwanted,
    /// With the system's number for the cause.
    Unwritable(i32),
    Disconnected,
}

pub struct Output {
    reports: PipeReader,
    screen: Arc<Screen>,
}

#[derive(Default)]
struct Screen {
    is_held: Mutex<bool>,
    released: Condvar,
}

/// While this lives, the command's output waits.
pub struct Hold(Arc<Screen>);

impl Output {
    pub fn start(stream: &UnixStream) -> io::Result<Self> {
        let (reports, reporter) = io::pipe()?;
        let screen = Arc::<Screen>::default();
        let (stream, shared) = (stream.try_clone()?, screen.clone());
        std::thread::Builder::new().spawn(move || {
            let last = relay(stream, &shared, &reporter);
            frame::write(&reporter, &last)
        })?;
        Ok(Self { reports, screen })
    }

    pub fn next_report(&self) -> Report {
        frame::read(&self.reports).unwrap_or(Report::Disconnected)
    }

    pub fn hold(&self) -> Hold {
        *self.screen.lock() = true;
        Hold(self.screen.clone())
    }

    /// Shows a line of ours between two pieces of the command's output.
    pub fn interject(&self, text: &str) {
        let _turn = self.screen.lock();
        let line = match io::stderr().is_terminal() {
            true => format!("{TAKE_SCREEN}\r\n{}\r\n", printable(text)),
            false => format!("{}\n", printable(text)),
        };
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}

impl Screen {
    fn lock(&self) -> MutexGuard<'_, bool> {
        self.is_held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        *self.0.lock() = false;
        self.0.released.notify_all();
    }
}

/// Returns the report that ends the session.
fn relay(stream: UnixStream, screen: &Screen, reporter: &io::PipeWriter) -> Report {
    let mut stream = BufReader::new(stream);
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let [stdout, stderr] = [stdout.as_fd(), stderr.as_fd()].map(|file| (file, file.is_terminal()));
    // One for both, because a sequence could be split between them.
    let mut guard = ClipboardGuard::default();
    loop {
        let ((file, is_terminal), data) = match frame::read(&mut stream) {
            Ok(Reply::Stdout(data)) => (stdout, data),
            Ok(Reply::Stderr(data)) => (stderr, data),
            Ok(Reply::Exited(status)) => return Report::Exited(status),
            Ok(reply) => {
                let report = match reply {
                    Reply::InputTaken => Report::InputTaken,
                    Reply::Suspended => Report::Suspended,
                    _ => return Report::Disconnected,
                };
                let _ = frame::write(reporter, &report);
                continue;
            }
            Err(_) => return Report::Disconnected,
        };
        let turn = screen.released.wait_while(screen.lock(), |is_held| *is_held);
        let written = if is_terminal {
            write_all(file, &guard.filter(&data))
        } else {
            // A pipe may block for long, and our prompts do not go there.
            drop(turn);
            write_all(file, &data)
        };
        match written {
            Ok(()) => {}
            Err(error) if is_terminal || error == Errno::PIPE => return Report::Unwanted,
            Err(error) => return Report::Unwritable(error.raw_os_error()),
        }
    }
}

/// Unbuffered, and patient with a file that another program made non-blocking.
fn write_all(file: BorrowedFd, mut data: &[u8]) -> Result<(), Errno> {
    while !data.is_empty() {
        match rustix::io::write(file, data) {
            Ok(length) => data = &data[length..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
