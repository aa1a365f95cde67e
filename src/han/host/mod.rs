//! Han for an agent that runs on this machine.

mod index;
mod process;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use launchers::files;

use self::process::Process;
use super::catalog::Catalog;
use super::site::{Entry, Files, Hash, Job, Running};
use super::{Answer, Bridge, Call, Event, HanError, Site, Store, User, platform, setup};
use crate::digest::Digest;
use crate::home::Home;

/// Its adapters know the tools of every engine.
const CONNECTOR: &str = "shell";
/// By these, Han knows the top of a project.
const PROJECT_MARKERS: [&str; 4] = [".git", ".claude/settings.json", ".claude/han.yml", "han.yml"];

pub struct Host {
    pub user: User,
}

/// The project that a folder of this machine is in.
pub struct Project {
    pub host: Host,
    pub root: PathBuf,
    pub store: Store,
    pub catalog: Catalog,
}

/// Answers one of Kiro's hooks, which is in an agent's file if `is_from_agent`.
pub fn answer(event: Event, is_from_agent: bool, payload: &[u8]) -> Answer {
    let started = Instant::now();
    let answer = || {
        let mut call = Call::parse(CONNECTOR, event, payload)?;
        if is_from_agent && setup::is_also_sent_to_hooks_file(&call) {
            return Ok(Answer::default());
        }
        let cwd =
            files::resolve(&std::path::absolute(call.cwd.as_deref().unwrap_or(".".as_ref()))?);
        // The process is about to end, and freeing 150 plugins would only delay the agent.
        let project = std::mem::ManuallyDrop::new(Project::around(&cwd)?);
        call.cwd = Some(cwd);
        let chosen = || std::env::var("HAN_SESSION_ID").ok().filter(|id| !id.is_empty());
        call.session = call.session.or_else(chosen);
        project.bridge().answer(&call, started, &|session| project.start_coordinator(session))
    };
    answer().unwrap_or_else(|error| Answer::to_error(event, &error))
}

impl Project {
    pub fn current() -> Result<Self, HanError> {
        Self::around(&files::resolve(&std::env::current_dir()?))
    }

    fn around(folder: &Path) -> Result<Self, HanError> {
        let host = Host { user: User::from_env()? };
        // The markers in the home folder are the user's settings.
        let home = files::resolve(&host.user.home);
        let mut folders = folder.ancestors().take_while(|folder| !home.starts_with(folder));
        let is_top = |folder: &&Path| PROJECT_MARKERS.iter().any(|it| folder.join(it).exists());
        let root = folders.find(is_top).unwrap_or(folder).to_owned();

        let name = Digest::of(root.as_os_str().as_encoded_bytes()).hex();
        let store = Store::at(Home::from_env()?.store().join("han").join(&name[..32]));
        let catalog = index::catalog(&host, &root, &store)?;
        Ok(Self { host, root, store, catalog })
    }

    pub fn bridge(&self) -> Bridge<'_> {
        Bridge {
            catalog: &self.catalog,
            user: &self.host.user,
            host: &self.host,
            site: &self.host,
            project: &self.root,
            project_on_host: &self.root,
            store: &self.store,
            connector: "kiro",
        }
    }

    /// Starts the daemon that indexes the event log for Han's viewer, if Han is installed.
    fn start_coordinator(&self, session: &str) {
        let User { home, claude } = &self.host.user;
        let path = std::env::var_os("PATH").unwrap_or_default();
        // A project's own `han`, as in `node_modules/.bin`, is not one that the user installed.
        let is_project = |folder: &PathBuf| *home != self.root && folder.starts_with(&self.root);
        let folders = std::env::split_paths(&path).filter(|it| it.is_absolute() && !is_project(it));
        for folder in folders.chain([claude.join("bin"), home.join(".local/bin")]) {
            let mut han = Command::new(folder.join("han"));
            han.args(["coordinator", "ensure", "--background"]).current_dir(home);
            han.env("HAN_PROVIDER", "kiro").env("HAN_SESSION_ID", session);
            han.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            if folder.join("han").with_extension(std::env::consts::EXE_EXTENSION).is_file() {
                return drop(platform::lead_group(&mut han).spawn());
            }
        }
    }
}

impl Files for Host {
    fn list(&self, folders: &[PathBuf]) -> io::Result<Vec<Vec<Entry>>> {
        Ok(folders.iter().map(|folder| files::list(folder)).collect())
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        files::read(file)
    }

    fn hash(&self, paths: &[PathBuf]) -> io::Result<Vec<Option<Hash>>> {
        Ok(paths.iter().map(|file| files::hash(file)).collect())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(files::resolve(path))
    }
}

impl Site for Host {
    fn home(&self) -> &Path {
        &self.user.home
    }

    fn provide(&self, root: &Path) -> io::Result<PathBuf> {
        Ok(root.into())
    }

    fn start(&self, job: &Job) -> io::Result<Box<dyn Running>> {
        Ok(Box::new(Process::start(job)?))
    }
}
