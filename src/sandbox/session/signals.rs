//! The signals that belong to the command and not to us.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::process::{Signal, getpid, kill_process};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let mut wanted = vec![SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, SIGCONT, SIGHUP];
        // Under `nohup`, or in a script's background job, the user wants these to do nothing.
        wanted.retain(|&signal| !launchers::sys::signals::is_ignored(signal));
        Ok(Self(SignalDelivery::with_pipe(reader, writer, SignalOnly, wanted)?))
    }

    pub fn pending(&mut self) -> Vec<i32> {
        self.0.pending().collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

/// Returns when the shell continues us. If no shell with job control is there to, it returns at once.
pub fn suspend_job() -> io::Result<()> {
    // Not SIGSTOP, which would leave an orphaned job stopped for ever.
    launchers::sys::signals::with_default_action(SIGTSTP, || {
        // A wrapper script is in our group, and the shell waits on that.
        let in_foreground =
            rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
        if in_foreground {
            rustix::process::kill_current_process_group(Signal::TSTP)
        } else {
            kill_process(getpid(), Signal::TSTP)
        }
    })
    .map_err(Into::into)
}
