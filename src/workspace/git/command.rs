//! Runs git on the host, under no configuration that an agent could have written.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::home::{Home, create_private_dir};
use crate::workspace::WorkspaceError;
use crate::workspace::error::Result;
use crate::workspace::files::{read_small, replace};

/// Not the user's PATH, which often has a project's folder in it, such as `.venv/bin`.
const PLACES: &[&str] =
    &["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"];
const CONFIG_VARIABLES: &[&str] =
    &["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

fn git(git_dir: &Path) -> Command {
    let installed =
        PLACES.iter().map(|folder| Path::new(folder).join("git")).find(|it| it.exists());
    let mut command = Command::new(installed.unwrap_or_else(|| "/usr/bin/git".into()));
    command.env_clear().env("PATH", PLACES.join(":")).env("GIT_DIR", git_dir).current_dir("/");
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
    command.args(["-c", "protocol.allow=never", "-c", "gc.auto=0"]);
    command
}

/// In an empty repository of ours, with no configuration at all.
pub fn blank(home: &Home, uses_sha256: bool) -> io::Result<Command> {
    let name = if uses_sha256 { "sha256" } else { "sha1" };
    blank_at(&home.store().join("blank-git").join(name), uses_sha256)
}

/// The same in a folder of the caller's, for a command that writes.
pub fn blank_at(folder: &Path, uses_sha256: bool) -> io::Result<Command> {
    let sha256 = "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n";
    let config = if uses_sha256 { sha256 } else { "" };
    if !folder.join("HEAD").exists() {
        ["refs", "objects"].iter().try_for_each(|name| create_private_dir(&folder.join(name)))?;
        let only_one = std::fs::File::open(folder)?;
        only_one.lock()?;
        replace(&folder.join("config"), config.as_bytes())?;
        replace(&folder.join("HEAD"), b"ref: refs/heads/main\n")?;
    }
    let mut command = git(folder);
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    Ok(command)
}

/// In a repository of the user's, with the user's configuration and none of its hooks.
pub fn users(git_dir: &Path) -> Command {
    let mut command = git(git_dir);
    command.envs(CONFIG_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

pub trait Output {
    /// What it printed, if it succeeded.
    fn fed(&mut self, input: &mut dyn Read) -> Result<Vec<u8>>;

    fn bytes(&mut self) -> Result<Vec<u8>> {
        self.fed(&mut io::empty())
    }

    fn line(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().into())
    }
}

impl Output for Command {
    fn fed(&mut self, input: &mut dyn Read) -> Result<Vec<u8>> {
        let words = self.get_args().map(|word| word.to_string_lossy());
        let action = { words }.find(|word| !word.starts_with('-') && !word.contains('='));
        let action = action.unwrap_or_default().into_owned();
        let failed = |cause: String| WorkspaceError::Git { action: action.clone(), cause };
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            self.spawn().map_err(|error| failed(format!("it cannot be run: {error}")))?;
        let mut stdin = child.stdin.take().ok_or_else(|| failed("it has no input".into()))?;
        let (fed, output) = std::thread::scope(|scope| {
            let output = scope.spawn(|| child.wait_with_output());
            let fed = io::copy(input, &mut stdin);
            drop(stdin);
            (fed, output.join())
        });
        let output = output.map_err(|_| failed("it could not be waited for".into()))??;
        if !output.status.success() {
            return Err(failed(String::from_utf8_lossy(&output.stderr).trim().into()));
        }
        Ok(fed.map(|_| output.stdout)?)
    }
}

/// The folders that an objects folder borrows from, and those that they borrow from.
pub fn alternates(objects: &Path) -> Vec<PathBuf> {
    const GITS_OWN_DEPTH: usize = 5;
    let listed = |folder: &PathBuf| -> Vec<PathBuf> {
        let bytes = read_small(folder.join("info/alternates")).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let found = lines.filter_map(|line| folder.join(line).canonicalize().ok());
        found.filter(|path| path.ends_with("objects") && path.join("pack").is_dir()).collect()
    };
    let levels = std::iter::successors(Some(vec![objects.to_owned()]), |level| {
        Some(level.iter().flat_map(listed).collect())
    });
    levels.skip(1).take(GITS_OWN_DEPTH).flatten().collect()
}
