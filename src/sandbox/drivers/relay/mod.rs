//! The relay: one process for each sandbox that is reached over a byte stream.
//!
//! It starts the guest through an engine, holds the host's end of the channel, and stands in for the
//! guest at the door. So nothing above the drivers knows of the channel, and the gateway can come and
//! go as it does for a native sandbox.

pub mod holder;
mod serve;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use launchers::channel::greeting::Setup;
use launchers::wire::{Request, frame};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

pub use self::serve::serve;
use super::error::{DriverError, Relayed, Result};
use super::placement::Placement;
use super::{Manner, Room, docker, microvm, openshell};
use crate::home::HOME_VARIABLE;
use crate::sandbox::Folder;
use crate::sandbox::door::{self, Door};

/// The relay holds it, and removes it once the engine has stopped the sandbox.
const LOCK: &str = "relay.lock";
/// For the guest to end its processes and flush its disk, and for the engine to clear up.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// What starts a guest and gives byte streams to it. It runs in the relay, in the sandbox's folder.
pub trait Engine {
    fn start(&mut self) -> Result<UnixStream>;
    /// Another stream, unless the guest is gone.
    fn dial(&mut self) -> Result<Option<UnixStream>>;
    /// How long the guest may take to answer.
    fn patience(&self) -> Duration;
    /// Why the guest did not answer.
    fn explain(&mut self, failure: &io::Error) -> DriverError;
}

#[derive(Serialize, Deserialize)]
pub enum Launch {
    Docker(Box<docker::Launch>),
    Microvm(microvm::Launch),
    Openshell(openshell::Launch),
}

#[derive(Serialize, Deserialize)]
struct Job {
    launch: Launch,
    setup: Setup,
}

/// `patience` is how long guest and relay each try to find the other again.
pub fn setup(room: &Room, files: Vec<(PathBuf, String)>, patience: Duration) -> Setup {
    let umask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(umask);
    Setup {
        hostname: room.record.name.to_string(),
        files,
        host_ports: room.record.options.host_ports.clone(),
        umask: umask.bits() as _,
        now: SystemTime::now(),
        refuse_setid: false,
        patience,
    }
}

pub fn start(room: &Room, placement: Placement, launch: Launch, setup: Setup) -> Result<Door> {
    let folder = room.folder;
    await_earlier(folder)?;
    placement.write(folder)?;

    let log =
        std::fs::File::options().append(true).create(true).mode(0o600).open(folder.log_file())?;
    let (stream, relay_end) = UnixStream::pair()?;
    let mut relay = crate::process::ourselves()?;
    relay.args(["sandbox", "relay", folder.name.as_str()]).env(HOME_VARIABLE, room.home.root());
    relay.current_dir(folder.path()).stdin(OwnedFd::from(relay_end));
    relay.stdout(log.try_clone()?).stderr(log).spawn()?;
    drop(relay);

    // It first takes its lock, so that whoever comes after a kill of ours waits for it.
    frame::read::<()>(&stream)?;
    frame::write(&stream, &serde_json::to_string(&Job { launch, setup })?)?;
    frame::read::<std::result::Result<(), Relayed>>(&stream)?.map_err(DriverError::Relayed)?;
    Ok(Door { folder: folder.clone(), stream })
}

pub fn stop(folder: &Folder, door: Option<Door>, manner: Manner) -> Result<()> {
    let is_ending = manner == Manner::Gentle;
    if let Some(door) = door.as_ref().filter(|_| is_ending) {
        // It may be ending by itself.
        let _ = door.send(&Request::Stop);
    }
    await_end(folder, if is_ending || door.is_none() { STOP_PATIENCE } else { Duration::ZERO })
}

/// Removes all that a stopped sandbox has outside its folder.
pub fn release(folder: &Folder) -> Result<()> {
    await_earlier(folder)?;
    Placement::remove(folder)
}

/// A sandbox counts as stopped a moment before its relay has finished with the engine.
pub fn await_earlier(folder: &Folder) -> Result<()> {
    await_end(folder, STOP_PATIENCE)
}

/// Waits for the relay, and clears up in its place if it has been killed or has to be.
fn await_end(folder: &Folder, patience: Duration) -> Result<()> {
    let lock = folder.path().join(LOCK);
    if let Some(_abandoned) = holder::end(&lock, patience)? {
        launchers::tree::remove(&folder.path().join(door::FILE))?;
        Placement::halt(folder)?;
        fs_err::remove_file(lock)?;
    }
    Ok(())
}
