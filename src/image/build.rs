//! Assembles an image from its parts, making those that the store lacks.

use std::path::Path;

use jiff::Timestamp;
use launchers::layout::{self, BIN_DIR, GUEST_NAME, HOOK_NAME, LAUNCH_FILE, LAUNCHER_SUFFIX};
use launchers::layout::{GENERATED_DIR, HOME, USER_ID};

use super::error::Result;
use super::fetch::Downloader;
use super::layer::LayerWriter;
use super::recipe::Recipe;
use super::source::Supplier;
use super::store::{Part, Record};
use super::{Note, Request, Store, oci};
use crate::digest::Digest;
use crate::harness::Manifest;
use crate::harness::manifest::Format;

pub static GUEST: &[u8] = include_bytes!(env!("DEFENSECLAW_GUEST_PATH"));

/// Stores all of the image but the record that makes it usable, and returns that record.
pub fn assemble(store: &Store, recipe: &Recipe, request: &Request, note: Note) -> Result<Record> {
    let manifest = recipe.manifest;
    let downloader = Downloader::new(store, note);
    let supplier = Supplier::new(&downloader, manifest, request.from)?;

    let mut parts = Vec::new();
    if let Some((key, foreign)) = &recipe.foreign {
        parts.push(store.part(key, note, |work| foreign.import(&downloader, work))?);
    }
    for (key, name, source) in &recipe.sources {
        parts.push(store.part(key, note, |work| supplier.layer(name, source, work))?);
    }
    parts.push(store.part(&recipe.top, note, |work| top_layer(store, manifest, work))?);

    let annotations = annotations(recipe, &parts);
    let env: Vec<String> = parts.iter().flat_map(|part| part.env.clone()).collect();
    let diff_ids = parts.iter().flat_map(|part| part.diff_ids.clone()).collect();
    let layers: Vec<_> = parts.into_iter().flat_map(|part| part.layers).collect();
    let config = oci::Config {
        platform: oci::Platform::ours(),
        config: Some(oci::Execution {
            env: Some(env.clone()),
            user: Some(format!("{USER_ID}:{USER_ID}")),
            working_dir: Some(HOME.into()),
        }),
        rootfs: oci::RootFs { kind: oci::LAYERS.into(), diff_ids },
    };
    let config = store.add_document(oci::CONFIG, &config)?;
    let blobs = layers.iter().chain([&config]).map(|blob| blob.digest).collect();
    let size = layers.iter().map(|layer| layer.size).sum();

    let document = oci::Manifest {
        schema_version: 2,
        media_type: oci::MANIFEST.into(),
        config,
        layers,
        annotations: Some(annotations),
    };
    Ok(Record {
        format: Format,
        harness: manifest.name.clone(),
        version: manifest.version.clone(),
        base: recipe.base.clone(),
        manifest: store.add_document(oci::MANIFEST, &document)?,
        size,
        built: Timestamp::now(),
        env,
        parts: recipe.parts(),
        blobs,
        downloads: manifest.sources.values().flat_map(|source| source.pins()).collect(),
    })
}

/// Inputs are listed by content alone, so that the digest does not depend on where they came from.
fn annotations(recipe: &Recipe, parts: &[Part]) -> oci::Annotations {
    let manifest = recipe.manifest;
    let list =
        |digests: &[Digest]| digests.iter().map(Digest::to_string).collect::<Vec<_>>().join(",");
    let base = recipe.foreign.as_ref().and(parts.first());
    let sources = manifest.sources.iter();
    let inputs = sources
        .map(|(name, source)| (format!("source.{name}"), list(&source.pins())))
        .chain(base.map(|base| ("base".into(), list(&base.diff_ids))))
        .chain([("guest".into(), format!("sha256:{}", env!("DEFENSECLAW_GUEST_SHA256")))]);
    inputs
        .map(|(name, digests)| (format!("{}{name}", oci::INPUT), digests))
        .chain([(oci::TITLE.into(), manifest.title.clone())])
        .chain(manifest.version.clone().map(|version| (oci::VERSION.into(), version)))
        .collect()
}

/// The guest, the names that it answers to, and the manifest's own files.
fn top_layer(store: &Store, manifest: &Manifest, work: &Path) -> Result<Part> {
    let mut layer = LayerWriter::new("the manifest", work)?;
    layer.add_writable_folder(HOME.as_ref(), 0o755, USER_ID)?;
    // Where nothing can be mounted, the guest writes here before it gives up the right to.
    layer.add_writable_folder(GENERATED_DIR.as_ref(), 0o1777, 0)?;
    for (path, text) in layout::system_files(USER_ID, USER_ID) {
        layer.add_bytes(path.as_ref(), false, text.as_bytes())?;
    }
    layer.add_symlink(layout::GIT_CONFIG_LINK.0.as_ref(), layout::GIT_CONFIG_LINK.1.as_ref())?;
    let bin = Path::new(BIN_DIR);
    layer.add_bytes(&bin.join(GUEST_NAME), true, GUEST)?;
    for name in [HOOK_NAME, &format!("{}{LAUNCHER_SUFFIX}", manifest.name)] {
        layer.add_symlink(&bin.join(name), Path::new(GUEST_NAME))?;
    }
    layer.add_symlink(layout::ACCOUNT_SHELL.as_ref(), &bin.join(GUEST_NAME))?;
    layer.add_bytes(Path::new(LAUNCH_FILE), false, &serde_json::to_vec(&manifest.launch)?)?;
    for (path, text) in &manifest.files {
        layer.add_bytes(Path::new(path), text.starts_with("#!"), text.as_bytes())?;
    }
    layer.finish(store)
}
