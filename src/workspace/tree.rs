//! What a folder held at one moment, and how two such moments differ.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::{Item, Kind, Status};
use serde::{Deserialize, Serialize};

use super::history::store::{Blob, Store};

#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// The top folder's own.
    pub top: Status,
    /// The entries of each folder that was entered, sorted by name.
    pub folders: BTreeMap<PathBuf, Vec<Entry>>,
    /// From just before each was listed, if no later change can leave it so. They are not stored.
    pub settled_folders: Vec<(PathBuf, Status)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub item: Item,
    pub kept: Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kept {
    /// Not a file, or one that has yet to be read.
    Listed,
    Bytes(Blob),
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum Reason {
    #[strum(serialize = "a build folder")]
    Build,
    /// Its refs and index are kept as a tree of their own.
    #[strum(serialize = "a git directory")]
    Repository,
    #[strum(serialize = "too large for the undo budget")]
    TooLarge,
    #[strum(serialize = "nested too deep")]
    TooDeep,
    #[strum(serialize = "not readable")]
    Unreadable,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.item.kind == Kind::Folder
    }

    pub fn blob(&self) -> Option<Blob> {
        if let Kept::Bytes(blob) = self.kept { Some(blob) } else { None }
    }

    pub fn left_out(&self) -> Option<Reason> {
        if let Kept::LeftOut(reason) = self.kept { Some(reason) } else { None }
    }

    pub fn has_same_contents(&self, other: &Self, store: &mut Store) -> io::Result<bool> {
        Ok(self.item.kind == other.item.kind
            && match (self.kept, other.kept) {
                (Kept::Bytes(ours), Kept::Bytes(theirs)) => store.are_equal(ours, theirs)?,
                (ours, theirs) => ours == theirs,
            })
    }

    pub fn is_same(&self, other: &Self, store: &mut Store) -> io::Result<bool> {
        // A link's mode means nothing, and differs between systems.
        let is_link = matches!(self.item.kind, Kind::Link(_));
        Ok((is_link || self.item.status.mode == other.item.status.mode)
            && self.has_same_contents(other, store)?)
    }
}

pub fn find<'a>(entries: &'a [Entry], name: &std::ffi::OsStr) -> Option<&'a Entry> {
    entries
        .binary_search_by(|entry| entry.item.name.as_os_str().cmp(name))
        .ok()
        .map(|at| &entries[at])
}

impl Tree {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        find(self.folders.get(path.parent()?)?, path.file_name()?)
    }

    /// Each entry, with the folder that it is in.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.folders
            .iter()
            .flat_map(|(folder, entries)| entries.iter().map(move |it| (&**folder, it)))
    }

    pub fn left_out(&self) -> impl Iterator<Item = (PathBuf, &Entry, Reason)> {
        self.entries().filter_map(|(folder, entry)| {
            entry.left_out().map(|why| (folder.join(&entry.item.name), entry, why))
        })
    }

    pub fn leave_out(&mut self, path: &Path, reason: Reason) {
        let entry = self.get(path).map(|it| Entry { kept: Kept::LeftOut(reason), ..it.clone() });
        self.set(path, entry);
    }

    /// Puts an entry in a folder that is there, or takes one out with all that is beneath it.
    pub fn set(&mut self, path: &Path, entry: Option<Entry>) {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return };
        let is_entered = entry.as_ref().is_some_and(|it| it.is_folder() && it.kept == Kept::Listed);
        let Some(entries) = self.folders.get_mut(folder) else { return };
        match (entries.binary_search_by(|it| it.item.name.as_os_str().cmp(name)), entry) {
            (Ok(at), Some(entry)) => entries[at] = entry,
            (Ok(at), None) => drop(entries.remove(at)),
            (Err(at), entry) => drop(entries.splice(at..at, entry)),
        }
        if is_entered {
            self.folders.entry(path.into()).or_default();
        } else {
            let from_here = self.folders.range(path.to_owned()..).map(|(folder, _)| folder);
            let beneath: Vec<_> =
                from_here.take_while(|it| it.starts_with(path)).cloned().collect();
            beneath.iter().for_each(|folder| drop(self.folders.remove(folder)));
        }
    }

    /// What differs in `after`, with each folder before what is in it.
    pub fn changes(&self, after: &Self, store: &mut Store) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut unknown: Option<&Path> = None;
        for folder in self.folders.keys().chain(after.folders.keys()).collect::<BTreeSet<_>>() {
            if unknown.is_some_and(|top| folder.starts_with(top)) {
                continue;
            }
            let [old, new] = [self, after].map(|tree| tree.folders.get(folder));
            if old.zip(new).is_none() && is_beyond_comparing(self.get(folder), after.get(folder)) {
                unknown = Some(folder);
                continue;
            }
            let [old, new] = [old, new].map(|entries| entries.map_or(&[][..], Vec::as_slice));
            if old == new {
                continue;
            }
            for name in old.iter().chain(new).map(|it| &it.item.name).collect::<BTreeSet<_>>() {
                let (before, after) = (find(old, name), find(new, name));
                if is_beyond_comparing(before, after) {
                    continue;
                }
                let before = before.filter(|entry| entry.left_out().is_none());
                if !before.zip(after).map_or(Ok(false), |(old, new)| old.is_same(new, store))? {
                    let (before, after) = (before.cloned(), after.cloned());
                    changes.push(Change { path: folder.join(name), before, after });
                }
            }
        }
        changes.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(changes)
    }
}

/// Whether we cannot say what was there, or have no business with what is there now.
fn is_beyond_comparing(before: Option<&Entry>, after: Option<&Entry>) -> bool {
    match (before, after) {
        (Some(before), after) if before.left_out().is_some() => {
            after.is_none_or(|after| after.item.kind == before.item.kind)
        }
        (before, Some(after)) => {
            before.is_none_or(Entry::is_folder)
                && matches!(after.left_out(), Some(Reason::Build | Reason::Repository))
        }
        _ => false,
    }
}
