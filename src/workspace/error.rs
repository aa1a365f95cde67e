//! What can go wrong with a project's files and its history.

use std::io;
use std::path::{Path, PathBuf};

use miette::Diagnostic;

use crate::yaml::YamlError;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum WorkspaceError {
    #[error("cannot work with the project's files")]
    #[diagnostic(help("check that the disks of the project and of the state folder have room"))]
    Files(#[from] io::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Table(#[from] YamlError),

    #[error("`{pattern}` is not a valid pattern: {cause}")]
    Pattern { pattern: String, cause: String },

    #[error("the project has more than {limit} {what}")]
    #[diagnostic(help("run the agent in a smaller folder"))]
    TooMany { what: &'static str, limit: usize },

    #[error("no sandbox has worked in {0}")]
    #[diagnostic(help("change to the project's folder, or name a sandbox"))]
    NoHistory(PathBuf),

    #[error("{0} was written by a newer DefenseClaw")]
    #[diagnostic(help("upgrade DefenseClaw"))]
    Newer(PathBuf),

    #[error("there is no {0}")]
    #[diagnostic(help("`defenseclaw sandbox undo --list` shows what there is"))]
    NoSuchPoint(String),

    #[error("nothing has changed at or beneath {0}")]
    #[diagnostic(help("`defenseclaw sandbox review` lists the changes"))]
    Unchanged(PathBuf),

    #[error("nothing is set aside for {0}")]
    #[diagnostic(help("`defenseclaw sandbox review` lists what is"))]
    NotAside(PathBuf),

    #[error("{0} exists, and was left as it is")]
    #[diagnostic(help("move yours away first, or drop the agent's with `--discard`"))]
    InTheWay(PathBuf),

    #[error("the agent's git work has not reached the host, because {0} is locked")]
    #[diagnostic(help("let the git command finish, or remove that file if none is running"))]
    GitBusy(PathBuf),

    #[error("git has since removed the commits of {}, so nothing was changed", listed(.0))]
    #[diagnostic(help("take back the files alone with `defenseclaw sandbox undo .`"))]
    Collected(Vec<PathBuf>),

    #[error("both the project and the copy have changed {}, so nothing was changed", listed(paths))]
    #[diagnostic(help(
        "merge by hand after `defenseclaw sandbox pull {sandbox} --branch` or `--patch-out FILE`"
    ))]
    Conflicts { paths: Vec<PathBuf>, sandbox: String },

    #[error("the work has risky changes, so nothing was brought back")]
    #[diagnostic(help(
        "look with `defenseclaw sandbox review {0} --diff`, and pull again with `--accept-risky`"
    ))]
    NoConsent(String),

    #[error("the project is not a git checkout, so it cannot take a branch")]
    #[diagnostic(help("use `--apply` or `--patch-out FILE`"))]
    NoRepository,

    #[error("git {action} failed: {cause}")]
    Git { action: String, cause: String },
}

pub(super) type Result<T> = std::result::Result<T, WorkspaceError>;

/// The first few, and how many more there are.
pub fn listed(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<_> = paths.iter().take(SHOWN).map(|path| path.to_string_lossy()).collect();
    match paths.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Calls by descriptor leave the path out of their errors.
pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// `None` where the cause was only that something is missing.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
