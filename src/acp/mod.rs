//! The guard for the Agent Client Protocol, which sits between an editor and its agent.

mod actions;
pub mod binding;
mod frame;
mod judge;
pub mod relay;
mod sessions;

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use crate::connector::ConnectorError;
use crate::connector::edit::EditError;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum AcpError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Connector(#[from] ConnectorError),
    #[error("kiro-cli was not found")]
    #[diagnostic(help("install Kiro CLI, or name it with --agent-path"))]
    NoAgent,
    #[error("cannot run {}", path.display())]
    Program { path: PathBuf, source: io::Error },
    #[error("the guard will not start, because {}", causes.join(", and "))]
    #[diagnostic(help("if you expected that, as after an upgrade, run `{remedy}`"))]
    Unpinned { causes: Vec<String>, remedy: String },
}
