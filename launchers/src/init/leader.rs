//! Leads a terminal's session, in the place of the shell that would do so outside.
//!
//! The kernel discards Ctrl-Z for a process group that has no parent in its session. So the command
//! runs as this process's child, and this process mirrors it for init: it suspends itself when the
//! command is suspended, and exits with its status.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::children::Change;
use super::spawn::SpawnError;
use crate::{report, sys};

pub const ROLE: &str = "lead";

pub fn main(command: &[OsString]) -> ExitCode {
    let Some((program, args)) = command.split_first() else { return ExitCode::from(2) };
    let status = lead(Command::new(program).args(args)).unwrap_or_else(|cause| {
        let error = SpawnError::program(program, cause);
        report(format_args!("error: {error}"));
        error.status()
    });
    ExitCode::from(status)
}

fn lead(command: &mut Command) -> io::Result<u8> {
    process::setsid()?;
    process::ioctl_tiocsctty(io::stdin())?;
    sys::process::start_in_foreground(command);
    let child = Pid::from_child(&command.spawn()?);
    loop {
        let Some((_, status)) = process::waitpid(Some(child), WaitOptions::UNTRACED)? else {
            continue;
        };
        match Change::of(status) {
            Change::Exited(status) => return Ok(status),
            Change::Suspended => {
                process::kill_process(process::getpid(), Signal::STOP)?;
                let _ = super::groups::signal(child, Signal::CONT);
            }
        }
    }
}
