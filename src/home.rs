//! The state folder, and where each part keeps its files in it.

use std::fs::DirBuilder;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use miette::Diagnostic;

pub const HOME_VARIABLE: &str = "DEFENSECLAW_HOME";

#[derive(Debug, thiserror::Error, Diagnostic)]
#[diagnostic(help("set {HOME_VARIABLE} to a folder of your own"))]
pub enum HomeError {
    #[error("there is no home folder to keep state in")]
    Unknown,
    #[error("cannot use {path} for state")]
    Unusable { path: PathBuf, source: io::Error },
    #[error("the state folder {0} belongs to another user")]
    Foreign(PathBuf),
}

/// `$DEFENSECLAW_HOME`. Cisco's product shares this folder, so everything but the files that users
/// write is in `store`, a name that it does not use.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self, HomeError> {
        Self::open(&Self::location().ok_or(HomeError::Unknown)?)
    }

    /// Where the environment puts the folder, whether or not it can be used.
    pub fn location() -> Option<PathBuf> {
        let chosen = std::env::var_os(HOME_VARIABLE).filter(|value| !value.is_empty());
        let default = || std::env::home_dir().map(|home| home.join(".defenseclaw"));
        chosen.map(PathBuf::from).or_else(default)
    }

    /// Opens the folder at `root`, and creates it if it is missing.
    pub fn open(root: &Path) -> Result<Self, HomeError> {
        let unusable = |source| HomeError::Unusable { path: root.into(), source };
        create_private_dir(root).map_err(unusable)?;
        let home = Self { root: root.canonicalize().map_err(unusable)? };
        #[cfg(unix)]
        if home.root.metadata().map_err(unusable)?.uid() != rustix::process::geteuid().as_raw() {
            return Err(HomeError::Foreign(home.root));
        }
        create_private_dir(&home.store()).map_err(unusable)?;
        #[cfg(unix)]
        rustix::fs::access(home.store(), rustix::fs::Access::WRITE_OK)
            .map_err(|error| unusable(error.into()))?;
        Ok(home)
    }

    /// The folder at `root`, only to be looked at. It may be missing, or another user's.
    pub fn unopened(root: &Path) -> Self {
        Self { root: root.canonicalize().unwrap_or_else(|_| root.into()) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join("config.yaml")
    }

    /// The user's overrides of the built-in manifests.
    pub fn manifests(&self) -> PathBuf {
        self.root.join("manifests")
    }

    /// Private to the user, whatever the mode of the folder above it.
    pub fn store(&self) -> PathBuf {
        self.root.join("store")
    }
}

/// Creates a folder and its missing parents, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    // On Windows it takes the access rules of the user's profile.
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}
