//! Writes an image as one archive, which is both an OCI archive and what `docker save` writes.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::Path;

use serde_json::json;
use tar::EntryType;

use super::error::Result;
use super::layer::header;
use super::oci::{self, Descriptor};
use super::store::BulkFile;
use super::unpack::Verified;
use super::{Image, Store};
use crate::digest::Digest;

/// Docker would look a name without a host up on its own registry.
const ENGINE_REPOSITORY: &str = "localhost/defenseclaw";

/// An image's manifest, as its digest names it and as it reads.
pub(super) struct Contents {
    pub descriptor: Descriptor,
    pub bytes: Vec<u8>,
    pub manifest: oci::Manifest,
}

impl Contents {
    /// The layers and the configuration, each once.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        let mut seen = BTreeSet::new();
        let blobs = self.manifest.layers.iter().chain([&self.manifest.config]);
        blobs.filter(move |blob| seen.insert(blob.digest))
    }
}

impl Image {
    /// What a container engine calls the image once it has loaded the archive.
    pub fn engine_name(&self) -> String {
        format!("{ENGINE_REPOSITORY}:{}", self.tag)
    }
}

impl Store {
    /// Replaces `file` only with a whole archive.
    pub fn export_to_file(&self, image: &Image, file: &Path) -> Result<()> {
        if file.metadata().is_ok_and(|found| !found.is_file()) {
            return self.export(image, fs_err::OpenOptions::new().write(true).open(file)?);
        }
        let folder = std::path::absolute(file)?.with_file_name("");
        let (staged, path) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
        let mut staged = BulkFile::new(fs_err::File::from_parts(staged, file));
        self.export(image, &mut staged)?;
        staged.finish()?;
        Ok(path.persist(file).map_err(io::Error::from)?)
    }

    pub fn export(&self, image: &Image, archive: impl Write) -> Result<()> {
        let contents = self.contents(image)?;
        let path = |blob: &Descriptor| format!("blobs/sha256/{}", blob.digest.hex());
        let names = [(oci::REF_NAME, image.tag.clone()), (oci::FULL_NAME, image.engine_name())];
        let entry = Descriptor {
            platform: Some(oci::Platform::ours()),
            annotations: Some(names.map(|(key, name)| (key.into(), name)).into()),
            ..contents.descriptor.clone()
        };
        let index =
            oci::Index { schema_version: 2, media_type: oci::INDEX.into(), manifests: vec![entry] };
        // Docker before version 25 reads nothing else.
        let saved = json!([{
            "Config": path(&contents.manifest.config),
            "RepoTags": [image.engine_name()],
            "Layers": contents.manifest.layers.iter().map(path).collect::<Vec<_>>(),
        }]);

        let mut tar = tar::Builder::new(io::BufWriter::with_capacity(1 << 18, archive));
        let mut add = |path: &str, size, contents: &mut dyn Read| {
            let mut header = match path.ends_with('/') {
                true => header(EntryType::Directory, 0o755, size),
                false => header(EntryType::Regular, 0o644, size),
            };
            // `skopeo` gives each entry to its owner, which an ordinary user cannot do for root.
            header.set_uid(rustix::process::geteuid().as_raw().into());
            header.set_gid(rustix::process::getegid().as_raw().into());
            tar.append_data(&mut header, path, contents)
        };
        for (path, bytes) in [
            ("oci-layout", oci::LAYOUT_MARKER),
            ("index.json", &serde_json::to_vec(&index)?),
            ("manifest.json", &serde_json::to_vec(&saved)?),
            ("blobs/", &[]),
            ("blobs/sha256/", &[]),
            (&path(&contents.descriptor), &contents.bytes),
        ] {
            add(path, bytes.len() as u64, &mut &*bytes)?;
        }
        for blob in contents.blobs() {
            add(&path(blob), blob.size, &mut self.read_blob(blob.digest)?)?;
        }
        Ok(tar.into_inner()?.flush()?)
    }

    pub(super) fn contents(&self, image: &Image) -> Result<Contents> {
        let digest = Digest::try_from(image.digest.clone()).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        self.read_blob(digest)?.read_to_end(&mut bytes)?;
        let descriptor = Descriptor::new(oci::MANIFEST, digest, bytes.len() as u64);
        Ok(Contents { descriptor, manifest: serde_json::from_slice(&bytes)?, bytes })
    }

    fn read_blob(&self, digest: Digest) -> Result<impl Read + use<>> {
        let file = fs_err::File::open(self.blob_path(digest))?;
        Ok(Verified::new(file, "a stored part of the image", digest))
    }
}
