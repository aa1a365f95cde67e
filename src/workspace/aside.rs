//! What has been taken out of a project until the user accepts it. It outlasts the sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::{Edit, Kind, Root};
use launchers::tree;

use super::error::{Result, if_present};
use super::files::{beneath, list_all};
use super::{WorkspaceError, history};
use crate::home::{Home, create_private_dir};

/// In each numbered folder: the thing itself, and its path in the project.
const THING: &str = "thing";
const PATH: &str = "path";
/// There if sandboxes see the thing in its place.
const DIVERTED: &str = "diverted";
/// Its name for the moment that it takes to copy it to another file system.
const PARKED: &str = ".defenseclaw-aside";
const MAX_HELD: usize = 64;

pub struct Aside {
    project: PathBuf,
    folder: PathBuf,
    /// Files that were copied and not moved, and that the agent may still be writing.
    held: Vec<(File, PathBuf)>,
}

#[derive(Clone, Debug)]
pub struct Thing {
    /// From the project.
    pub path: PathBuf,
    pub is_diverted: bool,
    folder: PathBuf,
}

impl Thing {
    pub fn place(&self) -> PathBuf {
        self.folder.join(THING)
    }

    /// The files, by their paths in the project, with a root and a path to read each by.
    pub(super) fn open(&self) -> io::Result<(Root, &'static Path)> {
        Ok((Root::open(&self.folder)?, THING.as_ref()))
    }

    fn is_empty(&self) -> bool {
        self.is_diverted && self.place().read_dir().is_ok_and(|mut it| it.next().is_none())
    }
}

/// What is set aside for any project.
pub fn of_every_project(home: &Home) -> io::Result<Vec<Thing>> {
    let mut things = Vec::new();
    for history in
        if_present(fs_err::read_dir(home.store().join("projects")))?.into_iter().flatten()
    {
        let folder = history?.path().join("aside");
        things.extend(Aside { project: PathBuf::new(), folder, held: Vec::new() }.things()?);
    }
    things.retain(|thing| !thing.is_empty());
    Ok(things)
}

impl Aside {
    pub fn of(home: &Home, project: &Path) -> Self {
        let folder = history::folder(home, project).join("aside");
        Self { project: project.into(), folder, held: Vec::new() }
    }

    /// The oldest first.
    pub fn things(&self) -> io::Result<Vec<Thing>> {
        let mut things = Vec::new();
        for folder in self.numbers()?.into_iter().map(|it| self.folder.join(it.to_string())) {
            let path = if_present(fs_err::read(folder.join(PATH)))?;
            if let Some(path) = path.filter(|_| folder.join(THING).symlink_metadata().is_ok()) {
                let is_diverted = folder.join(DIVERTED).exists();
                things.push(Thing { path: OsString::from_vec(path).into(), is_diverted, folder });
            }
        }
        Ok(things)
    }

