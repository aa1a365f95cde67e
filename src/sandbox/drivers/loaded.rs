//! Which engines have our images, so that `teardown` finds them whatever the environment says by then.

use std::path::PathBuf;

use bollard::query_parameters::RemoveImageOptions;
use serde::{Deserialize, Serialize};

use super::Room;
use super::docker::{Endpoint, unless_absent};
use super::error::Result;
use crate::digest::Digest;
use crate::egress::stored;
use crate::home::{Home, create_private_dir};

#[derive(Serialize, Deserialize)]
pub struct Loaded {
    pub engine: Endpoint,
    pub image: String,
}

/// Gives the name of the room's image in the engine, and loads it unless it is there.
pub(super) fn ensure(engine: &Endpoint, room: &Room) -> Result<String> {
    let loaded = Loaded { engine: engine.clone(), image: room.image.engine_name() };
    let file = folder(room.home).join(Digest::of(&serde_json::to_vec(&loaded)?).hex());
    if !file.exists() {
        create_private_dir(&folder(room.home))?;
        stored::write(&file, &loaded)?;
    }
    engine.connect()?.ensure_loaded(room.home, room.image, room.note)
}

impl Loaded {
    pub fn all(home: &Home) -> Vec<Self> {
        let files = folder(home).read_dir().into_iter().flatten().flatten();
        files.filter_map(|file| stored::read(&file.path()).ok().flatten()).collect()
    }

    /// It fails while a container uses the image.
    pub fn remove(&self) -> Result<()> {
        let client = self.engine.connect()?;
        let removing = client.docker.remove_image(&self.image, None::<RemoveImageOptions>, None);
        unless_absent(client.runtime.block_on(removing)).map(drop)
    }
}

fn folder(home: &Home) -> PathBuf {
    home.store().join("loaded")
}
