//! Takes a project back to one of its points. The state that it leaves is kept as a point too.

mod git;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::{Edit, Kind, Root};

pub use self::git::GitChanges;
use super::WorkspaceError;
use super::aside::Aside;
use super::error::{Result, about};
use super::history::snapshot::{Loaded, Snapshot};
use super::history::spares::Spares;
use super::history::{History, Moment, Point, make_durable};
use super::restore::{self, Owner};
use super::search::search;
use super::tree::{Change, Entry, Reason, Tree};

/// Which point to go back to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Before the last run.
    Start,
    /// Before so many of its last turns.
    Turns(usize),
    /// Before the last undo.
    Redo,
    Point(u32),
}

/// What an undo does or would do. Each change leads from the present to the point.
pub struct Undoing {
    pub point: Point,
    pub files: Vec<Change>,
    pub git: Vec<GitChanges>,
    /// Things that no snapshot could hold, and that are set aside and not deleted.
    pub set_aside: Vec<PathBuf>,
    top_mode: Option<u32>,
}

impl Undoing {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.git.is_empty() && self.top_mode.is_none()
    }
}

impl History {
    pub fn point(&self, target: Target, sandbox: Option<&str>) -> Result<Point> {
        let points = self.points();
        let (found, name) = match target {
            Target::Start => return self.last_start(sandbox).cloned(),
            Target::Point(id) => (points.iter().find(|it| it.id == id), format!("undo point {id}")),
            Target::Redo => (
                points.iter().rfind(|it| it.moment == Moment::BeforeUndo),
                "undo to take back".into(),
            ),
            Target::Turns(count) => {
                let start = self.last_start(sandbox)?;
                let runner = sandbox.or(start.sandboxes.first().map(String::as_str));
                let is_turn = |it: &&Point| {
                    it.id > start.id
                        && it.moment == Moment::Turn
                        && it.sandboxes.first().map(String::as_str) == runner
                };
                let run: Vec<_> =
                    [start].into_iter().chain(points.iter().filter(is_turn)).collect();
                let name = format!("point {count} turns back: the last run had {}", run.len() - 1);
                (run.into_iter().rev().nth(count), name)
            }
        };
        found.cloned().ok_or(WorkspaceError::NoSuchPoint(name))
    }

    /// With `only`, it leaves git's data and all other paths alone.
    pub fn preview_undo(&mut self, point: &Point, only: &[PathBuf]) -> Result<Undoing> {
        let (then, newest) = (self.load(point)?, self.newest());
        let now = self.take_again(&then, &newest)?;
        let undoing = self.compare(point, &then, &now, only)?;
        self.tidy()?;
        Ok(undoing)
    }

    /// No sandbox may be running in the project.
    pub fn undo(&mut self, point: &Point, only: &[PathBuf]) -> Result<Undoing> {
        let (then, newest) = (self.load(point)?, self.newest());
        let mut now = self.take_again(&then, &newest)?;
        let mut undoing = self.compare(point, &then, &now, only)?;
        if only.is_empty() {
            self.bring_back_objects(point, &undoing)?;
            undoing.git.iter().try_for_each(Self::check_objects)?;
            Aside::of(&self.home, self.project()).stop_diverting(point.time)?;
        }
        if undoing.is_empty() {
            self.ledger.is_restoring = false;
            return self.save().map(|()| undoing);
        }
        self.keep_before_undo(point, &now, &newest)?;

        let mut root = Root::open(self.project())?;
        let strays = if only.is_empty() {
            strays(&mut root, &then.files.tree, &now.files)?
        } else {
            Vec::new()
        };
        if !strays.is_empty() {
            self.bring_home(&mut root, &strays, &undoing)?;
            let newest = self.newest();
            now = self.take_again(&then, &newest)?;
            self.keep_before_undo(point, &now, &newest)?;
            let rest = self.compare(point, &then, &now, only)?;
            self.bring_back_objects(point, &rest)?;
            self.restore(&mut root, &rest)?;
            undoing.git = rest.git;
        } else {
            self.restore(&mut root, &undoing)?;
        }
        self.ledger.is_restoring = false;
        self.save().map(|()| undoing)
    }

    /// After a kill, the first such point is still the one that a redo wants.
    fn keep_before_undo(&mut self, target: &Point, now: &Snapshot, newest: &Loaded) -> Result<()> {
        let is_resumed = std::mem::replace(&mut self.ledger.is_restoring, true);
        let point = self.keep(
            if is_resumed { Moment::DuringUndo } else { Moment::BeforeUndo },
            None,
            now,
            newest,
        )?;
        if let Some(kept) = self.ledger.points.last_mut() {
            kept.left_for = Some(target.id);
        }
        self.save()?;
        Ok(make_durable(&self.files_of(&point))?)
    }

