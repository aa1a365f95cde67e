//! The docker driver: a container for each start, on Docker or Podman, here or elsewhere.

mod connection;
mod container;
mod covers;
mod endpoint;
mod engine;
mod settings;

use std::time::Duration;

use bollard::query_parameters::{RemoveImageOptions, RemoveVolumeOptions};
use launchers::wire::Cover;
use serde::{Deserialize, Serialize};

pub use self::connection::Launch;
pub use self::endpoint::Endpoint;
pub use self::engine::unless_absent;
use super::error::{DriverError, Result};
use super::placement::Placement;
use super::{REMOTE_PATIENCE, Room, generated, relay};
use crate::sandbox::Folder;
use crate::sandbox::door::Door;

/// On a live project, a sandbox whose relay was killed must not go on for long.
const LOCAL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    endpoint: Endpoint,
    container: String,
    /// Holds the home, on an engine that cannot mount it.
    volume: Option<String>,
}

pub fn start(room: &Room) -> Result<Door> {
    let endpoint = endpoint_of(Some(room.folder))?;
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
    let image = super::loaded::ensure(&endpoint, room)?;

    let name = format!("defenseclaw-{}", room.record.id);
    let patience = if endpoint.is_local() { LOCAL_PATIENCE } else { REMOTE_PATIENCE };
    let place =
        Place { endpoint, volume: (!traits.shares_files).then(|| name.clone()), container: name };
    let ids = container::agent_ids(room, &traits)?;
    let container = container::describe(room, &place, &traits, image, ids)?;

    let files = if traits.shares_files { Vec::new() } else { generated::unmounted(room)? };
    let mut setup = relay::setup(room, Vec::new(), patience);
    setup.refuse_setid = ids.0 == 0 && !traits.maps_root_to_user;
    let launch = relay::Launch::Docker(Launch { place: place.clone(), container, files }.into());
    let door = relay::start(room, Placement::Docker(place.clone()), launch, setup)?;

    // Nothing runs until the door is used.
    let rest = room.shield.covers.iter().filter(|cover| !covers::is_for_engine(cover));
    let rest: Vec<_> = rest.cloned().collect();
    if !rest.is_empty() {
        place.cover(rest)?;
    }
    Ok(door)
}

pub fn cover(folder: &Folder, covers: Vec<Cover>) -> Result<()> {
    match Placement::read(folder)? {
        Some(Placement::Docker(place)) => place.cover(covers),
        _ => Err(DriverError::CannotCover("the sandbox has no container".into())),
    }
}

/// A sandbox keeps its engine for life.
pub fn endpoint_of(existing: Option<&Folder>) -> Result<Endpoint> {
    match existing.map(Placement::read).transpose()?.flatten() {
        Some(Placement::Docker(place)) => Ok(place.endpoint),
        _ => Endpoint::from_env(),
    }
}

impl Place {
    pub fn is_on_chosen_engine(&self) -> bool {
        Endpoint::from_env().is_ok_and(|chosen| chosen.host == self.endpoint.host)
    }

    pub fn halt(&self) -> Result<()> {
        let client = self.endpoint.connect()?;
        if self.volume.is_none() {
            client.remove_container(&self.mounter())?;
            return client.remove_container(&self.container);
        }
        client.remove_container(&self.container)?;
        let image = self.settings_image();
        client.patiently(|| client.docker.remove_image(&image, None::<RemoveImageOptions>, None))
    }

    pub fn remove(&self) -> Result<()> {
        let Some(volume) = &self.volume else { return Ok(()) };
        let client = self.endpoint.connect()?;
        client.patiently(|| client.docker.remove_volume(volume, None::<RemoveVolumeOptions>))
    }
}
