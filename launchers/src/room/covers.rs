//! Mounts over parts of the project: at the start, and from outside while the sandbox runs.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::mount::{self, MoveMountFlags, OpenTreeFlags};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::filesystem::{READ_ONLY, WRITABLE};
use super::identity;
use super::plan::{During, Failure, LateCovers, Outcome, Step};
use crate::sys;
use crate::sys::process::FreshProcess;
use crate::wire::{self, Cover, Request, frame, handover};

pub const ROLE: &str = "cover";

/// Reads [`LateCovers`] from standard input, and writes an [`Outcome`] to standard output.
pub fn main() -> ExitCode {
    let outcome = FreshProcess::claim()
        .during(Step::Start)
        .and_then(|process| add(&process, &frame::read(io::stdin()).during(Step::Start)?));
    let reported = frame::write(io::stdout(), &outcome);
    match reported.and_then(|()| io::Write::flush(&mut io::stdout())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn add(process: &FreshProcess, late: &LateCovers) -> Outcome {
    let [users, mounts] = namespaces(&late.door).during(Step::Start)?;
    let owner_map = match late.host_id {
        Some(host_id) => Some(identity::owner_map(process, &late.project, host_id)?),
        None => {
            // The sandbox's owner has every right in it, and so over a copy of the host's mounts.
            let entered = move_into_link_name_space(users.as_fd(), Some(LinkNameSpaceType::User));
            entered.during(Step::Namespaces)?;
            process.unshare(UnshareFlags::NEWNS).during(Step::Namespaces)?;
            None
        }
    };
    add_within(&mounts, &late.covers, owner_map.as_ref())
}

/// Leaves this process in the mount namespace `mounts`.
pub(crate) fn add_within(
    mounts: &OwnedFd,
    covers: &[Cover],
    owner_map: Option<&OwnedFd>,
) -> Outcome {
    let sources = open_sources(covers, owner_map)?;
    let entered = move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount));
    entered.during(Step::Namespaces)?;
    for (cover, source) in covers.iter().zip(sources) {
        let attached = open_exactly(cover.target.as_ref())
            .and_then(|target| if is_covered(&target)? { Ok(()) } else { attach(source, &target) });
        match attached {
            // It has gone again, and whatever takes its place will be seen.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result.during(step(cover))?,
        }
    }
    Ok(())
}

fn namespaces(door: &Path) -> io::Result<[OwnedFd; 2]> {
    let stream = UnixStream::connect(door)?;
    frame::write(&stream, &wire::VERSION)?;
    frame::write(&stream, &Request::Namespaces)?;
    handover::receive(&stream)?.try_into().map_err(|_| io::Error::other("the sandbox has ended"))
}

/// Call it while the host's files are in view. Like the project, they are the agent's inside.
pub(super) fn open_sources(
    covers: &[Cover],
    owner_map: Option<&OwnedFd>,
) -> Result<Vec<Option<OwnedFd>>, Failure> {
    let open = |cover: &Cover, path: &Path| {
        let tree = clone(&open_exactly(path)?)?;
        let flags = if cover.writable { WRITABLE } else { READ_ONLY };
        sys::mounts::restrict(tree.as_fd(), flags, owner_map.map(AsFd::as_fd)).map(|()| tree)
    };
    let each = |cover: &Cover| {
        cover.source.as_ref().map(|path| open(cover, path.as_ref())).transpose().during(step(cover))
    };
    covers.iter().map(each).collect()
}

pub(super) fn attach_all(covers: &[Cover], sources: Vec<Option<OwnedFd>>) -> Outcome {
    for (cover, source) in covers.iter().zip(sources) {
        let target = open_exactly(cover.target.as_ref());
        target.and_then(|target| attach(source, &target)).during(step(cover))?;
    }
    Ok(())
}

/// With no source, the target is covered by itself, read-only.
fn attach(source: Option<OwnedFd>, target: &OwnedFd) -> io::Result<()> {
    let source = match source {
        Some(source) => source,
        None => {
            let tree = clone(target)?;
            sys::mounts::restrict(tree.as_fd(), READ_ONLY, None)?;
            tree
        }
    };
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(source, "", target, "", by_descriptor)?)
}

/// An agent may have put a link anywhere in the path. One at its end is itself what is opened.
fn open_exactly(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn clone(place: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(mount::open_tree(place, "", flags)?)
}

fn is_covered(place: &OwnedFd) -> io::Result<bool> {
    let status = rustix::fs::statx(place, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn step(cover: &Cover) -> Step {
    Step::Mount(PathBuf::from(cover.target.to_string_lossy().into_owned()))
}
