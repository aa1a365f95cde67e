//! Removes a sandbox's control groups once it has ended, which the kernel does not do by itself.
//!
//! It runs on the host, and only for a sandbox with limits that systemd does not manage.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub const ROLE: &str = "janitor";

/// Takes the id of the sandbox's init, and the groups' folders.
pub fn main(args: &[OsString]) -> ExitCode {
    let Some((init, groups)) = args.split_first() else { return ExitCode::FAILURE };
    let init = init.to_str().and_then(|id| Pid::from_raw(id.parse().ok().filter(|id| *id > 0)?));
    if let Some(init) = init.and_then(|init| pidfd_open(init, PidfdFlags::empty()).ok()) {
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&init, PollFlags::IN)], None));
    }
    remove(groups);
    ExitCode::SUCCESS
}

/// A group stays busy for a moment after its last process has ended.
pub fn remove(groups: &[impl AsRef<Path>]) {
    for group in groups {
        for _ in 0..200 {
            match std::fs::remove_dir(group) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                _ => break,
            }
        }
    }
}
