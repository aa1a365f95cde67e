//! The openshell driver: a sandbox on the user's OpenShell gateway, whatever that runs sandboxes on.

mod cli;
pub mod files;
mod policy;
mod tunnel;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use launchers::layout::OPENSHELL_ROLE;
use serde::{Deserialize, Serialize};

use self::cli::Cli;
pub use self::tunnel::Launch;
use super::docker::Endpoint;
use super::error::{DriverError, Result};
use super::placement::Placement;
use super::{REMOTE_PATIENCE, Room, guest_command, programs, relay};
use crate::image::Store;
use crate::sandbox::door::Door;

const READY: &str = "Ready";
/// The only phases in which OpenShell will stop a sandbox.
const RUNNING: [&str; 2] = [READY, "Stopping"];
const COMING_UP: [&str; 3] = ["Provisioning", "Starting", "Unknown"];
const SETTLING_PATIENCE: Duration = Duration::from_secs(20);
const DELETION_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    cli: Cli,
    name: String,
}

pub fn describe() -> Result<String> {
    let (cli, _) = (Cli::for_active_gateway()?, ssh()?);
    cli.phase(&label("none"))?;
    Ok(format!("the {} gateway {}", if cli.is_local { "local" } else { "remote" }, cli.gateway))
}

pub fn start(room: &Room) -> Result<Door> {
    let place = match Placement::read(room.folder)? {
        Some(Placement::Openshell(place)) => place,
        // A name has 19 characters at most, which this just keeps to.
        _ => Place { cli: Cli::for_active_gateway()?, name: format!("dc-{}", room.record.id) },
    };
    relay::await_earlier(room.folder)?;
    let start = match place.settled_phase()? {
        Some(phase) if phase == "Error" && place.cli.is_early => {
            return Err(DriverError::Unstartable(place.name));
        }
        Some(phase) => {
            // Its gateway has started it again, with a guest that waits for a host of its own.
            if RUNNING.contains(&&*phase) {
                place.halt()?;
            }
            vec!["start".into(), place.name.clone()]
        }
        None => creation(room, &place)?,
    };
    let launch = relay::Launch::Openshell(Launch { place: place.clone(), ssh: ssh()?, start });
    let setup = relay::setup(room, files::writable(room)?, REMOTE_PATIENCE);
    relay::start(room, Placement::Openshell(place), launch, setup)
}

fn creation(room: &Room, Place { cli, name }: &Place) -> Result<Vec<String>> {
    let policy = room.folder.path().join("openshell-policy.yaml");
    fs_err::write(&policy, policy::generate(room.image)?)?;
    let values = [
        ("--name", name.clone()),
        ("--label", label(name)),
        ("--from", reachable_image(room, cli)?),
        ("--policy", policy.to_string_lossy().into()),
    ];
    let mut arguments =
        ["create", "--detach", "--no-tty", "--no-auto-providers"].map(String::from).to_vec();
    arguments.extend(values.into_iter().flat_map(|(flag, value)| [flag.into(), value]));
    let options = &room.record.options;
    arguments.extend(options.cpu.map(|cpu| format!("--cpu={}m", cpu.thousandths)));
    arguments.extend(options.memory.map(|memory| format!("--memory={}Mi", memory.bytes >> 20)));
    arguments.push("--".into());
    arguments.extend(guest_command(OPENSHELL_ROLE));
    Ok(arguments)
}

/// A gateway pulls from a registry. One on this machine also looks in the local engine.
fn reachable_image(room: &Room, cli: &Cli) -> Result<String> {
    if let Some(pushed) = Store::open(room.home)?.pushed(room.image)? {
        return Ok(pushed.to_string());
    }
    let local = cli.is_local.then(Endpoint::from_env).transpose()?.filter(Endpoint::is_local);
    match local.filter(|endpoint| endpoint.traits().is_ok()) {
        Some(endpoint) => super::loaded::ensure(&endpoint, room),
        None => {
            let digest = room.image.digest.trim_start_matches("sha256:").chars().take(12).collect();
            Err(DriverError::NotPushed { gateway: cli.gateway.clone(), digest })
        }
    }
}

impl Place {
    pub fn is_on_chosen_gateway(&self) -> bool {
        Cli::for_active_gateway().is_ok_and(|chosen| chosen.has_place_of(&self.cli))
    }

    pub fn halt(&self) -> Result<()> {
        match self.settled_phase()? {
            Some(phase) if RUNNING.contains(&&*phase) => {
                self.cli.sandbox(&["stop", &self.name]).map(drop)
            }
            // One that never comes up can still be deleted.
            _ => Ok(()),
        }
    }

    /// `delete` can return before it has finished.
    pub fn remove(&self) -> Result<()> {
        if self.phase()?.is_none() {
            return Ok(());
        }
        self.cli.sandbox(&["delete", &self.name])?;
        match self.phase_after(DELETION_PATIENCE, |_| true)? {
            Some(_) => Err(DriverError::StillThere(self.name.clone())),
            None => Ok(()),
        }
    }

    fn settled_phase(&self) -> Result<Option<String>> {
        self.phase_after(SETTLING_PATIENCE, |phase| COMING_UP.contains(&phase))
    }

    /// The phase once it is not a passing one, or once `patience` is over.
    fn phase_after(&self, patience: Duration, passes: fn(&str) -> bool) -> Result<Option<String>> {
        let since = Instant::now();
        loop {
            match self.phase()? {
                Some(phase) if passes(&phase) && since.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                phase => return Ok(phase),
            }
        }
    }

    fn phase(&self) -> Result<Option<String>> {
        self.cli.phase(&label(&self.name))
    }
}

fn label(name: &str) -> String {
    format!("defenseclaw={name}")
}

fn ssh() -> Result<PathBuf> {
    programs::find("ssh", "install OpenSSH's client: sudo apt install openssh-client")
}
