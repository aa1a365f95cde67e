//! The `sources` section: what an image downloads, and where each file goes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Address, Architecture, ImagePath, NpmPackage};
use crate::digest::Digest;

pub type Archives = BTreeMap<Architecture, Archive>;
/// Files or folders of an archive, and their places in the image.
pub type Unpack = BTreeMap<PathBuf, ImagePath>;

/// Either the archive has a pin or each file has one, so nothing unverified can be described.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "SourceFields")]
pub enum Source {
    Archive {
        archives: Archives,
        unpack: Unpack,
    },
    Files {
        /// A zip that holds the files under the same names. It is tried before their own addresses.
        zip: Option<Address>,
        files: BTreeMap<ImagePath, PinnedFile>,
    },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ArchiveFields")]
pub struct Archive {
    pub origin: Origin,
    pub sha256: Digest,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Url(Address),
    Npm(NpmPackage),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedFile {
    pub sha256: Digest,
    pub url: Option<Address>,
    #[serde(default)]
    pub executable: bool,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Url(address) => address.fmt(formatter),
            Self::Npm(package) => package.fmt(formatter),
        }
    }
}

impl Source {
    /// The digests of what this machine downloads.
    pub fn pins(&self) -> Vec<Digest> {
        match self {
            Self::Archive { archives, .. } => {
                Architecture::choose(archives).iter().map(|archive| archive.sha256).collect()
            }
            Self::Files { files, .. } => files.values().map(|file| file.sha256).collect(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourceFields {
    archive: Archives,
    unpack: Unpack,
    zip: Option<Address>,
    files: BTreeMap<ImagePath, PinnedFile>,
}

impl TryFrom<SourceFields> for Source {
    type Error = &'static str;

    fn try_from(fields: SourceFields) -> Result<Self, Self::Error> {
        let SourceFields { archive, unpack, zip, files } = fields;
        match (!archive.is_empty(), !unpack.is_empty(), !files.is_empty()) {
            (true, true, false) if zip.is_none() => {
                let ours = |member: PathBuf| {
                    member.to_string_lossy().replace("{arch}", std::env::consts::ARCH).into()
                };
                let unpack =
                    unpack.into_iter().map(|(member, place)| (ours(member), place)).collect();
                Ok(Self::Archive { archives: archive, unpack })
            }
            (false, false, true) => Ok(Self::Files { zip, files }),
            _ => Err("a source has either `archive` and `unpack`, or `files` and perhaps `zip`"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ArchiveFields {
    url: Option<Address>,
    npm: Option<NpmPackage>,
    sha256: Digest,
}

impl TryFrom<ArchiveFields> for Archive {
    type Error = &'static str;

    fn try_from(fields: ArchiveFields) -> Result<Self, Self::Error> {
        let origin = match (fields.url, fields.npm) {
            (Some(address), None) => Origin::Url(address),
            (None, Some(package)) => Origin::Npm(package),
            _ => return Err("an archive has either `url` or `npm`"),
        };
        Ok(Self { origin, sha256: fields.sha256 })
    }
}
