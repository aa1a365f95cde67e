//! Writes other people's images, to use as bases.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::archive::{Tar, sha256};
use crate::support::{Server, World};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// An OCI layout with one tagged entry, `base`.
#[derive(Default)]
pub struct Layout {
    /// By digest, in hexadecimal.
    pub blobs: BTreeMap<String, Vec<u8>>,
    pub top: Value,
}

impl Layout {
    pub fn of(layers: &[Tar]) -> Self {
        let mut layout = Self::default();
        layout.top = layout.image(ARCHITECTURE, layers);
        layout
    }

    /// An index of one image for each architecture, whose `/arch` holds that name.
    pub fn for_architectures(architectures: &[&str]) -> Self {
        let mut layout = Self::default();
        let images = architectures.iter().map(|architecture| {
            let mut image =
                layout.image(architecture, &[Tar::default().file("arch", 0o644, architecture)]);
            image["platform"] = json!({"os": "linux", "architecture": architecture});
            image
        });
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": images.collect::<Vec<_>>()});
        layout.top = layout.blob(INDEX, index.to_string().into());
        layout
    }

    pub fn image(&mut self, architecture: &str, layers: &[Tar]) -> Value {
        let diff_ids: Vec<_> =
            layers.iter().map(|tar| format!("sha256:{}", sha256(tar.plain()))).collect();
        let config = json!({
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": ["PATH=/opt/bin:/bin", "GREETING=a=b"]},
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        let config =
            self.blob("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let layers = layers
            .iter()
            .map(|tar| self.blob("application/vnd.oci.image.layer.v1.tar+gzip", tar.gzip()));
        let layers: Vec<_> = layers.collect();
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        self.blob(MANIFEST, manifest.to_string().into())
    }

    pub fn digest(&self) -> &str {
        self.top["digest"].as_str().unwrap()
    }

    pub fn write(&self, world: &World, name: &str) -> PathBuf {
        let folder = world.project.join(name);
        for (path, bytes) in self.files() {
            world.write(&folder.join(Path::new(&path)), bytes);
        }
        folder
    }

    pub fn archive(&self) -> Tar {
        self.files()
            .into_iter()
            .fold(Tar::default(), |tar, (path, bytes)| tar.file(&path, 0o644, bytes))
    }

    /// Serves it as a registry would serve `team/base:1`, and gives the paths.
    pub fn serve(&self, server: &Server) -> Vec<String> {
        let mut paths = Vec::new();
        let by_digest = self.blobs.iter().flat_map(|(digest, bytes)| {
            ["manifests", "blobs"].map(|kind| (format!("{kind}/sha256:{digest}"), bytes))
        });
        let tagged = ("manifests/1".into(), &self.blobs[&self.digest()["sha256:".len()..]]);
        for (path, bytes) in by_digest.chain([tagged]) {
            let path = format!("/v2/team/base/{path}");
            server.serve(&path, bytes);
            paths.push(path);
        }
        paths
    }

    fn files(&self) -> Vec<(String, Vec<u8>)> {
        let mut top = self.top.clone();
        top["annotations"] = json!({"org.opencontainers.image.ref.name": "base"});
        let index = json!({"schemaVersion": 2, "manifests": [top]}).to_string();
        let blobs = self
            .blobs
            .iter()
            .map(|(digest, bytes)| (format!("blobs/sha256/{digest}"), bytes.clone()));
        let marker = ("oci-layout".into(), br#"{"imageLayoutVersion":"1.0.0"}"#.into());
        blobs.chain([marker, ("index.json".into(), index.into())]).collect()
    }

    pub fn blob(&mut self, media_type: &str, bytes: Vec<u8>) -> Value {
        let (digest, size) = (sha256(&bytes), bytes.len());
        self.blobs.insert(digest.clone(), bytes);
        json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size})
    }
}

pub fn small_base() -> Layout {
    Layout::of(&[Tar::default().folder("etc", 0o755).file("etc/os-release", 0o644, "small")])
}
