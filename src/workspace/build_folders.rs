//! Tells build and dependency folders from folders that only have such a name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::files::{Files, read_small};
use super::git::Tracked;
use super::rules::Rules;
use super::tree::{Reason, Tree};

pub struct BuildFolders<'a> {
    rules: &'a Rules,
    project: &'a Path,
    /// By the folder that the patterns are in.
    ignores: HashMap<PathBuf, Option<Gitignore>>,
    /// The patterns of the folders above the project, if it is part of a larger checkout.
    above: Option<Vec<Gitignore>>,
}

impl<'a> BuildFolders<'a> {
    pub fn new(rules: &'a Rules, project: &'a Path) -> Self {
        Self { rules, project, ignores: HashMap::new(), above: None }
    }

    /// For the first look at a project, before an agent can have changed what git ignores.
    pub fn decide(
        &mut self,
        files: &mut dyn Files,
        path: &Path,
        tracked: &mut Tracked,
    ) -> Option<Reason> {
        (self.is_ignored(files, path) && !tracked.may_hold_any(path)).then_some(Reason::Build)
    }

    /// For a later look. What `earlier` covered stays covered, and what it left out stays out.
    pub fn decide_like(
        &mut self,
        files: &mut dyn Files,
        path: &Path,
        earlier: &Tree,
    ) -> Option<Reason> {
        match earlier.get(path).filter(|entry| entry.is_folder()) {
            Some(entry) => entry.left_out(),
            None => self.is_ignored(files, path).then_some(Reason::Build),
        }
    }

    /// Whether the folder has a build folder's name, and git ignores it.
    pub fn is_ignored(&mut self, files: &mut dyn Files, path: &Path) -> bool {
        if !path.file_name().is_some_and(|name| self.rules.has_build_name(name)) {
            return false;
        }
        let absolute = self.project.join(path);
        let opinion = |patterns: &Gitignore| {
            let found = patterns.matched_path_or_any_parents(&absolute, true);
            (!found.is_none()).then(|| found.is_ignore())
        };
        // Python's tools have their folders ignore themselves.
        let own = files.read_start(&path.join(".gitignore")).ok().flatten().unwrap_or_default();
        if String::from_utf8_lossy(&own).lines().any(|line| line.trim() == "*") {
            return true;
        }
        for folder in path.ancestors().skip(1) {
            let patterns = self.ignores.entry(folder.into()).or_insert_with(|| {
                let sources = [".git/info/exclude", ".gitignore"].map(|name| folder.join(name));
                let texts = sources.iter().filter_map(|file| files.read_start(file).ok().flatten());
                compile(&self.project.join(folder), texts)
            });
            if let Some(is_ignored) = patterns.as_ref().and_then(opinion) {
                return is_ignored;
            }
        }
        self.above.get_or_insert_with(|| above(self.project)).iter().find_map(opinion) == Some(true)
    }
}

fn above(project: &Path) -> Vec<Gitignore> {
    let top = project.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let folders = project.ancestors().take(top + 1).skip(1);
    let read = |folder: &Path| compile(folder, read_small(folder.join(".gitignore")).into_iter());
    folders.filter_map(read).chain([GitignoreBuilder::new(project).build_global().0]).collect()
}

/// Git skips a line that it cannot use, and so do we.
fn compile(folder: &Path, texts: impl Iterator<Item = Vec<u8>>) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    for text in texts {
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
            let _ = builder.add_line(None, line);
        }
    }
    builder.build().ok().filter(|patterns| !patterns.is_empty())
}
