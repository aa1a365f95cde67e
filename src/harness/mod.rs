//! What we know about each agent: its manifest, and the shape of its hooks.

pub mod hook;
pub mod manifest;

pub use manifest::{HookCheck, Manifest, ManifestError};
