//! Starts, stops, lists and deletes sandboxes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use launchers::wire::Request;

use super::door::{self, Door};
use super::drivers::{self, Driver, Manner};
use super::record::{self, Resolved};
use super::toolchains::Toolchains;
use super::work::{self, Entered};
use super::{
    Folder, Name, Options, Record, SandboxError, context_folders, hook_check, imports, login,
    network, project,
};
use crate::gateway::client as gateway;
use crate::harness::Manifest;
use crate::home::Home;
use crate::image::{self, Base, Image, Store};
use crate::policy::Selection;
use crate::workspace::{copy, guard, shield};

/// Where a command's work happens, and how it tells the user what is going on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub home: &'a Home,
    pub note: &'a dyn Fn(&str),
}

impl Context<'_> {
    /// The harness's image, built and checked if need be.
    pub fn image(
        &self,
        manifest: &Manifest,
        base: &Base,
        from: &[PathBuf],
    ) -> miette::Result<Image> {
        self.image_checked_on(None, manifest, base, from)
    }

    fn image_checked_on(
        &self,
        driver: Option<Driver>,
        manifest: &Manifest,
        base: &Base,
        from: &[PathBuf],
    ) -> miette::Result<Image> {
        let check = |image: &Image| hook_check::check(*self, driver, manifest, image);
        Store::open(self.home)?.ensure(&image::Request { manifest, base, from }, self.note, &check)
    }

    /// Works out what the options come to now. It reads the project's rules, so no agent runs yet.
    pub(super) fn resolve(
        &self,
        manifest: &Manifest,
        options: &Options,
        project: &Path,
        folder: &Folder,
    ) -> miette::Result<(Resolved, Image)> {
        let policy =
            Selection::prepare(self.home, options.pack.as_deref(), project, &folder.agent_home())?;
        policy.warnings.iter().for_each(|warning| (self.note)(&format!("warning: {warning}")));
        let image = self.image_checked_on(Some(options.driver), manifest, &options.base, &[])?;
        // A sandbox that has a copy keeps to it, so that no work is stranded there.
        let is_copy =
            options.workspace.copy || policy.pack.works_on_copy || copy::exists(folder.path());
        let selection = policy.selection.with_copy_at(is_copy.then(|| record::copy_of(project)));
        let resolved = Resolved {
            is_copy,
            safe: options.safe || policy.pack.keeps_prompts,
            pack: policy.pack.name.clone(),
            service_hosts: manifest.service_hosts.clone(),
            unasked_hosts: manifest.unasked_hosts.clone(),
            admits: policy.pack.network.admits,
            toolchains: options.driver.place(Toolchains::discover(*self, project, &image.base)?),
            ..Resolved::new(&image, selection)
        };
        Ok((resolved, image))
    }

    /// A stream to the sandbox's guest, which is started if it is not running.
    pub(super) fn open_or_boot(&self, folder: &Folder) -> miette::Result<(Record, Entered)> {
        let lock = folder.lock()?;
        let stored = folder.read()?;
        if let Some(door) = Door::open(folder)? {
            return Ok((stored.clone(), work::enter(door, &stored)?));
        }
        project::readmit(&stored.project, self.home.root())?;
        let git_config = shield::ReadAhead::begin(&stored.project);
        context_folders::readmit(&stored.options.context, &stored.project, self.home.root())?;
        let manifest = Manifest::load(self.home, &stored.harness)?;
        let (resolved, image) =
            self.resolve(&manifest, &stored.options, &stored.project, folder)?;
        let mut record = Record { resolved, ..stored.clone() };
        imports::settle(*self, &mut record, &manifest);
        login::settle(&mut record, &manifest, folder);
        network::settle(&mut record, &manifest, Some(folder))?;
        if record != stored {
            folder.write(&lock, &record)?;
        }
        let entered = self.boot(folder, &lock, &record, &image, git_config)?;
        Ok((record, entered))
    }

    /// Starts the sandbox with nothing in it, and keeps it running until it is stopped.
    pub fn start(&self, name: &Name) -> miette::Result<()> {
        let (_, entered) = self.open_or_boot(&Folder::of(self.home, name))?;
        gateway::watch(self.home, name, false)?;
        entered.door.ask(&Request::Stay)?;
        Ok(())
    }

    pub fn stop(&self, name: &Name) -> miette::Result<()> {
        let folder = Folder::of(self.home, name);
        let lock = folder.lock()?;
        halt(&folder, Manner::Gentle)?;
        self.conclude(&folder)?;
        if folder.read().is_ok_and(|record| record.temporary) && !copy::exists(folder.path()) {
            folder.remove(lock)?;
        }
        Ok(())
    }
}

/// Stops the sandbox if it runs. A damaged record does not stand in the way.
pub fn halt(folder: &Folder, manner: Manner) -> miette::Result<()> {
    drivers::stop(folder, manner)
}

/// Clears up after a sandbox that has stopped, deletes it if it is a temporary one, and says
/// whether it is gone. One that may hold work stays.
pub fn discard_if_spent(folder: &Folder) -> Result<bool, SandboxError> {
    let is_disposable =
        || Ok::<_, SandboxError>(folder.read()?.temporary && !copy::exists(folder.path()));
    let is_due = || {
        Ok::<_, SandboxError>(
            (is_disposable()? || guard::is_pending(folder.path())) && !door::is_running(folder)?,
        )
    };
    let discard = || match is_due()?.then(|| folder.try_lock()).transpose()?.flatten() {
        Some(lock)
            if is_due()?
                && guard::conclude(&folder.home, folder.path()).is_ok()
                && is_disposable()? =>
        {
            folder.remove(lock).map(|()| true)
        }
        _ => Ok(false),
    };
    match discard() {
        Err(SandboxError::Unknown(_)) => Ok(true),
        Err(SandboxError::Damaged { .. } | SandboxError::Newer(_) | SandboxError::Driver(_)) => {
            Ok(false)
        }
        result => result,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    Stopped,
}

pub struct Listed {
    pub folder: Folder,
    pub state: State,
    pub record: Result<Record, SandboxError>,
}

/// Every sandbox. On the way it clears up after commands and gateways that were killed.
pub fn list(home: &Home) -> miette::Result<Vec<Listed>> {
    Folder::sweep(home)?;
    let mut listed = Vec::new();
    for folder in Folder::all(home)? {
        if !discard_if_spent(&folder)? {
            let state = if door::is_running(&folder)? { State::Running } else { State::Stopped };
            listed.push(Listed { record: folder.read(), folder, state });
        }
    }
    listed.retain(|sandbox| !matches!(sandbox.record, Err(SandboxError::Unknown(_))));
    if listed.iter().any(|sandbox| sandbox.state == State::Running) {
        gateway::ensure_running(home)?;
    }
    Ok(listed)
}

/// The digests of the images that sandboxes were last started from.
pub fn images_in_use(home: &Home) -> Result<BTreeSet<String>, SandboxError> {
    let records = Folder::all(home)?.into_iter().filter_map(|folder| folder.read().ok());
    Ok(records.map(|record| record.resolved.image).collect())
}
