//! Where a sandbox is, outside its folder.
//!
//! It is written before anything is made there, and apart from the record. So `stop` and `delete`
//! find everything, after a kill at any moment and whatever the environment says by then.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::error::{DriverError, Result};
use super::{docker, microvm, openshell};
use crate::harness::manifest::Format;
use crate::sandbox::Folder;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    Docker(docker::Place),
    Microvm,
    Openshell(openshell::Place),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: Format,
    place: Placement,
}

impl Placement {
    pub fn read(folder: &Folder) -> Result<Option<Self>> {
        match fs_err::read(file(folder)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(serde_json::from_slice::<Stored>(&read?)?.place)),
        }
    }

    pub fn write(self, folder: &Folder) -> Result<()> {
        let next = folder.path().join("placement.next");
        fs_err::write(&next, serde_json::to_vec_pretty(&Stored { format: Format, place: self })?)?;
        Ok(fs_err::rename(next, file(folder))?)
    }

    /// Ends all that runs there.
    pub fn halt(folder: &Folder) -> Result<()> {
        Self::clear(folder, |placement| match placement {
            Self::Docker(place) => place.halt(),
            Self::Microvm => microvm::halt(folder),
            Self::Openshell(place) => place.halt(),
        })
    }

    /// Removes what a halted sandbox keeps there.
    pub fn remove(folder: &Folder) -> Result<()> {
        Self::clear(folder, |placement| match placement {
            Self::Docker(place) => place.remove(),
            Self::Microvm => Ok(()),
            Self::Openshell(place) => place.remove(),
        })
    }

    fn clear(folder: &Folder, clear: impl FnOnce(Self) -> Result<()>) -> Result<()> {
        let cleared = Self::read(folder).and_then(|placement| placement.map_or(Ok(()), clear));
        cleared
            .map_err(|error| DriverError::Remains { placement: file(folder), source: error.into() })
    }
}

pub fn exists(folder: &Folder) -> bool {
    file(folder).exists()
}

fn file(folder: &Folder) -> PathBuf {
    folder.path().join("placement.json")
}
