//! Drivers. Each one only makes the room: it starts the guest in isolation, and can end it by force.

mod choice;
mod docker;
mod error;
mod generated;
pub mod loaded;
mod microvm;
#[cfg_attr(not(target_os = "linux"), path = "no_native.rs")]
pub mod native;
mod openshell;
mod placement;
mod programs;
pub mod relay;

use std::io;
use std::time::Duration;

use launchers::layout::{BIN_DIR, GUEST_NAME};
use launchers::wire::Cover;
use serde::{Deserialize, Serialize};

pub use self::choice::{FALLBACKS, first_fallback, is_on_chosen_engine};
pub use self::error::DriverError;
use super::door::Door;
use super::folder::Lock;
use super::toolchains::Toolchains;
use super::{Folder, Record};
use crate::home::Home;
use crate::image::Image;
use crate::workspace::shield::Shield;

/// The agent's id on the host when root starts the sandbox. It is in a range that systemd leaves
/// unused, above those that accounts, subordinate ids and containers are given.
const UNPRIVILEGED_ID: u32 = 0x7000_dc00;
/// How long a sandbox on another machine outlasts the line to it.
const REMOTE_PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    #[default]
    Native,
    Docker,
    Microvm,
    Openshell,
}

pub struct Room<'a> {
    pub home: &'a Home,
    pub folder: &'a Folder,
    pub lock: &'a Lock,
    pub record: &'a Record,
    /// What to mount over a live project, and files that go with it.
    pub shield: &'a Shield,
    pub image: &'a Image,
    pub note: &'a dyn Fn(&str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// Its processes get a moment to end by themselves.
    Gentle,
    Forced,
}

/// A start that has gone as far as it can without the project.
pub enum Begun {
    Native(native::Begun),
    Docker,
    Microvm,
    Openshell,
}

impl Begun {
    /// Starts the guest, which ends by itself unless the returned stream's request keeps it.
    pub fn start(self, room: &Room) -> miette::Result<Door> {
        match self {
            Self::Native(begun) => Ok(native::start(begun, room)?),
            Self::Docker => Ok(docker::start(room)?),
            Self::Microvm => Ok(microvm::start(room)?),
            Self::Openshell => Ok(openshell::start(room)?),
        }
    }
}

impl Driver {
    pub fn begin(
        self,
        folder: &Folder,
        lock: &Lock,
        record: &Record,
        image: &Image,
    ) -> miette::Result<Begun> {
        Ok(match self {
            Self::Native => Begun::Native(native::begin(folder, lock, record, image)?),
            Self::Docker => Begun::Docker,
            Self::Microvm => Begun::Microvm,
            Self::Openshell => Begun::Openshell,
        })
    }

    /// Adds covers to a running sandbox's project. One that is there already is no error.
    pub fn cover(self, folder: &Folder, record: &Record, covers: Vec<Cover>) -> io::Result<()> {
        match self {
            Self::Native => native::cover(folder, record, covers),
            Self::Docker => docker::cover(folder, covers).map_err(io::Error::other),
            Self::Microvm | Self::Openshell => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Moves the package managers' settings to places where this driver can put files.
    pub fn place(self, toolchains: Toolchains) -> Toolchains {
        if self == Self::Openshell { openshell::files::relocate(toolchains) } else { toolchains }
    }
}

/// Returns once the sandbox has stopped. It reads no record, which may be damaged.
pub fn stop(folder: &Folder, manner: Manner) -> miette::Result<()> {
    match Door::open(folder)? {
        Some(door) if !placement::exists(folder) => Ok(native::stop(door, manner)?),
        door => Ok(relay::stop(folder, door, manner)?),
    }
}

fn guest_command(role: &str) -> Vec<String> {
    vec![format!("{BIN_DIR}/{GUEST_NAME}"), role.into()]
}
