//! Drivers. Each one only makes the room: it starts the guest in isolation, and can end it by force.

mod generated;
pub mod native;

use serde::{Deserialize, Serialize};

use super::door::Door;
use super::{Folder, Record};
use crate::home::Home;
use crate::image::Image;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    #[default]
    Native,
}

pub struct Room<'a> {
    pub home: &'a Home,
    pub folder: &'a Folder,
    pub record: &'a Record,
    pub image: &'a Image,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// Its processes get a moment to end by themselves.
    Gentle,
    Forced,
}

impl Driver {
    /// Starts the guest, which ends by itself unless the returned stream's request keeps it.
    pub fn start(self, room: &Room) -> miette::Result<Door> {
        match self {
            Self::Native => Ok(native::start(room)?),
        }
    }

    /// Returns once the sandbox has stopped.
    pub fn stop(self, door: Door, manner: Manner) -> miette::Result<()> {
        match self {
            Self::Native => Ok(native::stop(door, manner)?),
        }
    }
}
