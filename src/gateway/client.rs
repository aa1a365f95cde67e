//! A command's side of the gateway, which it starts when none is running.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use launchers::wire::frame;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::protocol::{Answer, Notice, Reply, Request, Status, Version};
use super::{GatewayError, SOCKET, server};
use crate::audit::Summary;
use crate::egress::Allowed;
use crate::home::{HOME_VARIABLE, Home};
use crate::sandbox::Name;
use crate::socket;

const PATIENCE: Duration = Duration::from_secs(20);
/// A gateway may be leaving, or be killed, just as we reach it, or have to be replaced.
const ATTEMPTS: usize = 6;

/// A standing request. It is made again if the gateway goes away.
pub struct Subscription {
    home: Home,
    request: Request,
    stream: UnixStream,
    /// The id of the audit log's last event when the subscription began.
    pub last_event: i64,
}

/// Has the gateway serve the sandbox. With `prompts`, the caller puts its questions to the user.
pub fn watch(home: &Home, sandbox: &Name, prompts: bool) -> Result<Subscription, GatewayError> {
    subscribe(home, Request::Watch { sandbox: sandbox.clone(), prompts })
}

pub fn attend(home: &Home, sandbox: Option<Name>) -> Result<Subscription, GatewayError> {
    subscribe(home, Request::Attend { sandbox })
}

pub fn answer(home: &Home, sandbox: &Name, id: i64, answer: Answer) -> Result<(), GatewayError> {
    ask(home, &Request::Answer { sandbox: sandbox.clone(), id, answer }).map(drop)
}

/// Returns once open connections obey the rules as they are now. It starts no gateway.
pub fn reconsider(home: &Home) -> Result<(), GatewayError> {
    connect(home)?.map_or(Ok(()), |_| ask(home, &Request::Reconsider).map(drop))
}

pub fn admit(home: &Home, sandbox: &Name, host: &Allowed) -> Result<(), GatewayError> {
    ask(home, &Request::Admit { sandbox: sandbox.clone(), host: host.clone() }).map(drop)
}

pub fn settle(home: &Home, sandbox: &Name) -> Result<(), GatewayError> {
    ask(home, &Request::Settle { sandbox: sandbox.clone() }).map(drop)
}

pub fn summary(home: &Home, sandbox_id: &str, after: i64) -> Result<Summary, GatewayError> {
    match ask(home, &Request::Summary { sandbox_id: sandbox_id.into(), after })? {
        (_, Reply::Summary(summary)) => Ok(summary),
        _ => Err(unexpected()),
    }
}

pub fn ensure_running(home: &Home) -> Result<Status, GatewayError> {
    match ask(home, &Request::Status)? {
        (_, Reply::Status(status)) => Ok(status),
        _ => Err(unexpected()),
    }
}

/// `None` if no gateway runs.
pub fn status(home: &Home) -> Result<Option<Status>, GatewayError> {
    connect(home)?.map(|_| ensure_running(home)).transpose()
}

/// Ends the gateway, and says whether there was one.
pub fn stop(home: &Home) -> Result<bool, GatewayError> {
    let Some(stream) = connect(home)? else { return Ok(false) };
    kill(home, &stream).map(|()| true)
}

/// Kills the gateway that has yet to answer on `stream`. It has nothing to save.
#[cfg(target_os = "linux")]
fn kill(_: &Home, stream: &UnixStream) -> Result<(), GatewayError> {
    use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

    let kill = || {
        let pid = rustix::net::sockopt::socket_peercred(stream)?.pid;
        let gateway = pidfd_open(pid, PidfdFlags::empty())?;
        // While the connection is open, the id cannot have gone to another process.
        if !is_readable(stream) {
            pidfd_send_signal(&gateway, Signal::KILL)?;
            poll(&mut [PollFd::new(&gateway, PollFlags::IN)], None)?;
        }
        Ok(())
    };
    match kill() {
        Err(rustix::io::Errno::SRCH) => Ok(()),
        result => Ok(result.map_err(io::Error::from)?),
    }
}

