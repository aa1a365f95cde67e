//! Finds the user's own programs, to run on the host.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

/// What version managers need in order to find a tool. Others could make it load code.
const PASSED: [&str; 9] = [
    "HOME",
    "USER",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "VOLTA_HOME",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

pub struct Programs {
    path: Vec<PathBuf>,
    projects: Vec<PathBuf>,
}

impl Programs {
    /// Our `PATH`, without what an agent could have written: a project's `.venv/bin`, say.
    pub fn outside(projects: Vec<PathBuf>) -> Self {
        let mut programs = Self { path: Vec::new(), projects };
        let path = std::env::var_os("PATH").unwrap_or_default();
        programs.path = std::env::split_paths(&path).filter(|it| programs.is_safe(it)).collect();
        programs
    }

    /// `None` if the user does not have it. It runs outside every project, and ends when dropped.
    pub fn command(&self, name: &str) -> Option<Command> {
        let mut candidates = self.path.iter().map(|folder| folder.join(name));
        let mut command = Command::new(candidates.find(|it| it.is_file() && self.is_safe(it))?);
        command.env_clear().env("PATH", std::env::join_paths(&self.path).ok()?);
        command.envs(PASSED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        Some(command)
    }

    fn is_safe(&self, path: &Path) -> bool {
        let is_outside = |path: &Path| !self.projects.iter().any(|it| path.starts_with(it));
        path.is_absolute()
            && is_outside(path)
            && path.canonicalize().is_ok_and(|it| is_outside(&it))
    }
}
