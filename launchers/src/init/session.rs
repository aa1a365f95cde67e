//! A running command, joined to whoever is viewing it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal};

use super::children::{Change, Children};
use super::groups;
use super::spawn::{self, Handles, Output};
use super::viewer::{Label, Viewer};
use crate::channel::lane;
use crate::lock;
use crate::log::Log;
use crate::wire::{self, CHUNK_BYTES, INPUT_WINDOW, Input, Reply, Run, WindowSize, frame};

/// As much as a pipe can hold, so all that a command can have written before it ended.
const MAX_PENDING_BYTES: usize = 1 << 20;
/// A command that has written so much at once is likely to write much more.
const BULK_BYTES: usize = CHUNK_BYTES / 2;

pub struct Session {
    pid: Pid,
    children: &'static Children,
    terminal: Option<File>,
    stdin: Mutex<Stdin>,
    viewer: Viewer,
    /// It goes on when its viewer leaves.
    lasts: bool,
    /// Its output is on pipes, and no log has to see it.
    may_take_lane: bool,
    interrupted: AtomicBool,
}

enum Stdin {
    Unused(File),
    /// A thread writes it, because the command may be slow to read.
    Fed(SyncSender<Vec<u8>>),
    Closed,
}

/// One of the command's outputs, and how to label what it gives.
type Source = (File, Label);

impl Session {
    pub fn new(handles: Handles, children: &'static Children, run: &Run, has_lanes: bool) -> Self {
        Self {
            pid: handles.pid,
            children,
            lasts: run.main && (run.detached || handles.terminal.is_some()),
            may_take_lane: has_lanes && !run.main && handles.terminal.is_none(),
            terminal: handles.terminal,
            stdin: Mutex::new(handles.stdin.map_or(Stdin::Closed, Stdin::Unused)),
            viewer: Viewer::new(run.main.then(Log::open)),
            interrupted: AtomicBool::new(false),
        }
    }

    /// Tells the host that the command has started, and unless `detached` makes it the viewer.
    pub fn begin(self: &Arc<Self>, stream: UnixStream, detached: bool) {
        if detached {
            let _ = frame::write(&stream, &self.greeting());
            return;
        }
        let (session, stream) = (self.clone(), Arc::new(stream));
        self.viewer.replace(stream.clone(), &self.greeting());
        if thread::Builder::new().spawn(move || session.relay_input(&stream)).is_err() {
            self.children.signal_group(self.pid, Signal::KILL);
        }
    }

    /// Makes `stream` the viewer, until it leaves.
    pub fn attach(self: &Arc<Self>, stream: UnixStream, size: WindowSize) -> io::Result<()> {
        if !self.lasts {
            let reason = "the harness is running in another command's pipeline".into();
            return frame::write(&stream, &Reply::Refused { status: 1, reason });
        }
        let stream = Arc::new(stream);
        self.viewer.replace(stream.clone(), &self.greeting());
        self.children.signal_group(self.pid, Signal::CONT);
        if let Some(terminal) = &self.terminal {
            spawn::resize(terminal, size)?;
            // Has a full-screen program draw itself again, even if the size is the same.
            self.signal_foreground(Signal::WINCH);
        }
        self.relay_input(&stream);
        Ok(())
    }

