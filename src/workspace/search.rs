//! Finds files that went along with a folder that an agent renamed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use launchers::confined::{Item, Root};

use super::error::Result;
use super::files::Names;
use super::tree::{Reason, Tree};
use super::walk::walk;

/// An agent can change neither the name nor the inode of what is mounted over.
pub type Identity = (OsString, u64);

/// Where each of `wanted` is in the project that `tree` lists. Looking `in_builds` can take long.
pub fn search(
    root: &mut Root,
    tree: &Tree,
    wanted: &[Identity],
    in_builds: bool,
) -> Result<BTreeMap<Identity, (PathBuf, Item)>> {
    let names: std::collections::HashSet<&OsStr> = wanted.iter().map(|(name, _)| &**name).collect();
    let mut found = BTreeMap::new();
    let mut look = |root: &mut Root, tree: &Tree| {
        for (folder, entry) in tree.entries().filter(|(_, it)| names.contains(&*it.item.name)) {
            let path = folder.join(&entry.item.name);
            let Some(item) = root.item(&path)? else { continue };
            let identity = (item.name.clone(), item.status.inode);
            found.extend(wanted.contains(&identity).then_some((identity, (path, item))));
        }
        Result::Ok(found.len() == wanted.len())
    };
    if wanted.is_empty() || look(root, tree)? || !in_builds {
        return Ok(found);
    }
    for (path, ..) in tree.left_out().filter(|(.., reason)| *reason == Reason::Build) {
        let listed = walk(&mut Names { root, visit: &mut |_, _| None }, &path, &mut |_, _| None)?;
        look(root, &listed)?;
    }
    Ok(found)
}
