//! Builds and stores OCI images, without an engine.
//!
//! An image is a stack of parts: a base, one part for each of the manifest's sources, and the guest
//! with its configuration. A part is kept both as OCI blobs and as an unpacked folder, under a key
//! made from its inputs, so images share whatever they have in common.

mod base;
mod build;
mod error;
mod export;
mod fetch;
pub mod kernel;
mod layer;
mod oci;
mod push;
mod recipe;
mod source;
mod store;
mod unpack;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::base::{Base, BaseError, Reference};
pub use self::build::GUEST;
pub use self::error::ImageError;
pub use self::fetch::pin;
pub(crate) use self::layer::header;
pub use self::store::{Prune, Removed, Store, Summary};
use crate::harness::Manifest;

/// Tells the user one line.
type Note<'a> = &'a dyn Fn(&str);

pub struct Request<'a> {
    pub manifest: &'a Manifest,
    pub base: &'a Base,
    /// Files to use in place of downloads. They are recognised by their digests.
    pub from: &'a [PathBuf],
}

#[derive(Clone, Debug)]
pub struct Image {
    /// Of the OCI manifest, as `sha256:HEX`.
    pub digest: String,
    /// The harness and the start of the digest.
    pub tag: String,
    /// The base in use, which is `pinned` where `host` could not run the harness.
    pub base: Base,
    /// Unpacked folders without whiteouts, topmost first. The `host` base has none.
    pub layers: Vec<PathBuf>,
    /// The base's environment.
    pub env: Vec<(String, String)>,
    /// Where the host can execute the image's guest.
    pub guest: PathBuf,
    /// A lock that keeps `prune` and `rm` away.
    _lease: Arc<store::Lock>,
}
