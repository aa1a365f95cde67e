//! Makes a live project ready for an agent: one walk gives the undo point and all that is covered.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::{Kind, Root};
use launchers::layout::WATCH_FILE;
use launchers::settings::Watch;
use launchers::wire::Cover;

use super::{GIT_CONFIG_FILE, Request, Shield};
use crate::digest::Digest;
use crate::workspace::aside::Aside;
use crate::workspace::error::Result;
use crate::workspace::git::config::{Config, ReadAhead};
use crate::workspace::git::private::{self, EXCLUDE_FILE};
use crate::workspace::git::{Repositories, Tracked, index};
use crate::workspace::guard::cover::Coverer;
use crate::workspace::guard::git_work::PRIVATE_GIT;
use crate::workspace::guard::plain::PlainFolders;
use crate::workspace::guard::state::State;
use crate::workspace::history::snapshot::first_look;
use crate::workspace::history::{History, Moment};
use crate::workspace::known_secrets::KnownSecrets;
use crate::workspace::rules::Rules;
use crate::workspace::survey::{Finding, Surveyor, is_dot_git};
use crate::workspace::tree::{Reason, Tree};
use crate::workspace::{WorkspaceError, budget};

const MAX_COVERS: usize = 10_000;

struct Preparation<'a> {
    request: &'a Request<'a>,
    rules: Rules,
    folder: PathBuf,
    root: Root,
    state: State,
    shield: Shield,
}

pub fn prepare(
    request: &Request,
    config: ReadAhead,
    rules: Rules,
    folder: PathBuf,
    shield: Shield,
) -> Result<Shield> {
    let Request { home, project, sandbox, choices, .. } = *request;
    let mut it = Preparation {
        request,
        rules,
        folder,
        root: Root::open(project)?,
        state: State { project: project.into(), choices: choices.clone(), ..State::default() },
        shield,
    };
    let mut history = History::open(home, project)?;
    let mut tracked = Tracked::new(home, project);
    let (looked, newest) = std::thread::scope(|scope| {
        let newest = scope.spawn(|| history.newest());
        (first_look(project, &it.rules, &mut tracked), newest.join().unwrap_or_default())
    });
    let (mut tree, mut repositories) = looked?;
    let configs = it.read_configs(&mut repositories, config.finish());
    let mut findings = it.survey(&tree, &repositories, &configs)?;
    let known_secrets = KnownSecrets::of(home, project);
    known_secrets.recall(&mut it.root, &tree, &it.rules, &mut it.state.extras, &mut findings)?;
    PlainFolders::of(&tree, &findings).write(&it.folder)?;

    budget::fit(&mut tree, choices.undo_budget.unwrap_or(budget::DEFAULT_BYTES));
    let snapshot = history.take(tree, repositories.git_dirs().into_iter(), &[&newest], u64::MAX)?;
    let point = history.keep(Moment::Start, Some(sandbox), &snapshot, &newest)?;
    if history.has_new_segments() {
        it.state.unflushed = history.files_of(&point);
    }

    let git_folder = it.folder.join(PRIVATE_GIT);
    let mut git = private::make(project, &repositories, &configs, &git_folder)?;
    for (top, file) in &git.exclude_files {
        let mut names = file.iter();
        let folder = git_folder.join(names.next().unwrap_or_default());
        it.state.exclude_files.push((top.into(), folder.into(), names.as_path().into()));
    }
    it.cover_left_out(&snapshot.files)?;
    let diverted = it.divert_again()?;
    let replaced: Vec<_> =
        it.shield.covers.iter().chain(&diverted).filter(|it| it.writable).collect();
    findings.retain(|found| {
        !replaced.iter().any(|it| project.join(&found.path).starts_with(&it.target))
    });
    let mut coverer = Coverer {
        folder: &it.folder,
        state: &mut it.state,
        project: &mut it.root,
        tracked: &mut tracked,
    };
    let covered = coverer.cover(&findings)?;
    known_secrets.add(&covered.hidden)?;
    it.shield.hidden.extend(covered.hidden.into_iter().map(|(path, _)| path));
    // The writable ones last, as a read-only folder makes all that is beneath it read-only too.
    it.shield.covers.extend(covered.covers.into_iter().chain(diverted));
    it.state.pairs = git.seed(home, project, &git_folder, &it.shield.covers, &it.rules)?;
    it.shield.covers.extend(git.covers);
    it.finish()
}

