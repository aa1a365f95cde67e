//! What an image stands on: the host's own system, or someone else's OCI image.

mod flatten;
mod glibc;
mod import;
mod local;
mod reference;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::glibc::able_to_run;
pub use self::import::{Blobs, Foreign};
pub use self::reference::Reference;
use super::error::{ImageError, Result};
use crate::harness::manifest::Format;
use crate::home::Home;
use crate::yaml;

const PINNED: &str = include_str!("../../../images/base.yaml");
/// Also the name of the user's override, beneath their manifests.
const PINNED_FILE: &str = "images/base.yaml";
const ARCHIVE_ENDINGS: [&str; 5] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".oci"];

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum BaseError {
    #[error(
        "`{0}` is not `host`, `pinned`, a path, or a reference such as docker.io/library/debian:13"
    )]
    Invalid(String),
    #[error("`{name}` could be a file or an image; write ./{name} or {reference}")]
    Ambiguous { name: String, reference: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Base {
    /// The machine's own system folders.
    #[default]
    Host,
    /// The image that `images/base.yaml` names.
    Pinned,
    Reference(Reference),
    /// The absolute path of an archive or of an OCI layout.
    File(PathBuf),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PinnedBase {
    #[serde(default, rename = "format")]
    _format: Format,
    reference: Reference,
}

impl Base {
    /// Where its layers come from, if it has any.
    pub(super) fn foreign(&self, home: &Home) -> Result<Option<Foreign>> {
        Ok(match self {
            Self::Host => None,
            Self::Pinned => Some(Foreign::Registry(pinned(home)?)),
            Self::Reference(reference) => Some(Foreign::Registry(reference.clone())),
            Self::File(path) => Some(Foreign::Local(path.clone())),
        })
    }
}

fn pinned(home: &Home) -> Result<Reference> {
    let PinnedBase { reference, .. } = match yaml::read(&home.manifests().join(PINNED_FILE))? {
        Some(users) => users,
        None => yaml::parse(PINNED_FILE, PINNED)?,
    };
    if reference.digest.is_none() {
        let problem = format!("the reference in {PINNED_FILE} must end in @sha256:DIGEST");
        return Err(ImageError::bad_base(reference, problem));
    }
    Ok(reference)
}

/// Reads what a user typed, in which a path may be relative.
impl FromStr for Base {
    type Err = BaseError;

    fn from_str(text: &str) -> std::result::Result<Self, BaseError> {
        let path = Path::new(text);
        let is_path = text.starts_with(['/', '.'])
            || ARCHIVE_ENDINGS.iter().any(|ending| text.ends_with(ending));
        let file = || {
            let absolute =
                std::path::absolute(path).map_err(|_| BaseError::Invalid(text.into()))?;
            Ok(Self::File(absolute.components().collect()))
        };
        match Self::try_from(text.to_owned()) {
            _ if is_path => file(),
            Err(_) if path.exists() => file(),
            // An agent can write to the project, so a file there must not stand in for an image.
            Ok(Self::Reference(reference))
                if reference.to_string() != text
                    && (path.is_file() || path.join("oci-layout").exists()) =>
            {
                Err(BaseError::Ambiguous { name: text.into(), reference: reference.to_string() })
            }
            parsed => parsed,
        }
    }
}

/// Reads what [`Display`](fmt::Display) wrote, whatever the current folder holds.
impl TryFrom<String> for Base {
    type Error = BaseError;

    fn try_from(text: String) -> std::result::Result<Self, BaseError> {
        match text.as_str() {
            "host" => Ok(Self::Host),
            "pinned" => Ok(Self::Pinned),
            path if path.starts_with('/') => Ok(Self::File(text.into())),
            _ => Reference::try_from(text).map(Self::Reference),
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => formatter.write_str("host"),
            Self::Pinned => formatter.write_str("pinned"),
            Self::Reference(reference) => reference.fmt(formatter),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl From<Base> for String {
    fn from(base: Base) -> Self {
        base.to_string()
    }
}
