//! Chooses what to leave out of a snapshot that would be too large.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use launchers::confined::Kind;

use super::tree::{Entry, Reason, Tree};

pub const DEFAULT_BYTES: u64 = 2 << 30;

/// Leaves out as little as brings the tree within `budget`, in as few pieces as it can.
pub fn fit(tree: &mut Tree, budget: u64) {
    let total = tree.entries().map(|(_, entry)| own_weight(entry)).fold(0, u64::saturating_add);
    let mut excess = total.saturating_sub(budget);
    if excess == 0 {
        return;
    }
    let mut weights: HashMap<PathBuf, u64> = HashMap::new();
    for folder in tree.folders.keys().rev() {
        let parts = weighed(tree, folder, &weights).into_iter().map(|(weight, _)| weight);
        weights.insert(folder.clone(), parts.fold(0, u64::saturating_add));
    }

    let mut chosen = Vec::new();
    for (mut weight, mut path) in weighed(tree, Path::new(""), &weights) {
        // One part of it may be enough.
        while let Some(part) = weighed(tree, &path, &weights).into_iter().next()
            && part.0 >= excess
        {
            (weight, path) = part;
        }
        chosen.push(path);
        excess = excess.saturating_sub(weight);
        if excess == 0 {
            break;
        }
    }
    chosen.iter().for_each(|path| tree.leave_out(path, Reason::TooLarge));
}

/// What is in a folder, the heaviest first.
fn weighed(tree: &Tree, folder: &Path, weights: &HashMap<PathBuf, u64>) -> Vec<(u64, PathBuf)> {
    let weigh = |entry: &Entry| {
        let path = folder.join(&entry.item.name);
        (weights.get(&path).copied().unwrap_or(own_weight(entry)), path)
    };
    let mut parts: Vec<_> = tree.folders.get(folder).into_iter().flatten().map(weigh).collect();
    parts.sort_by(|left, right| right.cmp(left));
    parts
}

fn own_weight(entry: &Entry) -> u64 {
    if entry.item.kind == Kind::File && entry.left_out().is_none() {
        entry.item.status.size
    } else {
        0
    }
}
