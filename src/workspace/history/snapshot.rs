//! A project's files and git data at one moment.

use std::io;
use std::path::Path;

use launchers::confined::Root;

use super::capture::{Stored, read_files};
use super::spares::Spares;
use super::store::Extents;
use super::{Contents, History, Moment, Point};
use crate::workspace::build_folders::BuildFolders;
use crate::workspace::error::{Result, about, if_present};
use crate::workspace::files::Files;
use crate::workspace::git::{GitDir, Repositories, Tracked};
use crate::workspace::rules::Rules;
use crate::workspace::tree::{Reason, Tree};
use crate::workspace::walk::walk;
use crate::workspace::{Choices, budget};

#[derive(Default)]
pub struct Snapshot {
    pub files: Tree,
    pub git_dirs: Vec<(GitDir, Tree)>,
}

/// A [`Snapshot`] that came from the store.
#[derive(Default)]
pub struct Loaded {
    pub files: Stored,
    pub git_dirs: Vec<(GitDir, Stored)>,
}

impl Loaded {
    fn git_dir(&self, wanted: &GitDir) -> Option<&Stored> {
        self.git_dirs.iter().find(|(git_dir, _)| git_dir.path == wanted.path).map(|(_, tree)| tree)
    }
}

/// Lists a project that no agent has yet had a chance to change.
pub fn first_look(
    project: &Path,
    rules: &Rules,
    tracked: &mut Tracked,
) -> Result<(Tree, Repositories)> {
    let mut root = Root::open(project).map_err(about(project))?;
    let mut build_folders = BuildFolders::new(rules, project);
    let mut decide =
        |files: &mut dyn Files, path: &Path| build_folders.decide(files, path, tracked);
    let mut tree = walk(&mut root, Path::new(""), &mut decide)?;
    tree.top = root.status()?;
    let repositories = Repositories::find(project, &mut tree);
    Ok((tree, repositories))
}

/// Lists the same parts of a project that `earlier` has.
pub fn look_again(
    files: &mut dyn Files,
    project: &Path,
    rules: &Rules,
    earlier: &Tree,
) -> Result<Tree> {
    let mut build_folders = BuildFolders::new(rules, project);
    let mut decide =
        |files: &mut dyn Files, path: &Path| build_folders.decide_like(files, path, earlier);
    let mut tree = walk(files, Path::new(""), &mut decide)?;
    for (path, entry, reason) in earlier.left_out().filter(|(_, _, why)| *why == Reason::TooLarge) {
        if tree.get(&path).is_some_and(|now| now.item.kind == entry.item.kind) {
            tree.leave_out(&path, reason);
        }
    }
    Ok(tree)
}

impl History {
    pub(in crate::workspace) fn load(&mut self, point: &Point) -> Result<Loaded> {
        let Contents { files, git_dirs, .. } = &point.contents;
        let files = Stored::load(&mut self.store, *files)?;
        let load = |(git_dir, blob): &(GitDir, _)| {
            Ok((git_dir.clone(), Stored::load(&mut self.store, *blob)?))
        };
        Ok(Loaded { files, git_dirs: git_dirs.iter().map(load).collect::<io::Result<_>>()? })
    }

    /// The newest point, to build the next one on. A damaged one is as good as none.
    pub(in crate::workspace) fn newest(&mut self) -> Loaded {
        let last = self.points().last().filter(|last| self.store.holds(&last.contents.extents));
        last.cloned().and_then(|last| self.load(&last).ok()).unwrap_or_default()
    }

    /// Reads the files of a listed project, and those of its git directories.
    pub(in crate::workspace) fn take(
        &mut self,
        mut files: Tree,
        git_dirs: impl Iterator<Item = GitDir>,
        earlier: &[&Loaded],
        budget: u64,
    ) -> Result<Snapshot> {
        let trees: Vec<_> = earlier.iter().map(|loaded| &loaded.files.tree).collect();
        read_files(&mut Root::open(self.project())?, &mut files, &trees, &mut self.store, budget)?;
        let mut snapshot = Snapshot { files, git_dirs: Vec::new() };
        for git_dir in git_dirs {
            let Some(mut root) = git_dir.open()? else { continue };
            let mut tree = git_dir.list(&mut root, Path::new(""))?;
            let stored = earlier.iter().filter_map(|loaded| loaded.git_dir(&git_dir));
            let trees: Vec<_> = stored.map(|stored| &stored.tree).collect();
            read_files(&mut root, &mut tree, &trees, &mut self.store, u64::MAX)?;
            snapshot.git_dirs.push((git_dir, tree));
        }
        Ok(snapshot)
    }

    /// The project as it is now, over the same parts as `like`.
    pub(in crate::workspace) fn take_again(
        &mut self,
        like: &Loaded,
        newest: &Loaded,
    ) -> Result<Snapshot> {
        let project = self.project().to_owned();
        let rules = Rules::load(&self.home, &Choices::default())?;
        // Undo may be all that is left of it.
        if if_present(project.symlink_metadata())?.is_none() {
            fs_err::create_dir_all(&project)?;
        }
        let mut root = Root::open(&project).map_err(about(&project))?;
        let mut tree = look_again(&mut root, &project, &rules, &like.files.tree)?;
        tree.top = root.status()?;
        root.finish()?;
        let git_dirs = like.git_dirs.iter().map(|(git_dir, _)| git_dir.clone());
        self.take(tree, git_dirs, &[newest, like], budget::DEFAULT_BYTES)
    }

    pub(in crate::workspace) fn keep(
        &mut self,
        moment: Moment,
        sandbox: Option<&str>,
        snapshot: &Snapshot,
        newest: &Loaded,
    ) -> Result<Point> {
        let (store, mut extents, none) = (&mut self.store, Extents::default(), Stored::default());
        let files = newest.files.save_next(&snapshot.files, store, &mut extents)?;
        let mut git_dirs = Vec::new();
        for (git_dir, tree) in &snapshot.git_dirs {
            let earlier = newest.git_dir(git_dir).unwrap_or(&none);
            git_dirs.push((git_dir.clone(), earlier.save_next(tree, store, &mut extents)?));
        }
        // A start leaves it until the agent's git has changed something, which many runs never come to.
        for (git_dir, _) in snapshot.git_dirs.iter().filter(|_| moment != Moment::Start) {
            Spares::of(&self.home, self.project(), git_dir).keep()?;
        }
        self.record(moment, sandbox, Contents { files, git_dirs, extents })
    }

    /// Keeps the project as it is, before work from a copy changes it.
    pub(in crate::workspace) fn keep_before_pull(
        &mut self,
        sandbox: &str,
        rules: &Rules,
        budget: u64,
    ) -> Result<Point> {
        let (project, newest) = (self.project().to_owned(), self.newest());
        let (mut tree, repositories) =
            first_look(&project, rules, &mut Tracked::new(&self.home, &project))?;
        budget::fit(&mut tree, budget);
        let snapshot =
            self.take(tree, repositories.git_dirs().into_iter(), &[&newest], u64::MAX)?;
        let point = self.keep(Moment::BeforePull, Some(sandbox), &snapshot, &newest)?;
        super::make_durable(&self.files_of(&point))?;
        Ok(point)
    }

    /// Takes a checkpoint at the end of an agent's turn.
    pub fn end_turn(&mut self, sandbox: &str) -> Result<()> {
        let newest = self.newest();
        let snapshot = self.take_again(&newest, &Loaded::default())?;
        self.keep(Moment::Turn, Some(sandbox), &snapshot, &newest).map(drop)
    }
}
