//! The native driver: Linux namespaces, with no root and no outside program.

mod cgroup;
mod diagnosis;
mod host_base;
mod lent;
mod plan;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use launchers::room::plan::{Failure, LateCovers, Outcome};
use launchers::wire::{Cover, Request, frame};
use miette::Diagnostic;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{Manner, Room, UNPRIVILEGED_ID};
use crate::image::Image;
use crate::sandbox::door::{self, Door};
use crate::sandbox::folder::Lock;
use crate::sandbox::{Folder, Record, SandboxError};
use crate::yaml::YamlError;

/// More than the guest gives its processes to end.
const STOP_PATIENCE: Timespec = Timespec { tv_sec: 4, tv_nsec: 0 };

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum NativeError {
    #[error("the sandbox could not be isolated, so nothing was run: {failure}")]
    Isolation {
        failure: Failure,
        #[help]
        remedy: Option<String>,
    },
    #[error("cannot start the sandbox's guest")]
    #[diagnostic(help(
        "the state folder must allow programs to run (no `noexec`), and Linux must be 5.12 or newer"
    ))]
    Guest(#[from] io::Error),
    #[error(transparent)]
    Table(#[from] YamlError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Limit(#[from] cgroup::Unenforceable),
}

/// A guest that is making its namespaces and mounts. It ends when this is dropped.
pub struct Begun {
    stream: UnixStream,
    parent: Child,
    groups: cgroup::Groups,
}

pub fn begin(
    folder: &Folder,
    lock: &Lock,
    record: &Record,
    image: &Image,
) -> Result<Begun, NativeError> {
    let log =
        std::fs::File::options().append(true).create(true).mode(0o600).open(folder.log_file())?;
    let (stream, guest_end) = UnixStream::pair()?;
    let groups = cgroup::Groups::prepare(record)?;
    let parent = groups
        .command(&record.resolved.guest)?
        .arg(launchers::room::ROLE)
        .current_dir(folder.path())
        .stdin(Stdio::from(OwnedFd::from(guest_end)))
        .stdout(log)
        // If we are killed now, nobody may take the sandbox for stopped while it is still starting.
        .stderr(lock.share()?)
        .spawn()?;
    groups.enter(parent.id())?;
    give_to_agent(&folder.agent_home())?;
    frame::write(&stream, &plan::make(folder, record, image)?)?;
    Ok(Begun { stream, parent, groups })
}

pub fn start(
    Begun { stream, mut parent, groups }: Begun,
    room: &Room,
) -> Result<Door, NativeError> {
    let folder = room.folder;
    launchers::tree::remove(&folder.path().join(door::FILE))?;
    // A guest that has failed already has left its reason.
    let _ = frame::write(&stream, &plan::additions(room.shield));
    let outcome: io::Result<Outcome> = frame::read(&stream);
    // It exits as soon as it has forked init.
    parent.wait()?;
    match outcome? {
        Ok(()) => {
            groups.hold(folder, &room.image.guest)?;
            Ok(Door { folder: folder.clone(), stream })
        }
        Err(failure) => {
            Err(NativeError::Isolation { remedy: diagnosis::remedy(&failure), failure })
        }
    }
}

/// The guest does it from outside, in a process that has the sandbox's rights for that long.
pub fn cover(folder: &Folder, record: &Record, covers: Vec<Cover>) -> io::Result<()> {
    let late = LateCovers {
        door: door::FILE.into(),
        host_id: host_id(),
        project: record.project.clone(),
        covers,
    };
    let (stream, guest_end) = UnixStream::pair()?;
    let guest_end = OwnedFd::from(guest_end);
    let mut command = Command::new(&record.resolved.guest);
    command.arg(launchers::room::covers::ROLE).env_clear().current_dir(folder.path());
    let mut helper = command.stdin(guest_end.try_clone()?).stdout(guest_end).spawn()?;
    drop(command);
    let outcome: io::Result<Outcome> =
        frame::write(&stream, &late).and_then(|()| frame::read(&stream));
    helper.wait()?;
    outcome?.map_err(io::Error::other)
}

/// Makes a file of ours in the agent's home the agent's own.
pub fn give_to_agent(path: &Path) -> io::Result<()> {
    host_id().map_or(Ok(()), |id| fs_err::os::unix::fs::lchown(path, Some(id), Some(id)))
}

/// The agent's id on the host, unless it is the user's own.
fn host_id() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(UNPRIVILEGED_ID)
}

pub fn stop(door: Door, manner: Manner) -> Result<(), SandboxError> {
    end_init(&door, manner).map_err(|source| door.silent(source))
}

/// When init ends, the kernel ends every process in its namespace before it reports that.
fn end_init(door: &Door, manner: Manner) -> io::Result<()> {
    let pid = rustix::net::sockopt::socket_peercred(&door.stream)?.pid;
    let init = match pidfd_open(pid, PidfdFlags::empty()) {
        Err(Errno::SRCH) => return Ok(()),
        opened => opened?,
    };
    // Only init holds the other end, so a request that is taken shows that the id was still its own.
    let request = if manner == Manner::Gentle { Request::Stop } else { Request::Status };
    let is_taken = door.send(&request).is_ok();
    if !is_taken {
        // At its limit of tasks, init closes a stream unread. It then still listens, under that id.
        let Ok(Some(again)) = Door::open(&door.folder) else { return Ok(()) };
        if rustix::net::sockopt::socket_peercred(&again.stream)?.pid != pid {
            return Ok(());
        }
    }
    let ends = |patience| poll(&mut [PollFd::new(&init, PollFlags::IN)], Some(patience));
    if manner == Manner::Forced || !is_taken || ends(&STOP_PATIENCE)? == 0 {
        let _ = pidfd_send_signal(&init, Signal::KILL);
        if ends(&STOP_PATIENCE)? == 0 {
            return Err(io::Error::other(
                "a process is stuck in the kernel, perhaps on a slow disk",
            ));
        }
    }
    Ok(())
}

/// What the machine refused, if that is why a start failed.
pub fn refusal(error: &miette::Report) -> Option<String> {
    match error.downcast_ref()? {
        NativeError::Isolation { failure, .. } => Some(failure.to_string()),
        _ => None,
    }
}
