//! Tells the agent's git which files it cannot change, so that it works round them.
//!
//! They are left out of a sparse checkout. A merge then moves their index entries and leaves the
//! files, and no commit takes a file that stayed behind for a change. The marks that this puts in
//! the index are the sandbox's alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::index::{Entry, Index};
use crate::workspace::rules::Rules;

pub const PATTERNS_FILE: &str = "info/sparse-checkout";
pub const SETTINGS: &str = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n\
                            \tsplitIndex = false\n[index]\n\tsparse = false\n\
                            [sparse]\n\texpectFilesOutsideOfPatterns = true\n";

/// In one checkout: whatever has a protected name, and what else is read-only. Nothing that the
/// agent can write may be among it, because git deletes or overwrites such a file unasked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    /// The checkout, from the project.
    top: OsString,
    /// From the checkout.
    paths: BTreeSet<OsString>,
}

impl Frozen {
    pub fn new(top: &Path) -> Self {
        Self { top: top.into(), paths: BTreeSet::new() }
    }

    /// Takes those of a project's read-only paths that are in this checkout, and gives their lines
    /// for [`PATTERNS_FILE`].
    pub fn add<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) -> Vec<u8> {
        let fits_a_line = |path: &&Path| memchr::memchr2(b'\n', b'\r', bytes(path)).is_none();
        let own = paths.filter_map(|path| path.strip_prefix(&self.top).ok()).filter(fits_a_line);
        let own = own.filter(|path| path.file_name().is_some());
        let new: Vec<_> = own.filter(|&path| self.paths.insert(path.into())).collect();
        new.into_iter().flat_map(|path| exactly("!", path.as_os_str())).collect()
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
        let is_notable = path.iter().any(|name| rules.is_notable(name));
        (is_notable && rules.is_in_protected(&Path::new(&self.top).join(path)))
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
        let is_nested = !self.top.is_empty();
        let is_all_writable = is_nested && rules.is_writable(self.top.as_ref());
        // Git has no alternatives in braces, so it could not be told of such an exception.
        let is_beyond_git = rules.writable_lines().any(|line| line.contains(['{', '\n']));
        if !is_all_writable && !is_beyond_git {
            let (protected, templates) = rules.protected_and_templates();
            protected.iter().for_each(|names| add(frozen, &[b"**/", &wild(names)]));
            templates.iter().for_each(|names| add(free, &[b"**/", &wild(names)]));
        }
        for line in rules.writable_lines().filter(|line| !line.starts_with('!')) {
            // A line is about paths from the project. In a nested checkout, its last name stands for it.
            let pattern = match line.rsplit_once('/') {
                Some(_) if !is_nested => line.into(),
                split => format!("**/{}", split.map_or(line, |(_, name)| name)),
            };
            add(free, &[pattern.as_bytes()]);
            add(free, &[pattern.as_bytes(), b"/**"]);
        }
        lines.extend(self.paths.iter().flat_map(|path| exactly(frozen, path)));
        lines
    }
}

/// The lines for a file, or a folder and all that is in it.
fn exactly(sign: &str, path: &OsStr) -> Vec<u8> {
    let start = [sign.as_bytes(), b"/", &escaped(path.as_bytes())].concat();
    [&start[..], b"\n", &start, b"/**\n"].concat()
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
