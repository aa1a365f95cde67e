//! The store's OCI image layout, through which other tools see our images.

use serde::Serialize;

use super::record::distinct;
use super::{LAYOUT, Store};
use crate::digest::Digest;
use crate::image::error::Result;
use crate::image::oci::{self, Descriptor};

impl Store {
    pub(in crate::image) fn add_document(
        &self,
        media_type: &str,
        document: &impl Serialize,
    ) -> Result<Descriptor> {
        let bytes = serde_json::to_vec(document)?;
        let digest = Digest::of(&bytes);
        self.write(&self.blob_path(digest), bytes.as_slice())?;
        Ok(Descriptor::new(media_type, digest, bytes.len() as u64))
    }

    /// The index is only ever derived from the records.
    pub(super) fn write_index(&self) -> Result<()> {
        let records = self.records()?;
        let manifests = distinct(&records).map(|record| Descriptor {
            platform: Some(oci::Platform::ours()),
            annotations: Some([(oci::REF_NAME.into(), record.tag())].into()),
            ..record.manifest.clone()
        });
        let index = oci::Index {
            schema_version: 2,
            media_type: oci::INDEX.into(),
            manifests: manifests.collect(),
        };
        let layout = self.root.join(LAYOUT);
        if !layout.join("oci-layout").exists() {
            self.write(&layout.join("oci-layout"), oci::LAYOUT_MARKER)?;
        }
        self.write(&layout.join("index.json"), serde_json::to_vec(&index)?.as_slice())
    }
}
