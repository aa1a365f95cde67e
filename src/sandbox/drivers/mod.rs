//! Drivers. Each one only makes the room: it starts the guest in isolation, and can end it by force.

mod generated;
pub mod native;

use std::io;

use launchers::wire::Cover;
use serde::{Deserialize, Serialize};

use super::door::Door;
use super::folder::Lock;
use super::{Folder, Record};
use crate::home::Home;
use crate::image::Image;
use crate::workspace::shield::Shield;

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
    pub lock: &'a Lock,
    pub record: &'a Record,
    /// What to mount over a live project, and files that go with it.
    pub shield: &'a Shield,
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

    /// Adds covers to a running sandbox's project. One that is there already is no error.
    pub fn cover(self, folder: &Folder, record: &Record, covers: Vec<Cover>) -> io::Result<()> {
        match self {
            Self::Native => native::cover(folder, record, covers),
        }
    }

    /// Returns once the sandbox has stopped.
    pub fn stop(self, door: Door, manner: Manner) -> miette::Result<()> {
        match self {
            Self::Native => Ok(native::stop(door, manner)?),
        }
    }
}