    /// Moves what is at `path` out of the project.
    pub(super) fn take(&mut self, root: &mut Root, path: &Path) -> io::Result<()> {
        let folder = self.new_folder(path)?;
        let place = folder.join(THING);
        // A folder cannot move to another parent unless it can be written.
        if let Some(item) = root.item(path)?.filter(|it| it.kind == Kind::Folder) {
            let _ = root.edit(path, &Edit::Mode(item.status.mode | 0o700), None, io::empty());
        }
        match root.at(path, |parent, name| {
            Ok(rustix::fs::renameat(parent, name, rustix::fs::CWD, &place)?)
        }) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
            moved => return moved,
        }
        let parked = path.with_file_name(PARKED);
        root.rename(path, &parked)?;
        if self.held.len() >= MAX_HELD {
            self.catch_up()?;
            self.held.clear();
        }
        self.held.extend(if_present(root.file(&parked))?.map(|file| (file, place)));
        copy(root, &parked, &mut Root::open(&folder)?, THING.as_ref(), None)?;
        let remove = |(rest, _): (PathBuf, _)| (beneath(&parked, &rest), Edit::Remove);
        let removals = list_all(root, &parked)?.into_iter().rev().map(remove);
        { removals }.try_for_each(|(path, edit)| root.edit(&path, &edit, None, io::empty()))
    }

    /// Copies again what the agent has written to files since they were taken.
    pub(super) fn catch_up(&mut self) -> io::Result<()> {
        for (file, place) in &mut self.held {
            let copied = if_present(place.symlink_metadata())?.map(|it| it.len());
            if copied.is_some_and(|length| file.metadata().is_ok_and(|it| it.len() != length)) {
                file.rewind()?;
                io::copy(file, &mut File::create(place)?)?;
            }
        }
        Ok(())
    }

    /// Makes a folder that a sandbox is to see at `path`.
    pub(super) fn divert(&mut self, path: &Path, owner: (u32, u32)) -> io::Result<Thing> {
        let folder = self.new_folder(path)?;
        fs_err::write(folder.join(DIVERTED), "")?;
        Root::open(&folder)?.create_folders(THING.as_ref(), Some(owner))?;
        Ok(Thing { path: path.into(), is_diverted: true, folder })
    }

    /// Removes a diverted folder's empty stand-in from the project, and the thing too if it is empty.
    pub(super) fn retire(&self, root: &mut Root, thing: &Thing) -> io::Result<()> {
        remove_if_empty(root, &thing.path)?;
        if thing.is_empty() { tree::remove(&thing.folder) } else { Ok(()) }
    }

    /// Sandboxes no longer see the folders that were made since then. They can still be accepted.
    pub(super) fn stop_diverting(&self, since: jiff::Timestamp) -> io::Result<()> {
        for thing in self.things()?.into_iter().filter(|thing| thing.is_diverted) {
            let mark = thing.folder.join(DIVERTED);
            if history::is_since(mark.metadata()?.modified()?, since) {
                fs_err::remove_file(mark)?;
            }
        }
        Ok(())
    }

    /// Puts the newest version of `path` in the project.
    pub fn accept(&self, path: &Path) -> Result<()> {
        let things = self.things_at(path)?;
        let Some(newest) = things.last() else { return Ok(()) };
        let mut project = Root::open(&self.project)?;
        let owner = Some(project.status()?.owner);
        remove_if_empty(&mut project, &newest.path)?;
        if project.item(&newest.path)?.is_some() {
            return Err(WorkspaceError::InTheWay(newest.path.clone()));
        }
        project.create_folders(newest.path.parent().unwrap_or(path), owner)?;
        // Copied, because a running agent may hold the original open; and whole before it is in place.
        let parked = newest.path.with_file_name(PARKED);
        let (mut source, start) = newest.open()?;
        copy(&mut source, start, &mut project, &parked, owner)?;
        project.rename(&parked, &newest.path)?;
        self.discard(path)
    }

    pub fn discard(&self, path: &Path) -> Result<()> {
        let mut project = Root::open(&self.project)?;
        for thing in self.things_at(path)? {
            if thing.is_diverted {
                remove_if_empty(&mut project, &thing.path)?;
            }
            // By descriptor, because a running agent may still be able to change it.
            let (mut root, start) = thing.open()?;
            for (rest, _) in list_all(&mut root, start)?.into_iter().rev() {
                root.edit(&beneath(start, &rest), &Edit::Remove, None, io::empty())?;
            }
            tree::remove(&thing.folder)?;
        }
        Ok(())
    }

    fn things_at(&self, path: &Path) -> Result<Vec<Thing>> {
        let things: Vec<_> = self.things()?.into_iter().filter(|it| it.path == path).collect();
        if things.is_empty() { Err(WorkspaceError::NotAside(path.into())) } else { Ok(things) }
    }

    fn numbers(&self) -> io::Result<Vec<u64>> {
        let entries = if_present(fs_err::read_dir(&self.folder))?.into_iter().flatten().flatten();
        let mut numbers: Vec<_> =
            entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn new_folder(&self, path: &Path) -> io::Result<PathBuf> {
        create_private_dir(&self.folder)?;
        loop {
            let next = self.numbers()?.last().map_or(1, |last| last + 1);
            let folder = self.folder.join(next.to_string());
            match fs_err::create_dir(&folder) {
                // Another sandbox in the same project was first.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    made?;
                    return fs_err::write(folder.join(PATH), path.as_os_str().as_bytes())
                        .map(|()| folder);
                }
            }
        }
    }
}

fn remove_if_empty(root: &mut Root, path: &Path) -> io::Result<()> {
    if root.item(path)?.is_some_and(|item| item.kind == Kind::Folder) {
        let _ = root.at(path, |parent, name| {
            Ok(rustix::fs::unlinkat(parent, name, rustix::fs::AtFlags::REMOVEDIR)?)
        });
    }
    Ok(())
}

fn copy(
    from: &mut Root,
    start: &Path,
    to: &mut Root,
    target: &Path,
    owner: Option<(u32, u32)>,
) -> io::Result<()> {
    for (rest, item) in list_all(from, start)? {
        let (mode, target) = (item.status.mode & 0o777, beneath(target, &rest));
        match item.kind {
            Kind::Folder => {
                to.edit(&target, &Edit::Folder { mode: mode | 0o700 }, owner, io::empty())?
            }
            Kind::Link(link) => to.edit(&target, &Edit::Link(link), owner, io::empty())?,
            Kind::File => {
                let edit = Edit::File { mode: mode | 0o600, modified: SystemTime::now() };
                to.edit(&target, &edit, owner, from.file(&beneath(start, &rest))?)?;
            }
            Kind::Socket | Kind::Special => {}
        }
    }
    to.finish()
}
