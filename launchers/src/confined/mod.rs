//! Reads and changes a tree that an agent can write, and follows no link in it.
//!
//! The host uses it on a live project. For a copy, the guest does the same on the host's behalf.

mod edit;
mod root;
pub mod service;

use std::ffi::OsString;

pub use edit::{Edit, UNFINISHED};
pub use root::{Root, is_absent};
use serde::{Deserialize, Serialize};

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub name: OsString,
    pub kind: Kind,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link(OsString),
    Socket,
    /// A pipe or a device.
    Special,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The permission bits alone.
    pub mode: u32,
    pub owner: (u32, u32),
    pub size: u64,
    pub inode: u64,
    /// In nanoseconds, like `changed`.
    pub modified: i64,
    pub changed: i64,
}

/// Whether `name` is one step down, as all that a folder really lists is.
pub fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}
