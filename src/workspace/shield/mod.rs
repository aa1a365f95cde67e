//! Works out what a driver must put in a sandbox for its project and its context folders.

mod context;
mod live;

use std::path::{Path, PathBuf};

use launchers::wire::Cover;

use super::error::Result;
pub use super::git::config::ReadAhead;
use super::guard::git_work::PRIVATE_GIT;
use super::rules::Rules;
use super::{Choices, guard};
use crate::home::{Home, create_private_dir};

pub const GIT_CONFIG_FILE: &str = "/etc/gitconfig";

pub struct Request<'a> {
    pub home: &'a Home,
    pub project: &'a Path,
    pub sandbox: &'a str,
    pub sandbox_folder: &'a Path,
    pub choices: &'a Choices,
    /// The folders that the agent may read besides.
    pub context: &'a [PathBuf],
    pub is_copy: bool,
    /// What is built inside would not run on the host, nor the other way round.
    pub builds_apart: bool,
}

/// What a driver puts in a sandbox for its project.
#[derive(Debug, Default)]
pub struct Shield {
    /// In the order of mounting, after the project.
    pub covers: Vec<Cover>,
    /// By their paths inside.
    pub files: Vec<(PathBuf, String)>,
    /// For the user: the secrets, and whatever else the agent will find amiss.
    pub hidden: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// The sandbox is stopped, and its last run has been concluded.
pub fn prepare(request: &Request, config: ReadAhead) -> Result<Shield> {
    let folder = guard::folder(request.sandbox_folder);
    launchers::tree::remove(&folder)?;
    create_private_dir(&folder.join(PRIVATE_GIT))?;
    let (folder, rules) = (folder.canonicalize()?, Rules::load(request.home, request.choices)?);
    let mut shield = Shield::default();
    context::hide(request, &rules, &folder, &mut shield)?;
    if request.is_copy {
        let personal = config.finish().unwrap_or_default().personal_file();
        shield.files.push((GIT_CONFIG_FILE.into(), personal));
        return Ok(shield);
    }
    live::prepare(request, config, rules, folder, shield)
}
