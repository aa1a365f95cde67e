//! Puts a listed tree's contents in the store, and gets trees back from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use launchers::confined::{Kind, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store::{Blob, Extents, SMALL_BYTES, Store};
use crate::workspace::error::about;
use crate::workspace::files::Files;
use crate::workspace::tree::{self, Entry, Kept, Reason, Tree};

const SECOND: i64 = 1_000_000_000;
/// Longer than a tick of the clock that stamps files.
const TICK: i64 = SECOND / 50;

#[derive(Serialize, Deserialize)]
struct Index {
    top: Status,
    folders: Vec<(OsString, Blob)>,
}

/// A tree, with where its listings are.
#[derive(Default)]
pub struct Stored {
    pub tree: Tree,
    index: Option<Blob>,
    listings: BTreeMap<PathBuf, Blob>,
}

/// Whether a file with this time could not be changed again without getting another.
pub fn has_settled(time: i64) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_nanos() as i64);
    // Some file systems count in whole seconds, or in pairs of them.
    now.saturating_sub(time) > if time % SECOND == 0 { 2 * SECOND } else { TICK }
}

/// Reads each file that `earlier` trees do not already hold. Large files past `budget` are left out.
pub fn read_files(
    files: &mut dyn Files,
    tree: &mut Tree,
    earlier: &[&Tree],
    store: &mut Store,
    mut budget: u64,
) -> io::Result<()> {
    for (folder, entries) in &mut tree.folders {
        let listings: Vec<_> = earlier.iter().filter_map(|tree| tree.folders.get(folder)).collect();
        let mut vanished = false;
        for entry in entries.iter_mut().filter(|entry| is_unread(entry)) {
            let name = &entry.item.name;
            let old = || listings.iter().filter_map(|entries| tree::find(entries, name));
            let status = entry.item.status;
            let unchanged = old().find(|old| old.item.status == status).and_then(Entry::blob);
            if let Some(blob) = unchanged {
                entry.kept = Kept::Bytes(blob);
                continue;
            }
            if status.size > budget.max(SMALL_BYTES) {
                entry.kept = Kept::LeftOut(Reason::TooLarge);
                continue;
            }
            if !has_settled(status.changed) {
                entry.item.status.changed = 0;
            }
            let likely: Vec<_> = old().filter_map(Entry::blob).collect();
            let path = folder.join(name);
            // Never much more than was listed, however fast it grows.
            let limit = status.size.saturating_add(SMALL_BYTES);
            match files.read(&path).and_then(|file| store.add(&mut file.take(limit), &likely)) {
                Ok(blob) => {
                    budget =
                        budget.saturating_sub(if likely.contains(&blob) { 0 } else { blob.length });
                    entry.kept = Kept::Bytes(blob);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => vanished = true,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    entry.kept = Kept::LeftOut(Reason::Unreadable);
                }
                Err(error) => return Err(about(&path)(error)),
            }
        }
        if vanished {
            entries.retain(|entry| !is_unread(entry));
        }
    }
    files.finish()
}

fn is_unread(entry: &Entry) -> bool {
    entry.item.kind == Kind::File && entry.kept == Kept::Listed
}

impl Stored {
    pub fn load(store: &mut Store, index_blob: Blob) -> io::Result<Self> {
        let index: Index = decode(store, index_blob)?;
        let listings: BTreeMap<PathBuf, _> =
            index.folders.into_iter().map(|(folder, blob)| (folder.into(), blob)).collect();
        let load = |(folder, &blob): (&PathBuf, _)| Ok((folder.clone(), decode(store, blob)?));
        let folders = listings.iter().map(load).collect::<io::Result<_>>()?;
        let tree = Tree { top: index.top, folders, ..Tree::default() };
        Ok(Self { tree, index: Some(index_blob), listings })
    }

    /// Stores `tree`'s listings where they are not this one's, and adds all that it needs to `extents`.
    pub fn save_next(
        &self,
        tree: &Tree,
        store: &mut Store,
        extents: &mut Extents,
    ) -> io::Result<Blob> {
        let mut folders = Vec::with_capacity(tree.folders.len());
        for (folder, entries) in &tree.folders {
            let blob = match self.unchanged(folder, entries) {
                Some(blob) => blob,
                None => encode(store, entries, None)?,
            };
            entries.iter().filter_map(Entry::blob).chain([blob]).for_each(|it| extents.add(it));
            folders.push((folder.clone().into(), blob));
        }
        let top = Status { size: 0, modified: 0, changed: 0, ..tree.top };
        let index = encode(store, &Index { top, folders }, self.index)?;
        extents.add(index);
        Ok(index)
    }

    fn unchanged(&self, folder: &Path, entries: &[Entry]) -> Option<Blob> {
        self.tree.folders.get(folder).filter(|old| *old == entries)?;
        self.listings.get(folder).copied()
    }
}

pub fn encode(store: &mut Store, value: &impl Serialize, likely: Option<Blob>) -> io::Result<Blob> {
    let bytes = postcard::to_extend(value, Vec::new()).map_err(io::Error::other)?;
    store.add(&mut &bytes[..], likely.as_slice())
}

pub fn decode<T: DeserializeOwned>(store: &mut Store, blob: Blob) -> io::Result<T> {
    launchers::wire::frame::decode(&store.bytes(blob)?)
}