#[cfg(not(target_os = "linux"))]
fn kill(home: &Home, mut stream: &UnixStream) -> Result<(), GatewayError> {
    use rustix::process::{Pid, Signal, kill_process};

    let pid = status(home)?.and_then(|status| Pid::from_raw(status.pid.cast_signed()));
    // While the connection is open, the id cannot have gone to another process.
    if let Some(pid) = pid.filter(|_| !is_readable(stream)) {
        kill_process(pid, Signal::KILL).map_err(io::Error::from)?;
        let _ = stream.read(&mut [0]);
    }
    Ok(())
}

impl Subscription {
    /// Waits for the next notice. `None` means that the gateway went away and has been replaced.
    pub fn next_notice(&mut self) -> Result<Option<Notice>, GatewayError> {
        if let Ok(notice) = frame::read(&self.stream) {
            return Ok(Some(notice));
        }
        self.stream = subscribe(&self.home, self.request.clone())?.stream;
        Ok(None)
    }

    pub fn has_notice(&self) -> bool {
        is_readable(&self.stream)
    }

    pub fn home(&self) -> &Home {
        &self.home
    }
}

impl AsFd for Subscription {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

fn subscribe(home: &Home, request: Request) -> Result<Subscription, GatewayError> {
    let (stream, Reply::Watching { last_event }) = ask(home, &request)? else {
        return Err(unexpected());
    };
    stream.set_read_timeout(None)?;
    Ok(Subscription { home: home.clone(), request, stream, last_event })
}

fn ask(home: &Home, request: &Request) -> Result<(UnixStream, Reply), GatewayError> {
    let exchange = |stream: &UnixStream| {
        stream.set_read_timeout(Some(PATIENCE))?;
        frame::write(stream, &(Version::ours(), request))?;
        frame::read(stream)
    };
    let mut failure = io::Error::from(io::ErrorKind::ConnectionRefused);
    let mut is_outdated = false;
    for _ in 0..ATTEMPTS {
        // Opened before the request, so that it cannot lead to a gateway which another command
        // has since put in the old one's place.
        let witness = if is_outdated { connect(home)? } else { None };
        let Some(stream) = connect(home)? else {
            start(home)?;
            continue;
        };
        match exchange(&stream) {
            Ok(Reply::OtherVersion(theirs)) if theirs > Version::ours() => {
                return Err(GatewayError::Newer);
            }
            Ok(Reply::OtherVersion(_)) => match witness {
                Some(witness) => kill(home, &witness)?,
                None => is_outdated = true,
            },
            Ok(Reply::Refused(reason)) => return Err(GatewayError::Refused(reason)),
            Ok(reply) => return Ok((stream, reply)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error.into()),
            Err(error) => failure = error,
        }
    }
    Err(failure.into())
}

fn connect(home: &Home) -> io::Result<Option<UnixStream>> {
    match socket::connect(&home.store(), SOCKET) {
        Err(error) if socket::is_absent(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns once a gateway listens.
fn start(home: &Home) -> Result<(), GatewayError> {
    let log = home.store().join("gateway.log");
    let launch = || {
        // Many commands may find the gateway missing at once.
        let starters = fs_err::File::create(home.store().join("gateway.starting"))?;
        starters.file().lock()?;
        if connect(home)?.is_some() {
            return Ok(String::new());
        }
        let mut command = crate::process::ourselves()?;
        command.args(server::ARGUMENTS).env(HOME_VARIABLE, home.root()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?);
        // It closes its output when it listens, or writes there why it cannot.
        let mut complaint = String::new();
        if let Some(mut output) = command.spawn()?.stdout {
            output.read_to_string(&mut complaint)?;
        }
        Ok(complaint)
    };
    match launch().unwrap_or_else(|error: io::Error| error.to_string()) {
        cause if cause.is_empty() => Ok(()),
        cause => Err(GatewayError::Start { cause, log }),
    }
}

fn is_readable(stream: &UnixStream) -> bool {
    poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

fn unexpected() -> GatewayError {
    io::Error::from(io::ErrorKind::InvalidData).into()
}
