//! What can go wrong with an image, and what to do about it.

use std::io;
use std::path::PathBuf;

use indicatif::HumanBytes;
use miette::Diagnostic;
use reqwest::StatusCode;

use super::fetch::FetchError;
use crate::digest::Digest;
use crate::harness::ManifestError;
use crate::yaml::YamlError;

pub type Result<T> = std::result::Result<T, ImageError>;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ImageError {
    #[error(transparent)]
    Io(io::Error),
    #[error("the disk is full")]
    #[diagnostic(help(
        "free some space, for example with `defenseclaw sandbox image prune`, and try again"
    ))]
    DiskFull(#[source] io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Yaml(#[from] YamlError),

    #[error("{what} has the digest {actual}, but {expected} is expected")]
    #[diagnostic(help(
        "it is damaged or was replaced, and nothing of it was used; get a good copy"
    ))]
    WrongDigest { what: String, expected: Digest, actual: Digest },
    #[error("{file} has the digest {actual}, which the manifest does not pin")]
    #[diagnostic(help("{expected}"))]
    Unpinned { file: PathBuf, actual: Digest, expected: String },
    #[error("nothing supplies {0}")]
    #[diagnostic(help("give it a `url` in the manifest, or pass it with --from FILE"))]
    Unsupplied(String),
    #[error("the source `{0}` has no archive for {arch}", arch = std::env::consts::ARCH)]
    #[diagnostic(help("add one to the manifest's `archive` section"))]
    NoArchive(String),
    #[error("{archive} does not hold {member}")]
    #[diagnostic(help("compare the manifest's paths with what the archive holds"))]
    MissingMember { archive: String, member: PathBuf },
    #[error("the manifest puts two things at /{0}")]
    #[diagnostic(help("give each file a path of its own"))]
    Collision(PathBuf),

    #[error("cannot unpack {archive}")]
    Unpack { archive: String, source: io::Error },
    #[error("the entry {entry} of {archive} leaves its folder")]
    #[diagnostic(help("the archive is not safe to unpack; get it from a source that you trust"))]
    Escape { archive: String, entry: PathBuf },
    #[error("{what} goes past the limit of {}", HumanBytes(*limit))]
    TooLarge { what: String, limit: u64 },
    #[error("{archive} goes past the limit of {limit} entries")]
    TooManyEntries { archive: String, limit: u64 },

    #[error("{base} is not a usable image: {problem}")]
    #[diagnostic(help(
        "a base is `host`, `pinned`, a reference, an OCI archive or layout, or what `docker save` writes"
    ))]
    BadBase { base: String, problem: String },
    #[error("{base} has no image for {wanted}, only for: {offered}")]
    #[diagnostic(help("choose a base that is built for this machine"))]
    WrongPlatform { base: String, wanted: String, offered: String },

    #[error("there is no image `{0}`")]
    #[diagnostic(help("`defenseclaw sandbox image list` shows the harnesses and digests"))]
    NoSuchImage(String),
    #[error("more than one digest starts with `{0}`")]
    #[diagnostic(help("give more of the digest"))]
    AmbiguousImage(String),
    #[error("{0} names a digest, and an image is pushed to a tag")]
    #[diagnostic(help("give a name such as registry.example/team/kiro:1"))]
    PushToDigest(String),
    #[error("the {harness} image {} is in use", digest.short())]
    #[diagnostic(help("delete its sandboxes first; `defenseclaw sandbox list` shows them"))]
    InUse { harness: String, digest: Digest },
}

impl ImageError {
    pub(super) fn bad_base(base: impl ToString, problem: impl ToString) -> Self {
        Self::BadBase { base: base.to_string(), problem: problem.to_string() }
    }

    /// What a server answered, if that is the error.
    pub(super) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Fetch(FetchError::Status { status, .. }) => Some(*status),
            _ => None,
        }
    }

    /// For the answer of a server that has no right to ask for credentials.
    pub(super) fn without_challenge(mut self) -> Self {
        if let Self::Fetch(FetchError::Status { challenge, .. }) = &mut self {
            *challenge = None;
        }
        self
    }

    /// Says which archive a plain I/O error came from.
    pub(super) fn while_unpacking(self, archive: &str) -> Self {
        match self {
            Self::Io(source) => Self::Unpack { archive: archive.into(), source },
            other => other,
        }
    }
}

/// Readers can only fail with an [`io::Error`], so ours put an [`ImageError`] inside one.
impl From<io::Error> for ImageError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull(error),
            _ => error.downcast().unwrap_or_else(Self::Io),
        }
    }
}

impl From<serde_json::Error> for ImageError {
    fn from(error: serde_json::Error) -> Self {
        io::Error::from(error).into()
    }
}

pub fn verify(what: &str, expected: Digest, actual: Digest) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(ImageError::WrongDigest { what: what.into(), expected, actual })
}
