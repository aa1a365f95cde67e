//! Runs Han's validation plugins on an agent's hook events.
//!
//! A [`Bridge`] answers one event. It reaches the project only through a [`Site`], which is this
//! machine or a sandbox, so everything else is the same for both.

mod bridge;
mod cache;
mod call;
pub mod catalog;
mod context;
mod conversation;
mod event;
mod execute;
mod glob;
pub mod host;
mod log;
pub mod mcp;
mod plan;
mod platform;
mod report;
mod round;
mod schedule;
mod script;
pub mod setup;
pub mod site;
mod skills;
mod store;
mod summary;
mod tool;
pub mod trust;
pub mod walk;

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::bridge::{Answer, Bridge};
pub use self::call::Call;
pub use self::event::Event;
pub use self::site::Site;
pub use self::store::Store;
use crate::harness::hook::HookError;
use crate::home::HomeError;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum HanError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Payload(#[from] HookError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Home(#[from] HomeError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where the user's own files are, on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub home: PathBuf,
    /// Claude Code's folder, in which Han keeps its settings and marketplaces.
    pub claude: PathBuf,
}

impl User {
    pub fn from_env() -> Result<Self, HomeError> {
        let home = std::env::home_dir().ok_or(HomeError::Unknown)?;
        let chosen = std::env::var_os("CLAUDE_CONFIG_DIR");
        let chosen = chosen.and_then(|folder| std::path::absolute(folder).ok());
        Ok(Self { claude: chosen.unwrap_or_else(|| home.join(".claude")), home })
    }
}

/// Locks a mutex whose data a panicking thread cannot have left inconsistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
