//! A throwaway sandbox with a project of its own, for checking an image or this machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use launchers::wire::{Input, Reply, Request, frame};

use super::drivers::native::give_to_agent;
use super::drivers::{Manner, Room};
use super::folder::Lock;
use super::lifecycle::{self, Context};
use super::record::Resolved;
use super::run::new_run;
use super::{Folder, Name, Options, Record, SandboxError};
use crate::gateway::client as gateway;
use crate::image::Image;
use crate::policy::Selection;
use crate::workspace::shield::Shield;

/// The one command that a trial's policy denies.
pub const DENIED_COMMAND: &str = "touch denied";
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: usize = 4096;

type Files = BTreeMap<String, String>;

pub struct Trial<'a> {
    context: Context<'a>,
    image: &'a Image,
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

impl<'a> Trial<'a> {
    pub fn create(
        context: Context<'a>,
        harness: &str,
        image: &'a Image,
        env: BTreeMap<String, String>,
    ) -> Result<Self, SandboxError> {
        let folder = Folder::of(context.home, &Name::generate(Path::new("check")));
        let project = folder.path().join("project");
        let policy = Selection::denying_only(DENIED_COMMAND, &project, &folder.agent_home());
        let options = Options { env, ..Options::default() };
        let resolved = Resolved::new(image, policy);
        let mut record = Record::new(folder.name.clone(), harness, project, options, resolved);
        record.temporary = true;
        let trial = Self { context, image, lock: Some(folder.create(&record)?), folder, record };
        fs_err::create_dir(&trial.record.project)?;
        Ok(trial)
    }

    pub fn project(&self) -> &Path {
        &self.record.project
    }

    /// Writes files, by their paths in the agent's home and in the project.
    pub fn plant(&self, in_home: &Files, in_project: &Files) -> std::io::Result<()> {
        let home = self.folder.agent_home();
        for (folder, files) in [(&*home, in_home), (self.project(), in_project)] {
            for (name, contents) in files {
                let path = folder.join(name);
                fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
                fs_err::write(&path, contents)?;
                path.ancestors()
                    .take_while(|part| part.starts_with(&home))
                    .try_for_each(give_to_agent)?;
            }
        }
        Ok(())
    }

    /// Starts the sandbox, runs one command, and stops it.
    pub fn run(&self, command: Vec<OsString>) -> miette::Result<Outcome> {
        let lock =
            self.lock.as_ref().ok_or_else(|| SandboxError::Unknown(self.folder.name.clone()))?;
        let Self { folder, record, image, .. } = self;
        // The project is ours, and what is planted in it is meant to be seen.
        let shield = &Shield::default();
        let door = Room { home: self.context.home, folder, lock, record, image, shield }.open()?;
        let _watch = gateway::watch(self.context.home, &self.record.name, false)?;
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
        lifecycle::halt(&self.folder, Manner::Forced)?;
        Ok(Outcome { status, output: String::from_utf8_lossy(&output).into() })
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        // It is temporary, so whatever is left here goes with the next listing.
        if let (Ok(()), Some(lock)) =
            (lifecycle::halt(&self.folder, Manner::Forced), self.lock.take())
        {
            let _ = self.folder.remove(lock);
        }
    }
}
