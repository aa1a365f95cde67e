//! What we know about each agent: its manifest, and the shape of its hooks.

pub mod hook;
#[cfg(unix)]
pub mod manifest;

#[cfg(unix)]
pub use manifest::{HookCheck, Manifest, ManifestError};
