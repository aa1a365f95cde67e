//! Tells the gateway which names the agent is about to create in a live project.
//!
//! The host sees that a file has appeared, but not who made it: agent and user have the same id
//! there. So each call that can create a name waits here, and one that matters is announced first.

mod calls;

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use self::calls::{Creation, Location};
use crate::layout::WATCH_FILE;
use crate::settings::Watch;
use crate::sys::supervision::{Answer, Call, Supervisor};
use crate::wire::{Claim, HookCall, HookReply, Making, WITNESS, frame};
use crate::{hook, name_matches};

/// Git takes it before it reads which files it may add.
const INDEX_LOCK: &str = "index.lock";

/// Watches all that this thread starts from now on, if the sandbox has a live project.
pub fn start() -> io::Result<()> {
    let watch: Watch = match std::fs::read(WATCH_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        read => serde_json::from_slice(&read?)?,
    };
    let (sender, receiver) = std::sync::mpsc::channel::<io::Result<Supervisor>>();
    // Started first, so that the filter does not apply to it.
    std::thread::Builder::new().spawn(move || match receiver.recv() {
        Ok(Ok(supervisor)) => supervise(&supervisor, &watch),
        // A process can have one supervisor, and a container engine may be that one.
        _ => while matches!(announce(&Claim::Anything), Answer::Refuse) {},
    })?;
    let _ = sender.send(Supervisor::install(&calls::filter()));
    Ok(())
}

fn supervise(supervisor: &Supervisor, watch: &Watch) {
    let mut has_moved = false;
    loop {
        // It fails for a call that a signal has taken back.
        let Ok(call) = supervisor.next() else { continue };
        let answer = match calls::creations(&call) {
            Ok(creations) => creations
                .iter()
                .filter_map(|creation| {
                    let is_index = creation.at.path.file_name().is_some_and(|it| it == INDEX_LOCK);
                    if is_index && std::mem::take(&mut has_moved) {
                        return Some(Claim::Index);
                    }
                    claim(&call, creation, watch).inspect(|_| has_moved |= creation.from.is_some())
                })
                .map(|claim| announce(&claim))
                .find(|answer| !matches!(answer, Answer::Proceed))
                .unwrap_or(Answer::Proceed),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                announce(&Claim::Anything)
            }
            // A bad address, which the kernel will refuse too.
            Err(_) => Answer::Proceed,
        };
        supervisor.answer(&call, answer);
    }
}

fn claim(call: &Call, creation: &Creation, watch: &Watch) -> Option<Claim> {
    let name = creation.at.path.file_name()?;
    let is_watched = || {
        let name = name.as_bytes().to_ascii_lowercase();
        watch.names.iter().any(|pattern| name_matches(pattern, &name))
    };
    let matters = match (creation.making, &creation.from) {
        (Making::Socket, _) => true,
        // A folder brings whatever is in it.
        (_, Some(source)) => {
            is_watched() || as_seen(call, source).symlink_metadata().map_or(true, |it| it.is_dir())
        }
        _ => is_watched(),
    };
    if !matters {
        return None;
    }
    let folder = (creation.making != Making::LinkTarget).then(|| parent(call, &creation.at));
    let folder = match folder.flatten() {
        Some(folder) => Some(in_project(&folder, watch)?),
        None => None,
    };
    Some(Claim::Name { making: creation.making, name: name.into(), folder })
}

/// A git directory is the sandbox's own, so nothing in one concerns the host.
fn in_project(folder: &Path, watch: &Watch) -> Option<OsString> {
    let relative = folder.strip_prefix(&watch.project).ok()?;
    relative.iter().all(|name| name != ".git").then(|| relative.into())
}

fn start_of(call: &Call, location: &Location) -> PathBuf {
    match location.folder {
        libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread).into(),
        descriptor => format!("/proc/{}/fd/{descriptor}", call.thread).into(),
    }
}

fn as_seen(call: &Call, location: &Location) -> PathBuf {
    start_of(call, location).join(&location.path)
}

/// The folder in which the name will be, unless the way there has a link in it. For us, one that
/// goes through `/proc/self` would lead elsewhere than for the caller.
fn parent(call: &Call, location: &Location) -> Option<PathBuf> {
    let mut folder = start_of(call, location).read_link().ok()?;
    for part in location.path.parent()?.components() {
        match part {
            Component::ParentDir => _ = folder.pop(),
            Component::CurDir => {}
            part => folder.push(part),
        }
        folder.symlink_metadata().ok().filter(|found| found.is_dir())?;
    }
    Some(folder)
}

/// With no gateway to take note, the call fails.
fn announce(claim: &Claim) -> Answer {
    let asked = frame::encode(claim).and_then(|claim| {
        let payload = claim.get(frame::HEADER_BYTES..);
        hook::call_gateway(&HookCall { connector: WITNESS, payload })
    });
    match asked {
        Ok(HookReply::Allow) => Answer::Proceed,
        Ok(HookReply::Done) => Answer::Done,
        _ => Answer::Refuse,
    }
}
