//! Brings someone else's image into the store: picks this machine's platform, checks every digest,
//! keeps the layers' blobs as they are, and flattens them into one folder.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::flatten::Flattener;
use super::{Reference, local};
use crate::digest::Digest;
use crate::image::Store;
use crate::image::error::{ImageError, Result, verify};
use crate::image::fetch::{Downloader, Registry};
use crate::image::oci::{self, Descriptor};
use crate::image::recipe::{self, Key};
use crate::image::store::{Part, disk};
use crate::image::unpack::MAX_BASE_BYTES;

const MAX_NESTED_INDEXES: usize = 7;
const MAX_LAYERS: usize = 256;

pub enum Foreign {
    Registry(Reference),
    Local(PathBuf),
}

/// A place that holds an image's blobs.
pub trait Blobs {
    /// An index, a manifest or a configuration, which the caller checks against its digest.
    fn document(&self, descriptor: &Descriptor) -> Result<Vec<u8>>;
    /// Checks a layer against its digest and puts it among the store's blobs.
    fn store_layer(&self, descriptor: &Descriptor) -> Result<()>;
}

/// An image whose layers are among the store's blobs.
pub struct Fetched {
    pub config: oci::Config,
    pub layers: Vec<Descriptor>,
}

impl Foreign {
    pub fn key(&self) -> Result<Key> {
        match self {
            Self::Registry(reference) => match reference.digest {
                Some(digest) => recipe::key(&digest),
                None => recipe::key(&reference.to_string()),
            },
            Self::Local(path) => recipe::key(&(path.to_string_lossy(), local::stamp(path)?)),
        }
    }

    pub fn import(&self, downloader: &Downloader, work: &Path) -> Result<Part> {
        let (name, fetched) = match self {
            Self::Registry(reference) => {
                let name = reference.to_string();
                let registry = Registry::new(downloader, reference)?;
                let fetched = fetch(&name, &registry, registry.top_document()?)?;
                (name, fetched)
            }
            Self::Local(path) => {
                (path.display().to_string(), local::fetch(downloader.store, path, work)?)
            }
        };
        flatten(downloader.store, &name, fetched, work)
    }
}

/// Follows `document`, an index or a manifest, to the image for this machine.
pub fn fetch(name: &str, blobs: &dyn Blobs, mut document: Vec<u8>) -> Result<Fetched> {
    let checked = |descriptor: &Descriptor| {
        let bytes = blobs.document(descriptor)?;
        verify(&format!("a document of {name}"), descriptor.digest, Digest::of(&bytes))?;
        Ok::<_, ImageError>(bytes)
    };
    for _ in 0..=MAX_NESTED_INDEXES {
        if parse::<serde_json::Value>(name, &document)?.get("manifests").is_some() {
            let index: oci::Index = parse(name, &document)?;
            document = checked(choose(name, &index.manifests)?)?;
            continue;
        }
        let manifest: oci::Manifest = parse(name, &document)?;
        let config = parse_config(name, &checked(&manifest.config)?, manifest.layers.len())?;
        let size = manifest.layers.iter().fold(0u64, |sum, layer| sum.saturating_add(layer.size));
        if size > MAX_BASE_BYTES {
            return Err(ImageError::TooLarge { what: name.into(), limit: MAX_BASE_BYTES });
        }
        manifest.layers.iter().try_for_each(|layer| blobs.store_layer(layer))?;
        return Ok(Fetched { config, layers: manifest.layers });
    }
    Err(ImageError::bad_base(name, format!("its indexes nest over {MAX_NESTED_INDEXES} deep")))
}

pub fn parse<T: DeserializeOwned>(name: &str, document: &[u8]) -> Result<T> {
    serde_json::from_slice(document).map_err(|error| ImageError::bad_base(name, error))
}

/// Refuses an image that cannot be used, before its layers are fetched.
pub fn parse_config(name: &str, document: &[u8], layers: usize) -> Result<oci::Config> {
    let config: oci::Config = parse(name, document)?;
    if !config.platform.runs_here() {
        return Err(wrong_platform(name, [&config.platform]));
    }
    if layers > MAX_LAYERS {
        return Err(ImageError::bad_base(name, format!("it has over {MAX_LAYERS} layers")));
    }
    if config.rootfs.diff_ids.len() != layers {
        return Err(ImageError::bad_base(
            name,
            "its manifest and configuration list different layers",
        ));
    }
    Ok(config)
}

fn choose<'a>(name: &str, entries: &'a [Descriptor]) -> Result<&'a Descriptor> {
    let fits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(oci::Platform::runs_here);
    let tag = |entry: &'a Descriptor| entry.annotations.as_ref()?.get(oci::REF_NAME);
    // The lowest variant of a processor runs on all of them.
    let variant =
        |entry: &&Descriptor| entry.platform.as_ref().map(|platform| platform.variant.clone());
    let Some(chosen) =
        entries.iter().filter(fits).min_by_key(|entry| (variant(entry).is_none(), variant(entry)))
    else {
        return Err(wrong_platform(
            name,
            entries.iter().filter_map(|entry| entry.platform.as_ref()),
        ));
    };
    let is_rival =
        |other: &'a Descriptor| other.digest != chosen.digest && tag(other) != tag(chosen);
    if entries.iter().filter(fits).any(|other| tag(other).is_some() && is_rival(other)) {
        return Err(several_images(name));
    }
    Ok(chosen)
}

pub fn several_images(name: &str) -> ImageError {
    ImageError::bad_base(name, "it holds several images; save the one that you want on its own")
}

fn wrong_platform<'a>(
    name: &str,
    offered: impl IntoIterator<Item = &'a oci::Platform>,
) -> ImageError {
    let offered: Vec<String> = offered.into_iter().map(ToString::to_string).collect();
    let wanted = oci::Platform::ours().to_string();
    ImageError::WrongPlatform { base: name.into(), wanted, offered: offered.join(", ") }
}

fn flatten(store: &Store, name: &str, fetched: Fetched, work: &Path) -> Result<Part> {
    let diff_ids = fetched.config.rootfs.diff_ids;
    let mut flattener = Flattener::new(name, Part::root(work))?;
    let mut layers = Vec::new();
    for (layer, diff_id) in fetched.layers.iter().zip(&diff_ids) {
        let blob = fs_err::File::open(store.blob_path(layer.digest))?;
        let size = blob.metadata()?.len();
        let compression = flattener.apply(blob, *diff_id)?;
        layers.push(Descriptor::new(&format!("{}{compression}", oci::LAYER), layer.digest, size));
    }
    disk::sync_file_system(work)?;
    let env = fetched.config.config.and_then(|execution| execution.env);
    Ok(Part::new(layers, diff_ids, env.unwrap_or_default()))
}
