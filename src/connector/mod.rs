//! Guards Kiro where it runs on the host, through the hooks in its own configuration files.

pub mod child;
pub mod discovery;
pub mod doctor;
pub mod edit;
pub mod finding;
pub mod guard;
pub mod invocation;
pub mod kiro;
pub mod settings;
pub mod setup;
pub mod windows;

use std::path::{Path, PathBuf};

use miette::Diagnostic;

use self::edit::EditError;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ConnectorError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Edit(#[from] EditError),
    #[error("Kiro is not set up")]
    #[diagnostic(help("run `defenseclaw setup kiro`"))]
    NotSetUp,
    #[error("neither Kiro CLI nor Kiro IDE was found")]
    #[diagnostic(help("`defenseclaw setup kiro` installs the hooks all the same"))]
    NoKiro,
    #[error("Kiro is the last connector, so nothing on the host would be guarded")]
    #[diagnostic(help(
        "add --force, or keep its settings with `defenseclaw guardrail disable --yes`"
    ))]
    LastConnector,
    #[error("Kiro's hooks are managed by your organization and cannot be {0}")]
    Managed(&'static str),
    #[error("there is no home folder for Kiro's files")]
    #[diagnostic(help("set HOME or KIRO_HOME"))]
    NoHome,
    #[error("cannot tell where this program is")]
    NoProgram(#[source] std::io::Error),
    #[error("the workspace {0} is not a folder")]
    NoWorkspace(PathBuf),
    #[error("the path {0} is not UTF-8, so it cannot go into a JSON file")]
    NotText(PathBuf),
}

/// This program, by a path that does not depend on `PATH` or the current folder.
pub fn this_program() -> Result<PathBuf, ConnectorError> {
    std::env::current_exe().map_err(ConnectorError::NoProgram)
}

/// Puts a copy of this program at `path`, and says whether another or none was there.
pub fn copy_this_program(path: &Path) -> Result<bool, ConnectorError> {
    let bytes = fs_err::read(this_program()?).map_err(ConnectorError::NoProgram)?;
    if std::fs::read(path).is_ok_and(|installed| installed == bytes) {
        return Ok(false);
    }
    if cfg!(windows) {
        // A program that is running can be renamed, but not replaced.
        let old = path.with_extension("old");
        let _ = std::fs::remove_file(&old);
        let _ = std::fs::rename(path, old);
    }
    let failed = |source| EditError::Write { path: path.into(), source };
    edit::disk::replace(path, Some(&bytes), true).map_err(failed)?;
    Ok(true)
}

pub fn path_text(path: &Path) -> Result<&str, ConnectorError> {
    path.to_str().ok_or_else(|| ConnectorError::NotText(path.into()))
}
