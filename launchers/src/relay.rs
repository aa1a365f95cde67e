//! The fast path of a hook on the host: this program starts in a third of the main one's time.
//!
//! It only carries a call to a gateway that is running. After anything else it becomes the main
//! program, with the same input, and that one starts the gateway or applies the fail mode.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::report;
use crate::wire::frame;
use crate::wire::host::{self, FAIL_MODE_VARIABLE, HostCall, HostReply, SOCKET};

pub const ROLE: &str = "relay";
/// With the main program's deadline, less than the 30 seconds that Kiro waits.
const PATIENCE: Duration = Duration::from_secs(6);

/// `args` is the status for a failure here, and then the main program's command line.
pub fn main(args: &[OsString]) -> ExitCode {
    let [failure, program, hook, arguments @ ..] = args else { return crate::hook::BLOCK.into() };
    let relay = || {
        let mut main_program = Command::new(program);
        main_program.arg(hook).args(arguments);
        let Ok(gateway) = connect() else { return Err(main_program.exec()) };
        let payload = host::read_payload()?;
        ask(&gateway, arguments, &payload).or_else(|_| {
            let mut input = File::from(memfd_create("payload", MemfdFlags::CLOEXEC)?);
            input.write_all(&payload)?;
            input.rewind()?;
            Err(main_program.stdin(input).exec())
        })
    };
    let reply = relay().unwrap_or_else(|error: io::Error| HostReply {
        status: failure.to_string_lossy().parse().unwrap_or(crate::hook::BLOCK),
        message: format!("DefenseClaw could not judge this call: {error}."),
    });
    if !reply.message.is_empty() {
        report(&reply.message);
    }
    reply.status.into()
}

fn connect() -> io::Result<UnixStream> {
    let state = std::env::var_os("DEFENSECLAW_HOME").ok_or(io::ErrorKind::NotFound)?;
    let gateway = UnixStream::connect(Path::new(&state).join("store").join(SOCKET))?;
    if rustix::net::sockopt::socket_peercred(&gateway)?.uid != rustix::process::geteuid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    gateway.set_read_timeout(Some(PATIENCE))?;
    gateway.set_write_timeout(Some(PATIENCE))?;
    Ok(gateway)
}

fn ask(gateway: &UnixStream, arguments: &[OsString], payload: &[u8]) -> io::Result<HostReply> {
    let call = HostCall::Hook {
        arguments: arguments.iter().map(|it| it.to_string_lossy().into()).collect(),
        fail_mode: std::env::var(FAIL_MODE_VARIABLE).ok(),
        payload: host::within_limit(payload),
    };
    frame::write(gateway, &call)?;
    frame::read(gateway)
}
