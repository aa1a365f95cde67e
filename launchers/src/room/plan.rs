//! The native driver's description of a sandbox. The host decides; the guest only carries it out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::wire::Cover;

/// What the guest makes ready while the host looks at the project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub hostname: String,
    /// Set when root starts the sandbox: the unprivileged host id that the agent gets.
    pub host_id: Option<u32>,
    /// Unless the agent works on a copy.
    pub project: Option<PathBuf>,
    /// The image's folders, topmost first.
    pub layers: Vec<PathBuf>,
    /// Files that cover the image's, with their contents.
    pub files: Vec<(PathBuf, String)>,
    /// Links that cover the image's, with their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// In the order of mounting.
    pub mounts: Vec<Mount>,
    /// The socket to create for the host's requests, relative to the working folder.
    pub door: PathBuf,
    pub host_ports: Vec<u16>,
    /// Processes and threads together.
    pub max_tasks: u64,
}

/// What the look at the project adds to the [`Plan`]. Nothing runs until the guest has it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Additions {
    pub files: Vec<(PathBuf, String)>,
    /// Empty folders, for covers outside the project.
    pub folders: Vec<PathBuf>,
    /// Mounted last, in this order.
    pub covers: Vec<Cover>,
}

/// Covers for a sandbox that is running.
#[derive(Debug, Serialize, Deserialize)]
pub struct LateCovers {
    /// Relative to the working folder.
    pub door: PathBuf,
    pub host_id: Option<u32>,
    pub project: PathBuf,
    pub covers: Vec<Cover>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mount {
    pub source: Source,
    pub target: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    ReadOnly(PathBuf),
    /// Read-only, with whatever the project's owner could read in it.
    Lent(PathBuf),
    Device(PathBuf),
    /// A host folder that belongs to the agent's host id.
    Home(PathBuf),
    /// A host folder whose owner's files are the agent's inside.
    Project(PathBuf),
    /// Host folders merged read-only, topmost first.
    Merged(Vec<PathBuf>),
    /// An empty read-only folder, to hide what is below it.
    Empty,
    /// A writable folder in memory.
    Scratch {
        bytes: u64,
    },
    Processes,
    Terminals,
}

impl Source {
    pub fn is_writable(&self) -> bool {
        !matches!(self, Self::ReadOnly(_) | Self::Lent(_) | Self::Merged(_) | Self::Empty)
    }
}

/// The step of the set-up that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Step {
    #[error("start the guest")]
    Start,
    #[error("create namespaces")]
    Namespaces,
    #[error("map the agent's user id")]
    UserMap,
    #[error("map the owner of {0} to the agent")]
    ProjectOwner(PathBuf),
    #[error("mount {0}")]
    Mount(PathBuf),
    #[error("assemble the root folder")]
    Root,
    #[error("set up the loopback network")]
    Network,
    #[error("drop privileges")]
    Privileges,
    #[error("apply the Landlock rules")]
    Landlock,
    #[error("install the system call filter")]
    Seccomp,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct Failure {
    pub step: Step,
    pub cause: String,
}

/// What the guest answers to the [`Additions`].
pub type Outcome = Result<(), Failure>;

pub(super) trait During<T> {
    fn during(self, step: Step) -> Result<T, Failure>;
}

impl<T, E: std::fmt::Display> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, Failure> {
        self.map_err(|error| Failure { step, cause: error.to_string() })
    }
}
