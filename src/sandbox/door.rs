//! The socket in a sandbox's folder on which its guest takes requests. A sandbox runs for as long as
//! this can be connected to, so there is no stored state to go stale.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use launchers::wire::{self, Reply, Request, frame};

use super::{Folder, SandboxError};
use crate::socket;

pub const FILE: &str = "guest.sock";
const PATIENCE: Duration = Duration::from_secs(10);
/// More than a killed command can have left on the way.
const MAX_PARTING_BYTES: u64 = 16 << 20;

/// A stream to a guest, on which one request can be made.
pub struct Door {
    pub folder: Folder,
    pub stream: UnixStream,
}

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub main_session: bool,
    pub sessions: usize,
}

/// Tells one start of a sandbox from the next.
pub type Instance = (u64, i64, i64);

pub fn instance(folder: &Folder) -> io::Result<Instance> {
    let socket = folder.path().join(FILE).metadata()?;
    Ok((socket.ino(), socket.ctime(), socket.ctime_nsec()))
}

pub fn is_running(folder: &Folder) -> Result<bool, SandboxError> {
    Ok(Door::open(folder)?.is_some())
}

impl Door {
    /// `None` if the sandbox is stopped.
    pub fn open(folder: &Folder) -> Result<Option<Self>, SandboxError> {
        match socket::connect(folder.path(), FILE) {
            Ok(stream) => Ok(Some(Self { folder: folder.clone(), stream })),
            Err(error) if socket::is_absent(&error) => Ok(None),
            Err(source) => Err(SandboxError::Silent { name: folder.name.clone(), source }),
        }
    }

    pub fn of_running(folder: &Folder) -> Result<Self, SandboxError> {
        Self::open(folder)?.ok_or_else(|| SandboxError::Stopped(folder.name.clone()))
    }

    pub fn send(&self, request: &Request) -> Result<(), SandboxError> {
        let send = || {
            self.stream.set_read_timeout(Some(PATIENCE))?;
            let frames = [frame::encode(&wire::VERSION)?, frame::encode(request)?].concat();
            (&self.stream).write_all(&frames)
        };
        send().map_err(|source| self.silent(source))
    }

    /// Sends the request and reads the first reply.
    pub fn ask(&self, request: &Request) -> Result<Reply, SandboxError> {
        self.send(request)?;
        let reply = frame::read(&self.stream).map_err(|source| self.silent(source))?;
        self.stream.set_read_timeout(None).map_err(|source| self.silent(source))?;
        match reply {
            Reply::OtherVersion => Err(SandboxError::OtherVersion(self.folder.name.clone())),
            Reply::Refused { status, reason } => Err(SandboxError::Refused { status, reason }),
            reply => Ok(reply),
        }
    }

    pub fn activity(self) -> Result<Activity, SandboxError> {
        match self.ask(&Request::Status)? {
            Reply::Status { main_session, sessions } => Ok(Activity { main_session, sessions }),
            _ => Err(self.silent(io::ErrorKind::InvalidData.into())),
        }
    }

    pub fn silent(&self, source: io::Error) -> SandboxError {
        SandboxError::Silent { name: self.folder.name.clone(), source }
    }
}

/// While this lives, the sandbox runs.
pub struct Hold(UnixStream);

impl Hold {
    pub fn take(folder: &Folder) -> Result<Self, SandboxError> {
        let door = Door::of_running(folder)?;
        door.ask(&Request::Hold)?;
        Ok(Self(door.stream))
    }
}

impl Drop for Hold {
    /// Returns once the sandbox has stopped, if nothing else keeps it.
    fn drop(&mut self) {
        hang_up(&self.0);
    }
}

/// Ends a request, and waits for the guest to have done with it.
pub fn hang_up(stream: &UnixStream) {
    let _ = stream.set_read_timeout(Some(PATIENCE));
    let rest = &mut stream.take(MAX_PARTING_BYTES);
    let _ = stream.shutdown(Shutdown::Write).and_then(|()| io::copy(rest, &mut io::sink()));
}
