//! A throwaway user: a home, a state folder and a project.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Outcome, Run};

/// What the tests become when they are started by root. No account needs to have this id.
const ORDINARY_ID: u32 = 61_234;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account {
    Ordinary,
    Root,
}

pub struct World {
    /// The id to switch to, if it is not our own.
    id: Option<u32>,
    env: BTreeMap<&'static str, OsString>,
    pub binary: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub project: PathBuf,
    pub folder: TempDir,
}

impl World {
    pub fn new(account: Account) -> Self {
        Self::with_names(account, "home", "project")
    }

    pub fn with_names(account: Account, home: &str, project: &str) -> Self {
        stop_ignoring_signals();
        let folder = tempfile::Builder::new().prefix("dc-test-").tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let switches = account == Account::Ordinary && rustix::process::geteuid().is_root();
        let home = folder.path().canonicalize().unwrap().join(home);
        let world = Self {
            id: switches.then_some(ORDINARY_ID),
            // No test finds an engine or a kernel that it has not asked for.
            env: BTreeMap::from([
                ("DOCKER_HOST", format!("unix://{}/no-engine", home.display()).into()),
                ("DEFENSECLAW_MICROVM_KERNEL", home.join("no-kernel").into()),
            ]),
            binary: folder.path().join("defenseclaw"),
            state: home.join(".defenseclaw"),
            project: home.join(project),
            home,
            folder,
        };
        // The build folder may be closed to the ordinary account.
        share(Path::new(env!("CARGO_BIN_EXE_defenseclaw")), &world.binary);
        world.create_dir(&world.project);
        world
    }

    /// Any program, as this user in the project, with none of the test runner's environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.project).stdin(Stdio::null());
        command.env("HOME", &self.home).env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
        command.envs(&self.env);
        if let Some(id) = self.id {
            command.uid(id).gid(id);
        }
        command
    }

    /// For every program from now on.
    pub fn set_env(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.env.insert(name, value.into());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.command(args).run()
    }

    /// Creates a folder and its missing parents, owned by this user.
    pub fn create_dir(&self, path: &Path) {
        if !path.exists() {
            self.create_dir(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            self.own(path);
        }
    }

    /// Writes a file owned by this user.
    pub fn write(&self, path: &Path, contents: impl AsRef<[u8]>) {
        self.create_dir(path.parent().unwrap());
        fs::write(path, contents).unwrap();
        self.own(path);
    }

    pub fn own(&self, path: &Path) {
        lchown(path, self.id, self.id).unwrap();
    }
}

/// A runner in the background or under `nohup` ignores some signals, and so would all that it starts.
/// A signal that is caught is not inherited.
fn stop_ignoring_signals() {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTSTP] {
        if launchers::sys::signals::is_ignored(signal) {
            signal_hook::flag::register(signal, std::sync::Arc::default()).unwrap();
        }
    }
}

/// Puts a file at a second path. A program is copied by `cp`, because one of our own threads could
/// fork while we held it open for writing, and it would then be too busy to run.
pub fn share(from: &Path, to: &Path) {
    if fs::hard_link(from, to).is_err() {
        Command::new("cp").arg(from).arg(to).run().succeeds();
    }
}
