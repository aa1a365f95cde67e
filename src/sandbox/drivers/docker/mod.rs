//! The docker driver: a container for each start, on Docker or Podman, here or elsewhere.

mod connection;
mod container;
pub mod engine;

use std::time::{Duration, Instant};

use bollard::errors::Error;
use bollard::query_parameters::{RemoveContainerOptions, RemoveVolumeOptions};
use serde::{Deserialize, Serialize};

pub use self::connection::Launch;
use self::engine::{Client, Endpoint, unless_absent};
use super::error::{DriverError, Result};
use super::placement::Placement;
use super::{REMOTE_PATIENCE, Room, generated, relay};
use crate::sandbox::door::Door;

/// On a live project, a sandbox whose relay was killed must not go on for long.
const LOCAL_PATIENCE: Duration = Duration::from_secs(10);
const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    endpoint: Endpoint,
    container: String,
    /// Holds the home, on an engine that cannot mount it.
    volume: Option<String>,
}

pub fn start(room: &Room) -> Result<Door> {
    let endpoint = match Placement::read(room.folder)? {
        Some(Placement::Docker(place)) => place.endpoint,
        _ => Endpoint::from_env()?,
    };
    let traits = endpoint.traits()?;
    if !traits.shares_files && !room.record.resolved.is_copy {
        return Err(DriverError::CannotMount(endpoint.host));
    }
    // The engine would only warn.
    if room.record.options.memory.is_some() && !traits.can_limit_memory {
        return Err(DriverError::NoLimit("--memory"));
    } else if room.record.options.cpu.is_some() && !traits.can_limit_cpu {
        return Err(DriverError::NoLimit("--cpu"));
    }
    let image = endpoint.connect()?.ensure_loaded(room.home, room.image, room.note)?;

    let name = format!("defenseclaw-{}", room.record.id);
    let patience = if endpoint.is_local() { LOCAL_PATIENCE } else { REMOTE_PATIENCE };
    let place =
        Place { endpoint, volume: (!traits.shares_files).then(|| name.clone()), container: name };
    let ids = container::agent_ids(room, &traits)?;
    let container = container::describe(room, &place, &traits, image, ids)?;

    let files = if traits.shares_files { Vec::new() } else { generated::unmounted(room)? };
    let mut setup = relay::setup(room, files, patience);
    setup.refuse_setid = ids.0 == 0 && !traits.maps_root_to_user;
    let launch = relay::Launch::Docker(Launch { place: place.clone(), container }.into());
    relay::start(room, Placement::Docker(place), launch, setup)
}

impl Place {
    pub fn halt(&self) -> Result<()> {
        let Client { docker, runtime } = self.endpoint.connect()?;
        let options = || Some(RemoveContainerOptions { force: true, ..Default::default() });
        patiently(|| runtime.block_on(docker.remove_container(&self.container, options())))
    }

    pub fn remove(&self) -> Result<()> {
        let Some(volume) = &self.volume else { return Ok(()) };
        let Client { docker, runtime } = self.endpoint.connect()?;
        patiently(|| runtime.block_on(docker.remove_volume(volume, None::<RemoveVolumeOptions>)))
    }
}

/// The engine reports a conflict while it is removing the container by itself.
fn patiently(remove: impl Fn() -> std::result::Result<(), Error>) -> Result<()> {
    let since = Instant::now();
    loop {
        match remove() {
            Err(Error::DockerResponseServerError { status_code: 409 | 500, .. })
                if since.elapsed() < REMOVAL_PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(2).max(since.elapsed() / 20));
            }
            result => return unless_absent(result).map(drop),
        }
    }
}
