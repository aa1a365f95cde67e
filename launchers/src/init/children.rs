//! Starts, signals and reaps processes. As PID 1, init inherits every orphan in the sandbox.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus};

use super::groups;
use crate::lock;

/// How long processes get between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Children {
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    /// Where to report on each command that has not been reaped.
    watched: HashMap<Pid, PipeWriter>,
    any_alive: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Suspended,
    Exited(u8),
}

impl Change {
    pub fn of(status: WaitStatus) -> Self {
        let by_signal = || status.terminating_signal().map(|signal| 128 + signal);
        status.exit_status().or_else(by_signal).map_or(Self::Suspended, |n| Self::Exited(n as u8))
    }

    pub fn read(mut changes: &PipeReader) -> io::Result<Self> {
        let mut bytes = [0; 2];
        changes.read_exact(&mut bytes)?;
        Ok(if bytes[0] == 0 { Self::Suspended } else { Self::Exited(bytes[1]) })
    }

    fn bytes(self) -> [u8; 2] {
        match self {
            Self::Suspended => [0, 0],
            Self::Exited(status) => [1, status],
        }
    }
}

impl Children {
    /// Starts a command. Its [`Change`]s arrive on the pipe.
    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, PipeReader)> {
        let (changes, reports) = io::pipe()?;
        // Locked first, so that the reaper cannot collect the child before it is in the table.
        let mut table = lock(&self.table);
        keep_reserve_from(command);
        let child = command.spawn()?;
        table.watched.insert(Pid::from_child(&child), reports);
        table.any_alive = true;
        self.changed.notify_all();
        Ok((child, changes))
    }

    /// Signals the group that `leader` leads, unless its id may have gone to another process.
    pub fn signal_group(&self, leader: Pid, signal: Signal) {
        let table = lock(&self.table);
        if table.watched.contains_key(&leader) {
            // A child that has yet to make its group is signalled alone.
            let _ =
                groups::signal(leader, signal).or_else(|_| process::kill_process(leader, signal));
        }
    }

    pub fn reap_forever(&self) -> ! {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        loop {
            let idle = self.changed.wait_while(lock(&self.table), |table| !table.any_alive);
            drop(idle);
            let _ = process::waitid(WaitId::All, peek);
            self.collect(&mut lock(&self.table));
        }
    }

    fn collect(&self, table: &mut Table) {
        loop {
            match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, status))) => table.report(pid, Change::of(status)),
                Err(Errno::CHILD) => {
                    table.any_alive = false;
                    return self.changed.notify_all();
                }
                Ok(None) | Err(_) => return,
            }
        }
    }

    /// Returns once init is the only process left.
    pub fn end_all(&self) {
        let mut table = lock(&self.table);
        // Interactive shells ignore TERM, and a suspended process acts on nothing.
        for signals in [&[Signal::TERM, Signal::HUP, Signal::CONT][..], &[Signal::KILL]] {
            if table.any_alive {
                signals.iter().copied().for_each(groups::signal_all);
                table = self.wait_for_none(table);
            }
        }
    }

    fn wait_for_none<'a>(&self, table: MutexGuard<'a, Table>) -> MutexGuard<'a, Table> {
        let waited = self.changed.wait_timeout_while(table, GRACE, |table| table.any_alive);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl Table {
    fn report(&mut self, pid: Pid, change: Change) {
        let Some(mut reports) = self.watched.get(&pid) else { return };
        // Only when the pipe is empty, so that a process which suspends itself without end cannot
        // fill it and stall the reaper.
        if change != Change::Suspended || rustix::io::ioctl_fionread(reports) == Ok(0) {
            let _ = reports.write_all(&change.bytes());
        }
        if change != Change::Suspended {
            self.watched.remove(&pid);
        }
    }
}

/// Gives a command a lower limit on tasks than ours, so that we can still answer after a runaway fork.
fn keep_reserve_from(command: &mut Command) {
    const RESERVE: u64 = 64;
    if let Some(ours) = process::getrlimit(process::Resource::Nproc).current {
        let theirs = Some(ours - RESERVE.min(ours / 2));
        let limit = process::Rlimit { current: theirs, maximum: theirs };
        crate::sys::process::start_with_task_limit(command, limit);
    }
}
