//! The guardian: an administrator's service that keeps every local user's Kiro guarded.
//!
//! As root it touches only the machine's own files. Everything in a home is done by a worker that
//! runs as that home's user.

#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;

pub mod config;
pub mod contract;
pub mod guardian;
pub mod machine;
pub mod removal;
pub mod worker;

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use crate::connector::ConnectorError;
use crate::connector::discovery::{Platform, Search};
use crate::connector::edit::EditError;
use crate::policy::Fault;
use crate::yaml::YamlError;

pub const SYSTEMD_UNIT: &str = include_str!("platform/defenseclaw-guardian.service");
pub const LAUNCHD_PLIST: &str = include_str!("platform/defenseclaw.guardian.plist");

/// A local user.
#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    /// User and group. Windows has none.
    pub ids: Option<(u32, u32)>,
    pub home: PathBuf,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum EnterpriseError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Connector(#[from] ConnectorError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] YamlError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Policy(#[from] Fault),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this needs an administrator")]
    #[diagnostic(help("run it with sudo, or in an elevated terminal"))]
    NotAdministrator,
    #[error("the guardian is not installed")]
    #[diagnostic(help("run `defenseclaw enterprise install`"))]
    NotInstalled,
    #[error("{0} can be changed by someone other than an administrator")]
    #[diagnostic(help("give it to root, and take away the others' write permission"))]
    Unprotected(PathBuf),
    #[error("to learn its version, this would run {0} with an administrator's privileges")]
    #[diagnostic(help("run it as the home's user, or see `defenseclaw enterprise status`"))]
    ForeignProgram(PathBuf),
}

impl Account {
    /// What its enrolment is filed under.
    fn key(&self) -> String {
        self.ids.map_or_else(|| self.name.to_lowercase(), |(user, _)| user.to_string())
    }
}

/// An administrator must not run a kiro-cli that a user could have put there.
pub fn refuse_foreign_programs(search: &Search) -> Result<(), EnterpriseError> {
    let runs_it = search.platform != Platform::Windows && platform::require_administrator().is_ok();
    let is_foreign = |cli: &PathBuf| {
        let real = cli.canonicalize().unwrap_or_default();
        !cli.ancestors().chain(real.ancestors()).all(platform::is_protected)
    };
    let foreign = search.cli().filter(|cli| runs_it && is_foreign(cli));
    foreign.map_or(Ok(()), |cli| Err(EnterpriseError::ForeignProgram(cli)))
}

/// Runs one of the system's own tools, and gives its output.
fn system_command(program: &str, arguments: &[&str]) -> io::Result<String> {
    let failed = |cause: &str| io::Error::other(format!("{program} failed: {}", cause.trim()));
    let output = std::process::Command::new(program).args(arguments).output();
    let output = output.map_err(|error| failed(&error.to_string()))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
