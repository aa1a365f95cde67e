//! Starts a process that outlives its parent.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::checked;

/// Has a long-lived command start in a session of its own, with none of the files that our own
/// parent left open. A daemon that kept a pipe open would hang whoever reads from it.
pub fn start_detached(command: &mut Command) {
    let detach = || {
        rustix::process::setsid()?;
        close_others_on_exec()
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(detach) };
}

#[cfg(target_os = "linux")]
fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: it only marks descriptors, so each stays valid until the program is replaced.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
}

#[cfg(not(target_os = "linux"))]
fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: it takes no pointer.
    for descriptor in 3..unsafe { libc::getdtablesize() } {
        // SAFETY: it only marks a descriptor, and fails for a number that is none.
        let _ = checked(unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) });
    }
    Ok(())
}
