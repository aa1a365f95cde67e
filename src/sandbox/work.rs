//! Joins a sandbox's life cycle to the project that it works on, live or as a copy.

use std::path::{Path, PathBuf};

use super::copying::Holder;
use super::door::{self, Door, Hold};
use super::drivers::{Begun, Manner, Room};
use super::folder::Lock;
use super::lifecycle::{self, Context};
use super::{Folder, Name, Record, SandboxError, network};
use crate::gateway::client as gateway;
use crate::image::{Base, Image};
use crate::workspace::copy::{self, Copy};
use crate::workspace::{guard, shield};

/// A running sandbox.
pub struct Entered {
    pub door: Door,
    /// Keeps one with a copy running while we exchange files with it.
    pub hold: Option<Hold>,
    /// The secrets that this start found.
    pub hidden: Vec<PathBuf>,
}

impl Context<'_> {
    /// Makes the project ready, and starts the guest.
    pub(super) fn boot(
        &self,
        folder: &Folder,
        lock: &Lock,
        record: &Record,
        image: &Image,
        git_config: shield::ReadAhead,
    ) -> miette::Result<Entered> {
        self.conclude(folder)?;
        let begun = record.options.driver.begin(folder, lock, record, image)?;
        let request = shield::Request {
            home: self.home,
            project: &record.project,
            sandbox: record.name.as_str(),
            sandbox_folder: folder.path(),
            choices: &record.options.workspace,
            context: &record.options.context,
            is_copy: record.resolved.is_copy,
            builds_apart: image.base != Base::Host,
        };
        let shield = shield::prepare(&request, git_config)?;
        self.warn(&shield.warnings);
        let room =
            Room { home: self.home, folder, lock, record, image, shield: &shield, note: self.note };
        let start = || Ok(enter(room.open(begun)?, record)?);
        let (mut entered, sent) = match record.resolved.is_copy {
            true => Holder { folder, record }.send_after(start)?,
            false => (start()?, copy::Sent::default()),
        };
        self.warn(&sent.warnings);
        entered.hidden = [shield.hidden, sent.hidden].concat();
        Ok(entered)
    }

    /// Sends the host's newer changes into a running sandbox's copy.
    pub(super) fn refresh(&self, folder: &Folder, record: &Record) -> miette::Result<()> {
        if !record.resolved.is_copy {
            return Err(SandboxError::NoCopy(record.name.clone()).into());
        }
        self.warn(&Holder { folder, record }.copy()?.refresh()?.warnings);
        Ok(())
    }

    /// Works on a sandbox's copy. A stopped sandbox runs for as long as that takes.
    pub fn with_copy<T>(
        &self,
        name: &Name,
        work: impl FnOnce(&mut Copy) -> miette::Result<T>,
    ) -> miette::Result<T> {
        let folder = &Folder::of(self.home, name);
        if !folder.read()?.resolved.is_copy {
            return Err(SandboxError::NoCopy(name.clone()).into());
        }
        let (record, Entered { door, hold, .. }) = self.open_or_boot(folder)?;
        drop(door);
        let result = work(&mut Holder { folder, record: &record }.copy()?);
        drop(hold);
        result
    }

    /// Unless `force`d, it keeps a sandbox that holds work which the project lacks.
    pub fn delete(&self, name: &Name, force: bool) -> miette::Result<()> {
        let folder = Folder::of(self.home, name);
        if !force && copy::exists(folder.path()) {
            let holds_work = || self.with_copy(name, |copy| Ok(copy.has_unreturned_work()?));
            let unknown = |cause: miette::Report| SandboxError::Unchecked {
                name: name.clone(),
                cause: cause.into(),
            };
            // Once more after it has stopped, if it could still be working.
            for _ in 0..1 + usize::from(door::is_running(&folder)?) {
                if holds_work().map_err(unknown)? {
                    return Err(SandboxError::HoldsWork(name.clone()).into());
                }
                lifecycle::halt(&folder, Manner::Gentle)?;
            }
        }
        let lock = folder.lock()?;
        lifecycle::halt(&folder, Manner::Gentle)?;
        self.conclude(&folder).or_else(|error| if force { Ok(()) } else { Err(error) })?;
        Ok(folder.remove(lock)?)
    }

    /// Brings in what a stopped sandbox's last run left on the way.
    pub(super) fn conclude(&self, folder: &Folder) -> miette::Result<()> {
        guard::conclude(self.home, folder.path())?.iter().for_each(|notice| (self.note)(notice));
        Ok(())
    }

    /// Has the project show all that its sandboxes have done. With `stop`, they can then do no more.
    pub fn settle_project(&self, project: &Path, stop: bool) -> miette::Result<()> {
        for folder in Folder::all(self.home)? {
            let overlaps =
                |it: &Record| it.project.starts_with(project) || project.starts_with(&it.project);
            if !folder.read().is_ok_and(|record| !record.resolved.is_copy && overlaps(&record)) {
                continue;
            }
            let Some(_lock) = folder.lock().ok() else { continue };
            match (door::is_running(&folder)?, stop) {
                (true, false) => gateway::settle(self.home, &folder.name)?,
                (is_running, _) => {
                    if is_running {
                        (self.note)(&format!(
                            "Stopping the sandbox {}, which works on these files.",
                            folder.name
                        ));
                        lifecycle::halt(&folder, Manner::Gentle)?;
                    }
                    self.conclude(&folder)?;
                }
            }
        }
        Ok(())
    }

    /// The sandbox in `project` that works on a copy, if there is just one.
    pub fn only_copy(&self, folder: &Path) -> Result<Name, SandboxError> {
        let records = Folder::all(self.home)?.into_iter().filter_map(|it| it.read().ok());
        let copies = records.filter(|it| it.resolved.is_copy && folder.starts_with(&it.project));
        match &copies.map(|record| record.name).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            names => Err(SandboxError::WhichCopy(names.len())),
        }
    }

    fn warn(&self, warnings: &[String]) {
        warnings.iter().for_each(|warning| (self.note)(&format!("warning: {warning}")));
    }
}

impl Room<'_> {
    pub(super) fn open(&self, begun: Begun) -> miette::Result<Door> {
        super::login::remember(self.record, self.folder).map_err(SandboxError::from)?;
        network::hand_over(self.folder, self.record).map_err(SandboxError::from)?;
        begun.start(self)
    }
}

pub(super) fn enter(door: Door, record: &Record) -> Result<Entered, SandboxError> {
    let hold = record.resolved.is_copy.then(|| Hold::take(&door.folder)).transpose()?;
    Ok(Entered { door, hold, hidden: Vec::new() })
}
