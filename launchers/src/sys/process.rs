//! Forking, namespaces, and what a child does before it executes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::checked;

/// Proof that the process has one thread and owns no file but the standard three.
pub struct FreshProcess(());

impl FreshProcess {
    /// Closes every other file that the parent left open. Only the start of `main` may call this.
    pub(crate) fn claim() -> io::Result<Self> {
        // SAFETY: at the start of `main`, no value owns a descriptor above the standard three.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })?;
        Ok(Self(()))
    }

    /// Gives the child's id in the parent, and `None` in the child.
    pub fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, the child inherits no lock that another thread holds.
        let pid = unsafe { libc::fork() };
        checked(pid)?;
        Ok(Pid::from_raw(pid))
    }

    pub fn unshare(&self, namespaces: UnshareFlags) -> io::Result<()> {
        // SAFETY: the hazard is a descriptor table that threads stop sharing, and there is one thread.
        Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
    }
}

/// Has the limit hold from before the command can start anything else.
pub fn start_with_task_limit(command: &mut Command, limit: rustix::process::Rlimit) {
    let set = move || Ok(rustix::process::setrlimit(rustix::process::Resource::Nproc, limit)?);
    // SAFETY: the closure makes one system call, and does not allocate.
    unsafe { command.pre_exec(set) };
}

/// Has the command start in a new process group that owns the terminal on its standard input.
pub fn start_in_foreground(command: &mut Command) {
    let take_terminal = || {
        rustix::process::setpgid(None, None)?;
        // SAFETY: neither disposition runs any of our code. A background group that takes the
        // terminal is stopped unless it ignores this signal.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
        let taken = rustix::termios::tcsetpgrp(rustix::stdio::stdin(), rustix::process::getpid());
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_DFL) };
        Ok(taken?)
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(take_terminal) };
}

/// The kernel's Landlock version, or 0 if it has none.
pub fn landlock_version() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag, the call reads no pointer and creates nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    version.try_into().unwrap_or(0)
}
