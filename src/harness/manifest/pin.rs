//! The release that `image pin` chose. It is kept apart from the files that the user writes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Address, Architecture, Archive, Format, Manifest, ManifestError, Origin, Source, user_file,
};
use crate::digest::Digest;
use crate::home::Home;
use crate::yaml;

#[derive(Debug, Serialize, Deserialize)]
pub struct Pin {
    pub format: Format,
    pub version: String,
    pub source: String,
    pub archives: BTreeMap<Architecture, PinnedArchive>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PinnedArchive {
    pub url: Address,
    pub sha256: Digest,
}

impl Pin {
    pub fn file(home: &Home, harness: &str) -> PathBuf {
        home.store().join("pins").join(format!("{harness}.json"))
    }

    /// The built-in version, if nothing in the user's file would hide a pin of `source`.
    pub fn replaced_version(
        home: &Home,
        harness: &str,
        source: &str,
    ) -> Result<Option<String>, ManifestError> {
        let (built_in, users) = Manifest::before_overrides(home, harness)?;
        if users.version.is_some() || users.sources.unwrap_or_default().contains_key(source) {
            let file = user_file(home, harness);
            return Err(ManifestError::PinOverridden { file, source_name: source.into() });
        }
        Ok(built_in.version)
    }

    pub(super) fn read(home: &Home, harness: &str) -> Result<Option<Self>, ManifestError> {
        Ok(yaml::read(&Self::file(home, harness))?)
    }

    pub(super) fn apply_to(self, manifest: &mut Manifest) {
        if let Some(Source::Archive { archives, .. }) = manifest.sources.get_mut(&self.source) {
            let pinned = self.archives.into_iter().map(|(architecture, pinned)| {
                (architecture, Archive { origin: Origin::Url(pinned.url), sha256: pinned.sha256 })
            });
            *archives = pinned.collect();
            manifest.version = Some(self.version);
        }
    }
}
