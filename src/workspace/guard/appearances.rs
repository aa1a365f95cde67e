//! Deals with what appears in the project, according to who made it.

use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::{Edit, Kind, Root};
use launchers::wire::Cover;

use super::Guard;
use super::cover::Coverer;
use super::events::{Event, Place, What};
use super::plain::PlainFolders;
use super::state::State;
use crate::text::quoted;
use crate::workspace::build_folders::BuildFolders;
use crate::workspace::error::{Result, about};
use crate::workspace::files::{Files, Names};
use crate::workspace::git::{Tracked, is_repository};
use crate::workspace::known_secrets::KnownSecrets;
use crate::workspace::rules::REPOSITORY_PARTS;
use crate::workspace::survey::{Finding, Surveyor, is_dot_git};
use crate::workspace::tree::Reason;
use crate::workspace::walk::walk;

impl Guard {
    pub(super) fn has_cover(&self, path: &Path) -> bool {
        self.state.covered.contains_key(path.as_os_str())
            || self.state.diverted.contains(path.as_os_str())
    }

    pub(super) fn is_beneath_cover(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| self.has_cover(folder))
    }

    /// A cover goes with what it covers, and a build folder's exemption with the folder.
    pub(super) fn forget(&mut self, path: &Path) {
        let State { covered, skipped, diverted, .. } = &mut self.state;
        let stays = |it: &std::ffi::OsString| !Path::new(it).starts_with(path);
        // The status is kept under another name, to know the file by if it has only been moved.
        self.moved.extend(
            covered.extract_if(.., |it, _| !stays(it)).map(|(_, it)| (it.inode, it.changed)),
        );
        skipped.retain(stays);
        diverted.retain(stays);
    }

    pub(super) fn look_at(&mut self, path: &Path, event: &Event) -> Result<()> {
        if event.what == What::Removed {
            // Its inode may now be given to another.
            self.state.git_entries.retain(|_, entry| entry != path);
            if event.is_folder || self.has_cover(path) {
                self.forget(path);
            }
            return Ok(());
        }
        let is_part = REPOSITORY_PARTS.iter().any(|part| event.name == *part);
        let is_named = self.rules.is_notable(&event.name)
            || self.rules.is_secret_folder(path)
            || self.state.extras.has(path);
        let item =
            if is_named || event.what != What::Written { self.project.item(path)? } else { None };
        let Some(item) = item.filter(|item| is_named || item.kind != Kind::File) else {
            return Ok(());
        };
        let is_link = matches!(item.kind, Kind::Link(_));
        // A link makes a secret or a protected file of its target, if it is the user's.
        let extras = (is_link && self.claims.has(path)).then(|| self.state.extras.clone());
        let mut findings = Vec::from_iter(self.surveyor().examine(path, &item));
        match extras {
            Some(extras) => self.state.extras = extras,
            None if is_link => findings.extend(self.uncovered_extras()?),
            None => {}
        }
        self.deal_with(findings, None)?;
        if is_part {
            self.check_for_repository(path.parent().unwrap_or(path), None)?;
        }
        // The user's next save of a secret must not be taken for the agent's.
        if event.what != What::Created && !event.is_folder && !self.surveyor().is_protected(path) {
            self.claims.spend(path);
        }
        if event.is_folder && !is_dot_git(path) && !self.skips(path) {
            self.look_beneath(path)?;
        }
        Ok(())
    }

    /// Watches a folder and all beneath it, and deals with what is there already.
    pub(super) fn look_beneath(&mut self, start: &Path) -> Result<()> {
        let mut build_folders = BuildFolders::new(&self.rules, &self.state.project);
        let mut decide = |files: &mut dyn Files, path: &Path| {
            let is_new_build = !self.state.entered.contains(path.as_os_str())
                && build_folders.is_ignored(files, path);
            (is_new_build || self.state.skipped.contains(path.as_os_str())).then_some(Reason::Build)
        };
        let is_whole = start.file_name().is_none();
        let plain =
            if is_whole { PlainFolders::read(&self.folder) } else { PlainFolders::default() };
        let visit = &mut |root: &mut Root, folder: &Path| {
            self.events.watch(root, folder, Place::Project(folder.into()));
            plain.subfolders(root, folder)
        };
        let tree = match walk(&mut Names { root: &mut self.project, visit }, start, &mut decide) {
            // Somebody else's, so not the agent's to write either.
            Err(crate::workspace::WorkspaceError::Files(error))
                if error.kind() == io::ErrorKind::PermissionDenied =>
            {
                return Ok(());
            }
            walked => walked?,
        };
        for (path, _, reason) in tree.left_out() {
            match reason {
                Reason::Build => self.state.skipped.extend([path.into()]),
                // We cannot see what is in it.
                Reason::TooDeep if !self.state.skipped.contains(path.as_os_str()) => {
                    self.put_aside(&path)?
                }
                _ => {}
            }
        }
        if is_whole || !self.moved.is_empty() {
            let known = KnownSecrets::of(&self.home, &self.state.project);
            known.recognise(&tree, &self.rules, &mut self.state.extras)?;
        }
        let mut findings = Vec::new();
        for finding in self.surveyor().survey(&tree) {
            let Some(item) = self.project.item(&finding.path)? else { continue };
            let known = self.state.covered.get(finding.path.as_os_str());
            if known.is_none_or(|known| {
                (known.inode, known.changed) != (item.status.inode, item.status.changed)
            }) {
                findings.push(Finding { item, ..finding });
            }
        }
        if is_whole {
            // A new link may lead into a folder that was not read.
            let mut targets = self.uncovered_extras()?;
            targets.retain(|target| tree.get(&target.path).is_none());
            findings.extend(targets);
        }
        self.deal_with(findings, Some(start))?;
        let mut repositories = tree.folders.iter().filter(|(_, entries)| is_repository(entries));
        repositories.try_for_each(|(folder, _)| self.check_for_repository(folder, Some(start)))
    }

    fn skips(&mut self, folder: &Path) -> bool {
        let is_build = !self.state.entered.contains(folder.as_os_str())
            && BuildFolders::new(&self.rules, &self.state.project)
                .is_ignored(&mut self.project, folder);
        self.state.skipped.extend(is_build.then(|| folder.into()));
        self.state.skipped.contains(folder.as_os_str())
    }

    /// `scanned` is where the look began, unless an event named the one file.
    fn deal_with(&mut self, findings: Vec<Finding>, scanned: Option<&Path>) -> Result<()> {
        let mut users = Vec::new();
        for finding in findings {
            let Finding { path, item, .. } = &finding;
            let is_ours = |state: &State| {
                state.git_entries.contains_key(&item.status.inode) && is_dot_git(path)
                    || state.diverted.contains(path.as_os_str()) && item.kind == Kind::Folder
            };
            if is_ours(&self.state) && !self.claims.has(path) || self.project.item(path)?.is_none()
            {
                continue;
            }
            let is_known = |it: &launchers::confined::Status| {
                (it.inode, it.changed) == (item.status.inode, item.status.changed)
            };
            let is_new = !self.state.covered.values().any(is_known)
                && !self.moved.contains(&(item.status.inode, item.status.changed));
            let is_claimed =
                self.claims.has(path) || (is_new && self.claims.has_brought(path, scanned));
            let is_in_doubt = is_new
                && self.claims.may_have(path)
                && !self.state.covered.contains_key(path.as_os_str());
            // Where the agent cannot write, everything is the user's.
            let is_shielded = self.is_beneath_cover(path);
            if finding.is_protected && (is_claimed || is_in_doubt) && !is_shielded {
                self.put_aside(path)?;
            } else if !is_claimed || is_shielded {
                users.push(finding);
            } else if item.kind == Kind::Socket {
                self.has_unsaved_state |= self.state.sockets.insert(path.into());
            }
        }
        users.retain(|it| {
            !(it.item.kind == Kind::Socket && self.state.sockets.contains(it.path.as_os_str()))
        });
        if users.is_empty() || self.mounter.is_none() {
            return Ok(());
        }
        let before = self.state.covered.clone();
        let covered =
            self.coverer(&mut Tracked::new(&self.home, &self.state.project)).cover(&users)?;
        self.has_unsaved_state = true;
        KnownSecrets::of(&self.home, &self.state.project).add(&covered.hidden)?;
        Ok(self.mount(covered.covers).inspect_err(|_| self.state.covered = before)?)
    }

    /// Git takes any folder with the right names in it for a repository, and obeys its `config`.
    fn check_for_repository(&mut self, folder: &Path, scanned: Option<&Path>) -> Result<()> {
        let [head, objects, refs, commondir] = REPOSITORY_PARTS.map(|part| folder.join(part));
        let mut has = |path: &Path| self.project.item(path).ok().flatten();
        let is_repository = has(&head).is_some_and(|it| it.kind != Kind::Folder)
            && (has(&commondir).is_some() || (has(&objects).is_some() && has(&refs).is_some()));
        if !is_repository || self.state.covered.contains_key(folder.as_os_str()) {
            return Ok(());
        }
        let is_claimed = |it: &&PathBuf| {
            self.claims.has(it) || self.claims.has_brought(it, scanned) || self.claims.may_have(it)
        };
        if [&head, &objects, &refs, &commondir].iter().any(is_claimed) {
            return self.put_aside(&head);
        }
        let item = if folder.file_name().is_some() { self.project.item(folder)? } else { None };
        let finding = item.map(|item| Finding {
            path: folder.into(),
            item,
            secrecy: None,
            is_protected: true,
        });
        self.deal_with(finding.into_iter().collect(), scanned)
    }

    fn uncovered_extras(&mut self) -> io::Result<Vec<Finding>> {
        let extras = self.state.extras.clone();
        let mut findings = Vec::new();
        for path in extras.protected.union(&extras.secret) {
            let item = if self.state.covered.contains_key(path) {
                None
            } else {
                self.project.item(path.as_ref())?
            };
            findings.extend(item.and_then(|item| self.surveyor().examine(path.as_ref(), &item)));
        }
        Ok(findings)
    }

    fn put_aside(&mut self, path: &Path) -> Result<()> {
        match self.aside.take(&mut self.project, path) {
            Err(error) if launchers::confined::is_absent(&error) => {}
            // With no room to keep it, it must still not stay.
            Err(error) => self
                .project
                .edit(path, &Edit::Remove, None, io::empty())
                .map_err(|_| about(path)(error))?,
            Ok(()) => self.note_aside(path, "was moved out of the project"),
        }
        self.claims.spend(path);
        Ok(())
    }

    pub(super) fn note_aside(&mut self, path: &Path, fate: &str) {
        self.set_aside += 1;
        let path = path.to_string_lossy();
        self.notices.push(format!(
            "The agent's {path} {fate}, because programs on the host would act on it. To take it: \
             defenseclaw sandbox review --accept {}",
            quoted(&path)
        ));
    }

    pub(super) fn mount(&self, covers: Vec<Cover>) -> io::Result<()> {
        match &self.mounter {
            _ if covers.is_empty() => Ok(()),
            Some(mounter) => mounter(covers),
            None => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    pub(super) fn surveyor(&mut self) -> Surveyor<'_> {
        Surveyor {
            project: &self.state.project,
            rules: &self.rules,
            extras: &mut self.state.extras,
        }
    }

    pub(super) fn coverer<'a>(&'a mut self, tracked: &'a mut Tracked) -> Coverer<'a> {
        Coverer {
            folder: &self.folder,
            state: &mut self.state,
            project: &mut self.project,
            tracked,
        }
    }
}
