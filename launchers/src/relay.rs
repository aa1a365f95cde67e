//! The fast path of a hook on the host: this program starts in a third of the main one's time.
//!
//! It only carries a call to a gateway that is running. After anything else it becomes the main
//! program, with the same input, and that one starts the gateway or applies the fail mode.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::sockopt::socket_peercred;

use crate::report;
use crate::wire::frame;
use crate::wire::host::{self, FAIL_MODE_VARIABLE, HostCall, HostReply, MANAGED_FLAG, SOCKET};

pub const ROLE: &str = "relay";
/// These two and the main program's deadline are less than the 30 seconds that Kiro waits.
const INPUT_PATIENCE: Duration = Duration::from_secs(7);
const PATIENCE: Duration = Duration::from_secs(6);

/// `args` is the status for a failure here, and then the main program's command line.
pub fn main(args: &[OsString]) -> ExitCode {
    let [failure, program, hook, arguments @ ..] = args else { return crate::hook::BLOCK.into() };
    let relay = || {
        let mut main_program = Command::new(program);
        main_program.arg(hook).args(arguments);
        let is_managed = arguments.iter().any(|argument| argument == MANAGED_FLAG);
        let gateway = connect().ok().filter(|it| !is_managed || peer_runs(it, program.as_ref()));
        let Some(gateway) = gateway else { return Err(main_program.exec()) };
        let payload = host::read_payload(InputUntil(Instant::now() + INPUT_PATIENCE))?;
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

/// Whether the other end runs this very file, and sees the same administrator's files as we do.
pub fn peer_runs(stream: &UnixStream, program: &Path) -> bool {
    let Ok(peer) = socket_peercred(stream) else { return false };
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let is_same = |part: &str, ours: &Path| {
        let theirs = identity(format!("/proc/{}/{part}", peer.pid.as_raw_nonzero()).as_ref());
        theirs.is_some() && theirs == identity(ours)
    };
    is_same("exe", program) && is_same("ns/mnt", "/proc/self/ns/mnt".as_ref())
}

/// Standard input, which ends at this moment if it has not before. Half an event is then malformed,
/// and the fail mode applies as to any other.
struct InputUntil(Instant);

impl Read for InputUntil {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (input, left) =
            (rustix::stdio::stdin(), self.0.saturating_duration_since(Instant::now()));
        let patience = Timespec::try_from(left).map_err(io::Error::other)?;
        if left.is_zero() || poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&patience))? == 0
        {
            return Ok(0);
        }
        Ok(rustix::io::read(input, buffer)?)
    }
}

fn connect() -> io::Result<UnixStream> {
    let state = std::env::var_os("DEFENSECLAW_HOME").ok_or(io::ErrorKind::NotFound)?;
    let gateway = UnixStream::connect(Path::new(&state).join("store").join(SOCKET))?;
    if socket_peercred(&gateway)?.uid != rustix::process::geteuid() {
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
