//! Brings someone else's image into the store: picks this machine's platform, checks every digest,
//! keeps the layers' blobs as they are, and flattens them into one folder.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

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
        if let Some(best) = candidates(name, &document)?.first() {
            document = checked(best)?;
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
    if config.rootfs.kind != oci::LAYERS {
        return Err(ImageError::bad_base(name, "its root file system is not made of layers"));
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

/// The entries of an index that may run here, the best first. Any other document has none.
pub fn candidates(name: &str, document: &[u8]) -> Result<Vec<Descriptor>> {
    let document: Value = parse(name, document)?;
    let Some(entries) = document["manifests"].as_array() else { return Ok(Vec::new()) };
    // An index may also list signatures, bills of materials and things of kinds yet to come.
    let is_image = |entry: &&Value| {
        entry["mediaType"].as_str().is_none_or(|kind| oci::MANIFEST_TYPES.contains(&kind))
            && entry["artifactType"].as_str().is_none_or(|kind| oci::CONFIG_TYPES.contains(&kind))
    };
    let images: Vec<_> = entries.iter().filter(is_image).map(Descriptor::deserialize).collect();
    let fits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(oci::Platform::runs_here);
    let mut fitting: Vec<_> = images.iter().flatten().filter(fits).cloned().collect();
    // The lowest variant of a processor runs on all of them.
    fitting.sort_by_key(|entry| {
        (entry.platform.is_none(), entry.platform.as_ref().and_then(|it| it.variant.clone()))
    });
    if !fitting.is_empty() {
        return Ok(fitting);
    }
    Err(match images.iter().find_map(|image| image.as_ref().err()) {
        Some(error) => ImageError::bad_base(name, error),
        None if images.is_empty() => ImageError::bad_base(name, "its index lists no image"),
        None => wrong_platform(name, images.iter().flatten().filter_map(|it| it.platform.as_ref())),
    })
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