impl Preparation<'_> {
    /// One for each checkout. One whose configuration cannot be read is not shared.
    fn read_configs(
        &mut self,
        repositories: &mut Repositories,
        top: Result<Config>,
    ) -> Vec<Config> {
        let project = self.request.project;
        let personal = top.as_ref().unwrap_or(&Config::default()).personal_file();
        self.shield.files.push((GIT_CONFIG_FILE.into(), personal));
        let mut top = Some(top);
        let mut configs = Vec::new();
        for checkout in std::mem::take(&mut repositories.checkouts) {
            match top
                .take_if(|_| checkout.worktree == project)
                .unwrap_or_else(|| Config::of(&checkout))
            {
                Ok(config) => {
                    configs.push(config);
                    repositories.checkouts.push(checkout);
                }
                Err(error) => {
                    self.shield
                        .warnings
                        .push(format!("{} is not shared: {error}", checkout.git_dir.display()));
                    repositories.others.extend(
                        checkout.worktree.join(".git").strip_prefix(project).ok().map(Into::into),
                    );
                }
            }
        }
        let Repositories { tops, checkouts, .. } = repositories;
        tops.retain(|top| checkouts.iter().any(|it| it.common_dir.starts_with(top)));
        // An enclosing repository's hooks may be in the project too.
        let enclosing = top.and_then(Result::ok).map(|config| config.obeyed());
        let mut surveyor = Surveyor { project, rules: &self.rules, extras: &mut self.state.extras };
        enclosing.into_iter().flatten().for_each(|path| surveyor.protect(&path));
        configs
    }

    fn survey(
        &mut self,
        tree: &Tree,
        repositories: &Repositories,
        configs: &[Config],
    ) -> io::Result<Vec<Finding>> {
        let project = self.request.project;
        let mut surveyor = Surveyor { project, rules: &self.rules, extras: &mut self.state.extras };
        for (checkout, config) in repositories.checkouts.iter().zip(configs) {
            let hooks = std::fs::read_dir(checkout.common_dir.join("hooks"))
                .into_iter()
                .flatten()
                .flatten();
            let links = hooks
                .filter(|it| it.file_type().is_ok_and(|kind| kind.is_symlink()))
                .map(|it| it.path());
            let obeyed =
                config.obeyed().into_iter().chain(links).chain([checkout.common_dir.join("hooks")]);
            obeyed.for_each(|path| surveyor.protect(&path));
            // These often hold edits that are in no commit, and the agent's git would lose the mark.
            if !config.is_sparse() {
                index::skipped_in(checkout)?.iter().for_each(|path| surveyor.protect(path));
            }
        }
        surveyor.extras.protected.extend(repositories.others.iter().map(Into::into));
        let mut findings = surveyor.survey(tree);
        findings.retain(|found| {
            let has_likeness =
                is_dot_git(&found.path) && !repositories.others.contains(&found.path);
            let has_likeness = has_likeness && found.item.name == ".git";
            self.state
                .git_entries
                .extend(has_likeness.then(|| (found.item.status.inode, found.path.clone().into())));
            !has_likeness
        });
        let named_like_builds = tree
            .folders
            .keys()
            .filter(|it| it.file_name().is_some_and(|name| self.rules.has_build_name(name)));
        self.state.entered = named_like_builds.map(Into::into).collect();
        // By its time, the guard knows a folder for the one that has a cover.
        let times: HashMap<_, _> =
            tree.settled_folders.iter().map(|(path, it)| (path, it.changed)).collect();
        for Finding { path, item, .. } in &mut findings {
            item.status.changed = times.get(path).copied().unwrap_or(item.status.changed);
        }
        Ok(findings)
    }

    /// What undo could not bring back, the agent must not be able to change.
    fn cover_left_out(&mut self, tree: &Tree) -> io::Result<()> {
        for (path, entry, reason) in tree.left_out() {
            let target = self.request.project.join(&path).into();
            if reason != Reason::TooLarge && entry.is_folder() {
                self.state.skipped.insert(path.clone().into());
            }
            match reason {
                Reason::Build if self.request.builds_apart => {
                    let name = Digest::of(path.as_os_str().as_encoded_bytes()).short();
                    let (folder, owner) = (self.request.sandbox_folder, self.root.status()?.owner);
                    let private = Path::new("builds").join(name);
                    Root::open(folder)?.create_folders(&private, Some(owner))?;
                    let source = Some(folder.join(private).canonicalize()?.into());
                    self.shield.covers.push(Cover { source, target, writable: true });
                }
                Reason::Build | Reason::Repository => {}
                _ if self.rules.is_writable(&path) => {}
                _ => {
                    self.shield.covers.push(Cover { source: None, target, writable: false });
                    self.shield.warnings.push(format!(
                        "{} is read-only, because it is {reason}. `--writable` or `--undo-budget` changes that",
                        path.display()
                    ));
                }
            }
        }
        Ok(())
    }

    /// The agent gets back the folders that it made before, and that the user has yet to accept.
    fn divert_again(&mut self) -> io::Result<Vec<Cover>> {
        let owner = Some(self.root.status()?.owner);
        let mut covers = Vec::new();
        for thing in Aside::of(self.request.home, self.request.project).things()?.into_iter().rev()
        {
            let is_free = match self.root.item(&thing.path)? {
                Some(item) => {
                    item.kind == Kind::Folder && self.root.list(&thing.path, false)?.is_empty()
                }
                None => thing
                    .path
                    .parent()
                    .is_some_and(|folder| self.root.within(folder, |_| Ok(())).is_ok()),
            };
            if thing.is_diverted && is_free && self.state.diverted.insert(thing.path.clone().into())
            {
                self.root.create_folders(&thing.path, owner)?;
                let (source, target) =
                    (thing.place().canonicalize()?, self.request.project.join(&thing.path));
                if let Some(top) = thing.path.parent().filter(|_| is_dot_git(&thing.path)) {
                    self.state.exclude_files.push((
                        top.into(),
                        source.clone().into(),
                        EXCLUDE_FILE.into(),
                    ));
                }
                covers.push(Cover {
                    source: Some(source.into()),
                    target: target.into(),
                    writable: true,
                });
            }
        }
        Ok(covers)
    }

    fn finish(mut self) -> Result<Shield> {
        if self.shield.covers.len() > MAX_COVERS {
            return Err(WorkspaceError::TooMany {
                what: "files to hide or protect",
                limit: MAX_COVERS,
            });
        }
        let extras = self.state.extras.protected.iter().flat_map(|path| Path::new(path).iter());
        let extras = extras.map(|name| name.to_string_lossy().to_ascii_lowercase());
        let watch = Watch {
            project: self.request.project.into(),
            names: self.rules.watched_names().chain(extras).collect(),
        };
        self.shield
            .files
            .push((WATCH_FILE.into(), serde_json::to_string(&watch).map_err(io::Error::from)?));
        self.root.finish()?;
        self.state.write(&self.folder)?;
        Ok(self.shield)
    }
}