    /// Passes output on until the command ends, and gives its status.
    pub fn relay_output(&self, output: Output) -> u8 {
        let mut sources: Vec<Source> = Vec::new();
        sources.extend(output.stdout.map(|file| (file, Reply::Stdout as _)));
        sources.extend(output.stderr.map(|file| (file, Reply::Stderr as _)));
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let mut waits = vec![PollFd::new(&output.changes, PollFlags::IN)];
            waits.extend(sources.iter().map(|(file, _)| PollFd::new(file, PollFlags::IN)));
            let _ = poll(&mut waits, None);
            let ready: Vec<_> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();
            let (changed, mut ready) = (ready[0], ready[1..].iter());

            // What the command wrote before it changed goes out before the news of that.
            sources.retain(|source| match (changed, ready.next()) {
                (true, _) => self.relay_pending(source, &mut buffer),
                (false, Some(true)) => self.relay(source, &mut buffer).is_some(),
                (false, _) => true,
            });
            match changed.then(|| Change::read(&output.changes)) {
                None => {}
                Some(Ok(Change::Suspended)) => self.viewer.send(&Reply::Suspended),
                Some(Ok(Change::Exited(status))) => {
                    self.release(sources);
                    return status;
                }
                Some(Err(_)) => return 1,
            }
        }
    }

    pub fn finish(&self, status: u8) {
        self.viewer.dismiss(&Reply::Exited(status));
        *lock(&self.stdin) = Stdin::Closed;
    }

    fn greeting(&self) -> Reply {
        Reply::Started { terminal: self.terminal.is_some() }
    }

    /// Relays all that can be read without waiting. False at the end.
    fn relay_pending(&self, source: &Source, buffer: &mut [u8]) -> bool {
        let now = Timespec::default();
        let is_ready = || poll(&mut [PollFd::new(&source.0, PollFlags::IN)], Some(&now)) == Ok(1);
        let mut relayed = 0;
        while relayed < MAX_PENDING_BYTES && is_ready() {
            let Some(length) = self.relay(source, buffer) else { return false };
            relayed += length;
        }
        true
    }

    /// Relays some of what a source that is ready has, and says how much. `None` at the end.
    fn relay(&self, (file, label): &Source, buffer: &mut [u8]) -> Option<usize> {
        if let Some(length) = self.viewer.show_by_lane(*label, file) {
            return Some(length);
        }
        // A terminal's end of input is an error.
        let Ok(length @ 1..) = (&*file).read(buffer) else { return None };
        self.viewer.show(*label, &buffer[..length]);
        if self.may_take_lane && length >= BULK_BYTES {
            lane::widen(file);
            self.viewer.take_lane();
        }
        Some(length)
    }

    /// Deals with the processes that an ended command left holding its outputs.
    fn release(&self, sources: Vec<Source>) {
        if self.interrupted.load(Ordering::Relaxed) {
            // A script's background jobs ignore Ctrl-C. On a terminal, the kernel sends this.
            let _ = groups::signal(self.pid, Signal::HUP);
        }
        // A server that was started in the background would die of writing to a closed pipe.
        for (mut file, _) in sources {
            let _ = thread::Builder::new().spawn(move || io::copy(&mut file, &mut io::sink()));
        }
    }

    fn relay_input(self: &Arc<Self>, stream: &UnixStream) {
        while let Ok(input) = frame::read(stream) {
            match input {
                Input::Data(data) => self.feed(data),
                Input::End if self.terminal.is_none() => *lock(&self.stdin) = Stdin::Closed,
                Input::End => {}
                Input::Resize(size) => drop(self.terminal.as_ref().map(|t| spawn::resize(t, size))),
                Input::Signal(signal) => self.forward(signal),
                Input::Resume => self.children.signal_group(self.pid, Signal::CONT),
            }
        }
        if !self.lasts {
            // The leader's death hangs up its terminal. A command on pipes has nobody left to serve.
            self.children.signal_group(self.pid, Signal::KILL);
        }
    }

    fn feed(self: &Arc<Self>, data: Vec<u8>) {
        let mut stdin = lock(&self.stdin);
        *stdin = match std::mem::replace(&mut *stdin, Stdin::Closed) {
            Stdin::Unused(file) => self.start_feeding(file),
            other => other,
        };
        if let Stdin::Fed(queue) = &*stdin {
            // The host keeps within the window, so there is room.
            let _ = queue.try_send(data);
        }
    }

    fn start_feeding(self: &Arc<Self>, mut file: File) -> Stdin {
        // Twice the window, because a new viewer starts with a full one.
        let (queue, chunks) = mpsc::sync_channel::<Vec<u8>>(2 * INPUT_WINDOW);
        let session = self.clone();
        let feeder = thread::Builder::new().spawn(move || {
            while chunks.recv().is_ok_and(|chunk| file.write_all(&chunk).is_ok()) {
                session.viewer.send(&Reply::InputTaken);
            }
        });
        feeder.map_or(Stdin::Closed, |_| Stdin::Fed(queue))
    }

    fn forward(&self, signal: wire::Signal) {
        let signal = match signal {
            wire::Signal::Interrupt => Signal::INT,
            wire::Signal::Quit => Signal::QUIT,
            wire::Signal::Terminate => Signal::TERM,
            wire::Signal::Suspend => return self.signal_foreground(Signal::STOP),
        };
        self.interrupted.store(true, Ordering::Relaxed);
        self.signal_foreground(signal);
    }

    fn signal_foreground(&self, signal: Signal) {
        match self.terminal.as_ref().map(rustix::termios::tcgetpgrp) {
            Some(Ok(group)) => drop(groups::signal(group, signal)),
            _ => self.children.signal_group(self.pid, signal),
        }
    }
}
