//! Tells the agent's git which files it cannot change, so that it works round them.
//!
//! They are left out of a sparse checkout. A merge then moves their index entries and leaves the
//! files, and no commit takes a file that stayed behind for a change. The marks that this puts in
//! the index are the sandbox's alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::index::{Entry, Index};
use crate::workspace::rules::Rules;

pub const PATTERNS_FILE: &str = "info/sparse-checkout";
pub const SETTINGS: &str = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n\
                            \tsplitIndex = false\n[index]\n\tsparse = false\n\
                            [sparse]\n\texpectFilesOutsideOfPatterns = true\n";

/// In one checkout, by paths from its top.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    /// Tracked files and folders that the names do not account for.
    paths: BTreeSet<OsString>,
    /// Whatever has a protected name counts. Not so if the user made exceptions, which git would
    /// read otherwise than we do: it deletes a file that it is told to leave out, if it can.
    goes_by_name: bool,
    /// The checkout, from the project.
    top: OsString,
}

impl Frozen {
    pub fn new<'a>(
        top: &Path,
        read_only: impl Iterator<Item = &'a Path>,
        index: Option<&'a Index>,
        rules: &Rules,
    ) -> Self {
        let tracked = read_only.filter(|path| index.is_some_and(|index| index.holds(path)));
        // Git would otherwise take the user's own marks off.
        let marked = index.into_iter().flat_map(Index::entries).filter(|it| it.is_skipped);
        let fits_a_line = |path: &&Path| memchr::memchr2(b'\n', b'\r', bytes(path)).is_none();
        let paths = tracked.chain(marked.map(|it| it.path)).filter(fits_a_line);
        Self {
            paths: paths.map(Into::into).collect(),
            goes_by_name: !rules.has_writable(),
            top: top.into(),
        }
    }

    /// For [`PATTERNS_FILE`].
    pub fn checked_out(&self, rules: &Rules) -> Vec<u8> {
        [b"/*\n".into(), self.patterns(rules, "!", "")].concat()
    }

    /// For an exclude file. `git add -A` fails on a new file that is neither ignored nor checked out.
    pub fn ignored(&self, rules: &Rules) -> Vec<u8> {
        self.patterns(rules, "", "!")
    }

    /// The user's index, as the agent's git needs it. `None` if it needs no change.
    pub fn mark(&self, users: &Index, rules: &Rules) -> Option<Vec<u8>> {
        users.skipping(|entry| entry.is_skipped || self.has(entry.path, rules))
    }

    /// The agent's index with just the user's own marks. `None` if it needs no change.
    pub fn unmark(agents: &Index, users: Option<&Index>) -> Option<Vec<u8>> {
        let entries = users.into_iter().flat_map(Index::entries);
        let marked: BTreeSet<_> = entries.filter(|it| it.is_skipped).map(|it| it.path).collect();
        agents.skipping(|entry| marked.contains(entry.path))
    }

    /// The files whose entries differ between the two, from the project.
    pub fn left_behind(&self, before: &Index, after: &Index, rules: &Rules) -> Vec<PathBuf> {
        let [before, after] = [before, after].map(|index| {
            let frozen = index.entries().filter(|entry| self.has(entry.path, rules));
            frozen.map(|Entry { path, id, .. }| (path, id)).collect::<BTreeMap<_, _>>()
        });
        let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let moved = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
        moved.map(|path| Path::new(&self.top).join(path)).collect()
    }

    fn has(&self, path: &Path, rules: &Rules) -> bool {
        let is_notable = || path.iter().any(|name| rules.is_notable(name));
        (self.goes_by_name && is_notable() && rules.is_in_protected(path))
            || (!self.paths.is_empty()
                && path.ancestors().any(|part| self.paths.contains(part.as_os_str())))
    }

    /// Each line starts with `frozen` or `free`. The last one that matches decides.
    fn patterns(&self, rules: &Rules, frozen: &str, free: &str) -> Vec<u8> {
        let mut lines = Vec::new();
        let mut add = |sign: &str, parts: &[&[u8]]| {
            lines.extend([sign.as_bytes(), &parts.concat(), b"\n"].concat());
        };
        let wild = |names: &[String]| {
            let halves = |name: &String| {
                name.splitn(2, '*')
                    .map(|half| escaped(half.as_bytes()))
                    .collect::<Vec<_>>()
                    .join(&b'*')
            };
            names.iter().map(halves).collect::<Vec<_>>().join(&b'/')
        };
        if self.goes_by_name {
            let (protected, templates) = rules.protected_and_templates();
            protected.iter().for_each(|names| add(frozen, &[b"**/", &wild(names)]));
            templates.iter().for_each(|names| add(free, &[b"**/", &wild(names)]));
        }
        for path in self.paths.iter().map(|path| escaped(path.as_bytes())) {
            add(frozen, &[b"/", &path]);
            add(frozen, &[b"/", &path, b"/**"]);
        }
        lines
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// A pattern that matches just this text, if it has no line break.
pub fn escaped(text: &[u8]) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        _ => vec![byte],
    };
    text.iter().flat_map(escape).collect()
}
