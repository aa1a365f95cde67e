//! Removes all that was made for sandboxes.

use std::path::PathBuf;

use launchers::tree;
use serde::Serialize;

use super::drivers::loaded::Loaded;
use super::lifecycle::Context;
use super::{Folder, Name, SandboxError};
use crate::connector::edit::Editor;
use crate::gateway::client as gateway;
use crate::workspace::aside;

/// The entries of the store that hooks and guards on the host use, and that can take them out again.
const HOSTS_OWN: [&str; 7] =
    ["acp", "audit.db", "decisions.json", "edits.", "enrolled", "gateway.", "han"];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{path} was set aside from a project and has not been reviewed. It is at {place}")]
#[diagnostic(help(
    "run `defenseclaw sandbox review` in that project, or drop it with `defenseclaw sandbox teardown --force`"
))]
struct Unreviewed {
    path: PathBuf,
    place: PathBuf,
}

#[derive(Serialize)]
pub struct Teardown {
    pub sandboxes: Vec<Name>,
    /// Our images in container engines.
    pub images: Vec<Loaded>,
    /// Entries of the store.
    pub removed: Vec<PathBuf>,
    /// Those that stay for the guards on the host.
    pub kept: Vec<PathBuf>,
}

impl Context<'_> {
    pub fn plan_teardown(&self) -> miette::Result<Teardown> {
        let guards_host = Editor::open(self.home)?.has_edits();
        let entries = fs_err::read_dir(self.home.store()).map_err(SandboxError::State)?;
        let mut entries: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        entries.sort();
        let (kept, removed) = entries.into_iter().partition(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            guards_host && HOSTS_OWN.iter().any(|own| name.starts_with(own))
        });
        let sandboxes = Folder::all(self.home)?.into_iter().map(|folder| folder.name).collect();
        Ok(Teardown { sandboxes, images: Loaded::all(self.home), removed, kept })
    }

    /// Unless `force`d, work that has not been brought back stops it, with all that it needs in place.
    pub fn tear_down(&self, force: bool) -> miette::Result<Teardown> {
        let sandboxes = self.plan_teardown()?.sandboxes;
        sandboxes.iter().try_for_each(|name| self.delete(name, force))?;
        if !force
            && let Some(thing) =
                aside::of_every_project(self.home).map_err(SandboxError::State)?.pop()
        {
            return Err(Unreviewed { place: thing.place(), path: thing.path }.into());
        }
        gateway::stop(self.home)?;

        let mut rest = self.plan_teardown()?;
        if let Some(newcomer) = rest.sandboxes.into_iter().next() {
            return Err(SandboxError::Running(newcomer).into());
        }
        // An engine may be gone for good, which must not keep the user's secrets on the disk.
        rest.images.retain(|loaded| {
            let (image, host) = (&loaded.image, &loaded.engine.host);
            let warn = |error: &_| {
                (self.note)(&format!("warning: {image} stays in the engine at {host}: {error}"))
            };
            loaded.remove().inspect_err(warn).is_ok()
        });
        rest.removed.iter().try_for_each(|path| tree::remove(path)).map_err(SandboxError::State)?;
        // These go only if they are empty: the user's files, or another product's, may be there.
        let _ = std::fs::remove_dir(self.home.store())
            .and_then(|()| std::fs::remove_dir(self.home.root()));
        Ok(Teardown { sandboxes, ..rest })
    }
}