    pub(super) fn compare(
        &mut self,
        point: &Point,
        then: &Loaded,
        now: &Snapshot,
        only: &[PathBuf],
    ) -> Result<Undoing> {
        let mut files = then.files.tree.changes(&now.files, &mut self.store)?;
        if let Some(path) =
            only.iter().find(|path| !files.iter().any(|it| it.path.starts_with(path)))
        {
            return Err(WorkspaceError::Unchanged(path.clone()));
        }
        let is_wanted = |change: &Change| {
            let is_needed_folder = change.before.as_ref().is_some_and(|it| it.is_folder())
                && !change.after.as_ref().is_some_and(|it| it.is_folder());
            only.iter().any(|path| {
                change.path.starts_with(path)
                    || (is_needed_folder && path.starts_with(&change.path))
            })
        };
        files.retain(|change| only.is_empty() || is_wanted(change));
        let is_unheld =
            |change: &&Change| change.after.as_ref().is_some_and(|it| it.left_out().is_some());
        let set_aside = files.iter().filter(is_unheld).map(|change| change.path.clone()).collect();

        let mut git = Vec::new();
        for (git_dir, now) in now.git_dirs.iter().filter(|_| only.is_empty()) {
            let Some((_, then)) = then.git_dirs.iter().find(|(it, _)| it == git_dir) else {
                continue;
            };
            git.extend(self.compare_git(git_dir, [&then.tree, now], point.time)?);
        }
        let mode = then.files.tree.top.mode;
        let top_mode = (only.is_empty() && mode != now.files.top.mode).then_some(mode);
        let files = files.into_iter().map(Change::reversed).collect();
        Ok(Undoing { point: point.clone(), files, git, set_aside, top_mode })
    }

    /// In all of the point's repositories, as a worktree's index names objects of another directory.
    fn bring_back_objects(&self, point: &Point, undoing: &Undoing) -> Result<()> {
        for (git_dir, _) in point.contents.git_dirs.iter().filter(|_| !undoing.git.is_empty()) {
            if git_dir.open()?.is_some() {
                Spares::of(&self.home, self.project(), git_dir).restore(point.time)?;
            }
        }
        Ok(())
    }

    fn restore(&mut self, root: &mut Root, undoing: &Undoing) -> Result<()> {
        let mut aside = Aside::of(&self.home, self.project());
        for path in &undoing.set_aside {
            aside.take(root, path).map_err(about(path))?;
        }
        if let Some(mode) = undoing.top_mode {
            root.edit("".as_ref(), &Edit::Folder { mode }, None, std::io::empty())?;
        }
        // A new time has build tools notice, where the old one would make a file seem up to date.
        let now = SystemTime::now();
        restore::apply(root, &undoing.files, &mut self.store, Owner::AsRecorded, now)?;
        undoing.git.iter().try_for_each(|changes| self.restore_git(changes, now))
    }

    /// Moves back what no snapshot holds, and what went along with a folder that the agent renamed.
    fn bring_home(
        &mut self,
        root: &mut Root,
        strays: &[(PathBuf, PathBuf)],
        undoing: &Undoing,
    ) -> Result<()> {
        for (found, home) in strays {
            for folder in home.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev().skip(1) {
                if root.item(folder)?.is_some_and(|it| it.kind == Kind::Folder) {
                    continue;
                }
                // A file that has taken a folder's name is in the point that was just kept.
                let change = undoing.files.iter().find(|it| it.path == folder);
                restore::apply(
                    root,
                    change.map(std::slice::from_ref).unwrap_or_default(),
                    &mut self.store,
                    Owner::AsRecorded,
                    SystemTime::now(),
                )?;
            }
            if root.item(home)?.is_some() {
                Aside::of(&self.home, self.project()).take(root, home).map_err(about(home))?;
            }
            root.rename(found, home).map_err(about(found))?;
        }
        Ok(root.finish()?)
    }
}

/// Each left-out thing that is now elsewhere in the project: where it is, and where it was.
fn strays(root: &mut Root, then: &Tree, now: &Tree) -> Result<Vec<(PathBuf, PathBuf)>> {
    let is_at_home =
        |path: &Path, inode| now.get(path).is_some_and(|it| it.item.status.inode == inode);
    let missing: Vec<_> = then
        .left_out()
        .filter(|(path, entry, _)| !is_at_home(path, entry.item.status.inode))
        .collect();
    let identity = |entry: &Entry| (entry.item.name.clone(), entry.item.status.inode);
    let wanted: Vec<_> = missing.iter().map(|(_, entry, _)| identity(entry)).collect();
    // Build folders are deleted all the time, and are not worth a search of the others.
    let in_builds = missing.iter().any(|(.., reason)| *reason != Reason::Build);
    let mut found = search(root, now, &wanted, in_builds)?;
    let stray = |(home, entry, _)| Some((found.remove(&identity(entry))?.0, home));
    // An inode is used again once it is free, so what is in a place that existed is no stray.
    Ok(missing.into_iter().filter_map(stray).filter(|(path, _)| then.get(path).is_none()).collect())
}
