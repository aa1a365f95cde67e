//! Brings one side's changes since a common base into the other side's files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::{Item, Kind, Status};

use crate::workspace::history::store::{SMALL_BYTES, Store};
use crate::workspace::tree::{Change, Entry, Kept, Tree};

#[derive(Default)]
pub struct Merged {
    /// From our files, sorted by path.
    pub changes: Vec<Change>,
    pub conflicts: Vec<PathBuf>,
}

/// `theirs` lead from the base to `their_tree`.
pub fn merge(
    ours: &Tree,
    theirs: &[Change],
    their_tree: &Tree,
    store: &mut Store,
) -> io::Result<Merged> {
    let mut taken = BTreeMap::new();
    let mut conflicts = Vec::new();
    for Change { path, before: base, after: new } in theirs {
        let own = ours.get(path);
        let mut same = |left: Option<&Entry>, right: Option<&Entry>| match left.zip(right) {
            Some((left, right)) => left.is_same(right, store),
            None => Ok(left.is_none() && right.is_none()),
        };
        let result = if same(own, new.as_ref())? {
            continue;
        } else if new.as_ref().is_some_and(|it| it.left_out().is_some()) {
            None
        } else if same(own, base.as_ref())? {
            Some(new.clone())
        } else if own.is_some_and(Entry::is_folder)
            && new.as_ref().or(base.as_ref()).is_some_and(Entry::is_folder)
        {
            // They differ only in its mode.
            continue;
        } else if let (Some(base), Some(own), Some(new)) = (base, own, new) {
            merge_files(base, own, new, store)?.map(Some)
        } else {
            None
        };
        match result {
            Some(after) => drop(taken.insert(path.clone(), after)),
            None => conflicts.push(path.clone()),
        }
    }

    for (path, after) in taken.clone() {
        let fits = match after {
            Some(entry) => {
                has_folder(&path, ours, their_tree, &mut taken)
                    && (entry.is_folder() || is_emptied(&path, ours, &taken))
            }
            None => true,
        };
        conflicts.extend((!fits).then_some(path));
    }
    let change =
        |(path, after): (PathBuf, _)| Change { before: ours.get(&path).cloned(), path, after };
    conflicts.sort();
    Ok(Merged { changes: taken.into_iter().map(change).collect(), conflicts })
}

/// Whether there will be a folder to hold `path`. One that we deleted comes back for it.
fn has_folder(
    path: &Path,
    ours: &Tree,
    theirs: &Tree,
    taken: &mut BTreeMap<PathBuf, Option<Entry>>,
) -> bool {
    for folder in path.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
        match (taken.get(folder), ours.get(folder)) {
            (Some(entry), _) => return entry.as_ref().is_some_and(Entry::is_folder),
            (None, Some(own)) => return own.is_folder() && own.left_out().is_none(),
            (None, None) => drop(taken.insert(folder.into(), theirs.get(folder).cloned())),
        }
    }
    true
}

/// Whether nothing of ours is left in a folder that a file is to replace.
fn is_emptied(path: &Path, ours: &Tree, taken: &BTreeMap<PathBuf, Option<Entry>>) -> bool {
    let beneath =
        ours.folders.range(path.to_owned()..).take_while(|(folder, _)| folder.starts_with(path));
    { beneath }.all(|(folder, entries)| {
        entries.iter().all(|it| matches!(taken.get(&folder.join(&it.item.name)), Some(None)))
    })
}

fn merge_files(
    base: &Entry,
    own: &Entry,
    new: &Entry,
    store: &mut Store,
) -> io::Result<Option<Entry>> {
    let all = [base, own, new];
    let [Some(base_blob), Some(own_blob), Some(new_blob)] = all.map(Entry::blob) else {
        return Ok(None);
    };
    let blob = if store.are_equal(base_blob, own_blob)? {
        new_blob
    } else if store.are_equal(base_blob, new_blob)? || store.are_equal(own_blob, new_blob)? {
        own_blob
    } else if [base_blob, own_blob, new_blob].iter().any(|blob| blob.length >= SMALL_BYTES) {
        return Ok(None);
    } else {
        let texts = [store.bytes(base_blob)?, store.bytes(own_blob)?, store.bytes(new_blob)?];
        let is_text = texts.iter().all(|text| crate::workspace::review::is_comparable(text));
        let merged = is_text.then(|| diffy::merge_bytes(&texts[0], &texts[1], &texts[2]).ok());
        let Some(merged) = merged.flatten() else { return Ok(None) };
        store.add(&mut &merged[..], &[])?
    };
    let [base_mode, own_mode, new_mode] = all.map(|entry| entry.item.status.mode);
    let mode = if own_mode == base_mode { new_mode } else { own_mode };
    let item = Item {
        kind: Kind::File,
        status: Status { mode, size: blob.length, ..own.item.status },
        name: own.item.name.clone(),
    };
    Ok(Some(Entry { item, kept: Kept::Bytes(blob) }))
}
