//! A throwaway sandbox with a project of its own, for checking an image or this machine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::{Duration, Instant};

use launchers::layout::HOME;
use launchers::wire::{Input, Reply, Request, Run, frame};

use super::door::Door;
use super::drivers::{Driver, Manner, Room};
use super::folder::Lock;
use super::lifecycle::{self, Context};
use super::record::Resolved;
use super::run::new_run;
use super::{Folder, Name, Options, Record, SandboxError};
use crate::gateway::client::{self as gateway, Subscription};
use crate::image::Image;
use crate::policy::Selection;
use crate::workspace::shield::Shield;

/// The one command that a trial's policy denies.
pub const DENIED_COMMAND: &str = "touch denied";
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: usize = 4096;

type Files = BTreeMap<String, String>;

pub struct Trial {
    keeper: Option<(Door, Subscription)>,
    folder: Folder,
    /// Held throughout, so that nobody discards the sandbox before we have looked into it.
    lock: Option<Lock>,
    pub record: Record,
}

pub struct Outcome {
    /// `None` if the command did not end in time.
    pub status: Option<u8>,
    /// The end of what it printed.
    pub output: String,
}

impl Trial {
    pub fn start(
        context: Context,
        driver: Driver,
        harness: &str,
        image: &Image,
        env: BTreeMap<String, String>,
    ) -> miette::Result<Self> {
        let folder = Folder::of(context.home, &Name::generate(Path::new("check")));
        let project = folder.path().join("project");
        let policy = Selection::denying_only(DENIED_COMMAND, &project, &folder.agent_home());
        // Its files go through the door, which every driver has.
        let options = Options { driver, env, ..Options::default() };
        let resolved = Resolved { is_copy: true, ..Resolved::new(image, policy) };
        let mut record = Record::new(folder.name.clone(), harness, project, options, resolved);
        record.temporary = true;
        let lock = folder.create(&record)?;
        let mut trial = Self { lock: None, keeper: None, folder, record };
        let lock = trial.lock.insert(lock);
        fs_err::create_dir(&trial.record.project).map_err(SandboxError::State)?;

        // What is planted in the project is meant to be seen.
        let (Context { home, note }, shield) = (context, &Shield::default());
        let (folder, record) = (&trial.folder, &trial.record);
        let begun = record.options.driver.begin(folder, lock, record, image)?;
        let door = Room { home, folder, lock, record, image, shield, note }.open(begun)?;
        let watch = gateway::watch(context.home, &trial.record.name, false)?;
        // The sandbox lasts as long as this command's input, which ends with us.
        let script = "mkdir -p \"$1\" && echo && read -r _";
        let keep = new_run(&trial.record, shell(script, &[trial.record.workdir().as_ref()]));
        door.ask(&Request::Run(Run { workdir: HOME.into(), ..keep }))?;
        frame::read::<Reply>(&door.stream).map_err(|source| door.silent(source))?;
        trial.keeper = Some((door, watch));
        Ok(trial)
    }

    /// Writes files, by their paths in the agent's home and in the project.
    pub fn plant(&self, in_home: &Files, in_project: &Files) -> miette::Result<()> {
        for (folder, files) in [(HOME.into(), in_home), (self.record.workdir(), in_project)] {
            for (name, contents) in files {
                let script = r#"mkdir -p "${1%/*}" && printf %s "$2" > "$1""#;
                let written =
                    self.run(shell(script, &[folder.join(name).as_ref(), contents.as_ref()]))?;
                miette::ensure!(
                    written.status == Some(0),
                    "cannot write {name}: {}",
                    written.output
                );
            }
        }
        Ok(())
    }

    /// Whether the project has this file.
    pub fn has(&self, name: &str) -> miette::Result<bool> {
        Ok(self.run(shell(r#"test -e "$1""#, &[name.as_ref()]))?.status == Some(0))
    }

    pub fn run(&self, command: Vec<OsString>) -> miette::Result<Outcome> {
        let door = Door::of_running(&self.folder)?;
        door.ask(&Request::Run(new_run(&self.record, command)))?;
        // The command may have ended already.
        let _ = frame::write(&door.stream, &Input::End);

        let deadline = Instant::now() + TIME_LIMIT;
        let mut output = Vec::new();
        let status = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match door.stream.set_read_timeout(Some(left)).and_then(|()| frame::read(&door.stream))
            {
                Ok(Reply::Stdout(data) | Reply::Stderr(data)) => {
                    output.extend(data);
                    output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
                }
                Ok(Reply::Exited(status)) => break Some(status),
                Ok(_) => {}
                Err(_) => break None,
            }
        };
        Ok(Outcome { status, output: String::from_utf8_lossy(&output).into() })
    }
}

fn shell(script: &str, arguments: &[&OsStr]) -> Vec<OsString> {
    let start = ["sh", "-c", script, "sh"].map(OsStr::new);
    start.iter().chain(arguments).map(Into::into).collect()
}

impl Drop for Trial {
    fn drop(&mut self) {
        // It is temporary, so whatever is left here goes with the next listing.
        if let (Ok(()), Some(lock)) =
            (lifecycle::halt(&self.folder, Manner::Forced), self.lock.take())
        {
            let _ = self.folder.remove(lock);
        }
    }
}
