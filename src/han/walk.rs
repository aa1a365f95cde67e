//! Lists a tree of files, one level at a time, so that a sandbox is asked few questions.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::site::{Entry, Files, Kind, Stamp};

const MAX_PROJECT_ENTRIES: usize = 250_000;
const MAX_PLUGIN_ENTRIES: usize = 10_000;
const MAX_PATH_BYTES: usize = 64 << 20;
const FOLDERS_AT_ONCE: usize = 256;
/// Nobody's work, even where no `.gitignore` says so.
const NOT_WORK: [&str; 4] = [".git", ".venv", "__pycache__", "node_modules"];
/// Cargo and others mark their output with it.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Files and links, by their paths from the top, with `/` between names.
pub type Tree = BTreeMap<String, (Kind, Stamp)>;

pub struct Survey {
    pub tree: Tree,
    /// Each folder that was looked into, with all that it holds.
    pub listings: Vec<(String, Vec<Entry>)>,
}

/// What git would not ignore.
pub fn project(files: &dyn Files, root: &Path, deadline: Option<Instant>) -> io::Result<Survey> {
    walk(files, root, true, deadline)
}

/// Everything that a plugin's commands could run.
pub fn plugin(files: &dyn Files, root: &Path) -> io::Result<Tree> {
    walk(files, root, false, None).map(|survey| survey.tree)
}

/// The paths that are in only one of the trees, or differ between them.
pub fn differences<'t>(before: &'t Tree, now: &'t Tree) -> Vec<&'t String> {
    let (mut old, mut found) = (before.iter().peekable(), Vec::new());
    for entry in now {
        while let Some((deleted, _)) = old.next_if(|(path, _)| *path < entry.0) {
            found.push(deleted);
        }
        if old.next_if(|(path, _)| *path == entry.0) != Some(entry) {
            found.push(entry.0);
        }
    }
    found.extend(old.map(|(deleted, _)| deleted));
    found
}

/// The path of `name` in `folder`, which is empty for the top.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { [folder, name].join("/") }
}

/// The folders that `path` is in, the nearest first and the top last.
pub fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""])
}

/// `path` as seen from `folder`, if it is in there.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

/// `path` from `root`, if it is in there.
pub fn relative(root: &Path, path: &Path) -> Option<String> {
    let names = path.strip_prefix(root).ok()?.iter().map(|name| name.to_str());
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}

/// The place of `path`, without the slash that `join` leaves after the top.
pub fn absolute(root: &Path, path: &str) -> PathBuf {
    if path.is_empty() { root.into() } else { root.join(path) }
}

fn walk(
    files: &dyn Files,
    root: &Path,
    skips_ignored: bool,
    deadline: Option<Instant>,
) -> io::Result<Survey> {
    let limit = if skips_ignored { MAX_PROJECT_ENTRIES } else { MAX_PLUGIN_ENTRIES };
    let (mut found, mut listings, mut count, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
    let mut pending: Vec<(String, Vec<Rc<Gitignore>>)> = vec![Default::default()];
    while !pending.is_empty() {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::Error::other(format!("listing {} takes too long", root.display())));
        }
        let batch = pending.split_off(pending.len().saturating_sub(FOLDERS_AT_ONCE));
        let paths: Vec<_> = batch.iter().map(|(folder, _)| absolute(root, folder)).collect();
        for ((folder, mut rules), entries) in batch.into_iter().zip(files.list(&paths)?) {
            let has = |name| entries.iter().any(|entry| entry.name == name);
            if skips_ignored && has(CACHE_TAG) && !folder.is_empty() {
                continue;
            }
            if skips_ignored && has(".gitignore") {
                rules.extend(ignore_rules(files, root, &folder).map(Rc::new));
            }
            for &Entry { ref name, kind, stamp } in &entries {
                let path = join(&folder, name);
                let is_ignored = || {
                    let verdicts =
                        rules.iter().rev().map(|it| it.matched(&path, kind == Kind::Folder));
                    { verdicts }.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
                };
                if name == ".git"
                    || skips_ignored && (NOT_WORK.contains(&name.as_str()) || is_ignored())
                {
                    continue;
                }
                (count, bytes) = (count + 1, bytes + path.len());
                if count > limit || bytes > MAX_PATH_BYTES {
                    let root = root.display();
                    return Err(io::Error::other(format!("{root} has more than {limit} files")));
                }
                match kind {
                    Kind::Folder => pending.push((path, rules.clone())),
                    _ => found.push((path, (kind, stamp))),
                }
            }
            listings.push((folder, entries));
        }
    }
    Ok(Survey { tree: Tree::from_iter(found), listings })
}

fn ignore_rules(files: &dyn Files, root: &Path, folder: &str) -> Option<Gitignore> {
    let text = files.read(&root.join(join(folder, ".gitignore"))).ok()??;
    let mut rules = GitignoreBuilder::new(if folder.is_empty() { "." } else { folder });
    for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
        // Git too passes over a line that it cannot read.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok()
}
