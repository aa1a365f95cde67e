//! Signal dispositions.

use std::mem::MaybeUninit;

use libc::c_int;

/// Forgets what the parent ignored or blocked, as `nohup` and background jobs do.
pub fn reset() {
    for signal in 1..32 {
        // Rust ignores SIGPIPE for its own sake, and restores it for each child.
        if signal != libc::SIGPIPE {
            // SAFETY: the default disposition runs none of our code.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
    unblock_all();
}

/// From now on, a crash, a signal that would end us, or the deadline exits with the block status.
#[cfg(target_os = "linux")]
pub fn block_call_on_any_signal(deadline_seconds: u32) {
    let harmless = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
    let handler: extern "C" fn(c_int) = block_call;
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| !harmless.contains(signal)) {
        // SAFETY: the handler makes only async-signal-safe calls, and never returns.
        unsafe { libc::signal(signal, handler as libc::sighandler_t) };
    }
    unblock_all();
    set_deadline(deadline_seconds);
}

/// Gives a process that is not the first one the same peace: a signal ends it only if that comes
/// from its parent, the first process or outside. What it starts inherits nothing of this.
#[cfg(target_os = "linux")]
pub fn heed_only_superiors() {
    extern "C" fn heed(signal: c_int, sent: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid description, and both calls are async-signal-safe.
        unsafe {
            if [0, 1, libc::getppid()].contains(&(*sent).si_pid()) {
                libc::_exit(128 + signal);
            }
        }
    }
    let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::c_void) = heed;
    // SAFETY: all zeroes is a valid action.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handler as libc::sighandler_t;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        // SAFETY: the action is initialised, and its handler takes what `SA_SIGINFO` passes.
        unsafe { libc::sigaction(signal, &raw const action, std::ptr::null_mut()) };
    }
}

/// Replaces the deadline.
pub fn set_deadline(seconds: u32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::alarm(seconds) };
}

#[cfg(target_os = "linux")]
extern "C" fn block_call(signal: c_int) {
    let reason: &[u8] = if signal == libc::SIGALRM {
        b"DefenseClaw blocked this call unjudged: no verdict came in time.\n"
    } else {
        b"DefenseClaw blocked this call unjudged: its hook was interrupted.\n"
    };
    // SAFETY: the pointer and length are those of a static string.
    unsafe {
        libc::write(libc::STDERR_FILENO, reason.as_ptr().cast(), reason.len());
        libc::_exit(crate::hook::BLOCK.into());
    }
}

fn unblock_all() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before `sigprocmask` reads it.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action it only fills the old one in, and all zeroes is a valid action.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `work` with the signal's handler set aside.
pub fn with_default_action<T>(signal: c_int, work: impl FnOnce() -> T) -> T {
    let mut previous = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: all zeroes is the default action, which runs none of our code.
    unsafe { libc::sigaction(signal, MaybeUninit::zeroed().as_ptr(), previous.as_mut_ptr()) };
    let result = work();
    // SAFETY: this is the action that was in place a moment ago.
    unsafe { libc::sigaction(signal, previous.as_ptr(), std::ptr::null_mut()) };
    result
}
