//! Turns a request into the keys of an image and its parts. It runs at every start of a sandbox,
//! so it hashes descriptions and never contents.

use serde::Serialize;

use super::base::{self, Base, Foreign};
use super::error::{ImageError, Result};
use super::{Note, Request, Store};
use crate::digest::Digest;
use crate::harness::manifest::{Manifest, Source};

/// Raise this when the same inputs start to give other bytes, so that cached parts are built anew.
const BUILDER_VERSION: u32 = 1;

/// Names a thing in the store by everything that it was made from.
pub type Key = String;

pub fn key(inputs: &impl Serialize) -> Result<Key> {
    let described = serde_json::to_vec(&(BUILDER_VERSION, std::env::consts::ARCH, inputs))?;
    let mut key = Digest::of(&described).hex();
    // Paths of layers share one page of mount options.
    key.truncate(32);
    Ok(key)
}

pub struct Recipe<'a> {
    pub key: Key,
    pub manifest: &'a Manifest,
    pub base: Base,
    pub foreign: Option<(Key, Foreign)>,
    pub sources: Vec<(Key, &'a str, &'a Source)>,
    pub top: Key,
}

impl<'a> Recipe<'a> {
    pub fn new(store: &Store, request: &Request<'a>, note: Note) -> Result<Self> {
        let manifest = request.manifest;
        let base = base::able_to_run(store, request.base, manifest, note);
        let foreign = match base.foreign(store.home())? {
            Some(foreign) => Some((foreign.key()?, foreign)),
            None => None,
        };
        let sources = manifest.sources.iter();
        let sources =
            sources.map(|(name, source)| Ok((source_key(name, source)?, &**name, source)));
        let sources = sources.collect::<Result<_>>()?;
        let guest = env!("DEFENSECLAW_GUEST_SHA256");
        let top = key(&(guest, &manifest.name, &manifest.launch, &manifest.files))?;

        let mut recipe = Self { key: Key::new(), manifest, base, foreign, sources, top };
        let names: Vec<_> = manifest.sources.keys().collect();
        let described = (&manifest.title, &manifest.version, &manifest.check, names);
        recipe.key = key(&(recipe.parts(), &recipe.base, described))?;
        Ok(recipe)
    }

    /// From the bottom to the top.
    pub fn parts(&self) -> Vec<Key> {
        let base = self.foreign.iter().map(|(key, _)| key);
        let sources = self.sources.iter().map(|(key, ..)| key);
        base.chain(sources).chain([&self.top]).cloned().collect()
    }
}

/// Addresses are left out: a mirror serves the same bytes.
fn source_key(name: &str, source: &Source) -> Result<Key> {
    match (source, source.pins()) {
        (_, pins) if pins.is_empty() => Err(ImageError::NoArchive(name.into())),
        (Source::Archive { unpack, .. }, pins) => key(&(pins, unpack)),
        (Source::Files { files, .. }, pins) => {
            let places: Vec<_> = files.iter().map(|(path, file)| (path, file.executable)).collect();
            key(&(pins, places))
        }
    }
}
