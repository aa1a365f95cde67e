//! Makes files what a stored tree says.
//!
//! Each file is replaced whole, and the edits follow from a comparison. So after a kill, comparing
//! again and going on ends in the same place.

use std::io::{self, ErrorKind};
use std::time::SystemTime;

use launchers::confined::{Edit, Kind};

use super::error::about;
use super::files::Files;
use super::history::store::Store;
use super::tree::{Change, Entry};

/// Whose the new files are, if root makes them.
#[derive(Clone, Copy)]
pub enum Owner {
    AsRecorded,
    Given((u32, u32)),
}

/// Takes each path from its `before` to its `after`. Files get the time `modified`.
pub fn apply(
    files: &mut dyn Files,
    changes: &[Change],
    store: &mut Store,
    owner: Owner,
    modified: SystemTime,
) -> io::Result<()> {
    // What is in a folder goes before the folder does.
    for change in changes.iter().rev().filter(|change| is_in_the_way(change)) {
        match files.edit(&change.path, &Edit::Remove, None, &mut io::empty()) {
            // It holds a build folder, or a repository of the user's.
            Err(error)
                if error.kind() == ErrorKind::DirectoryNotEmpty && change.after.is_none() => {}
            removed => removed.map_err(about(&change.path))?,
        }
    }
    for Change { path, before, after } in changes {
        let Some(after) = after else { continue };
        let mode = after.item.status.mode;
        let mut contents: Box<dyn io::Read> = Box::new(io::empty());
        let edit = match (&after.item.kind, after.blob(), before) {
            (Kind::Folder, ..) => Edit::Folder { mode },
            (Kind::Link(target), ..) => Edit::Link(target.clone()),
            (_, _, Some(before)) if before.has_same_contents(after, store)? => Edit::Mode(mode),
            (Kind::File, Some(blob), _) => {
                contents = store.reader(blob).map_err(about(path))?;
                Edit::File { mode, modified }
            }
            // Sockets and pipes hold nothing, and are made by whoever listens on them.
            _ => continue,
        };
        let owner = match owner {
            Owner::AsRecorded => after.item.status.owner,
            Owner::Given(owner) => owner,
        };
        files.edit(path, &edit, Some(owner), &mut contents).map_err(about(path))?;
    }
    files.finish()
}

/// A file or link can take another's place in one step, so only the rest is removed first.
fn is_in_the_way(change: &Change) -> bool {
    let is_replaceable = |entry: &Entry| matches!(entry.item.kind, Kind::File | Kind::Link(_));
    match (&change.before, &change.after) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(old), Some(new)) => {
            old.item.kind != new.item.kind && (old.is_folder() || !is_replaceable(new))
        }
    }
}

impl Change {
    pub fn reversed(self) -> Self {
        Self { path: self.path, before: self.after, after: self.before }
    }
}
