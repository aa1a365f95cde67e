//! Works out where a hook runs, and on which files.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{Hook, Override, Overrides, Plugin};
use super::round::Round;
use super::site::{self, Ending, Entry};
use super::{Event, cache, glob, script, walk};

const DIR_TEST_LIMIT: Duration = Duration::from_secs(10);

/// One hook in one folder. Paths are from the top of the project.
pub struct Task<'a> {
    pub plugin: &'a Plugin,
    pub hook: &'a Hook,
    pub event: Event,
    pub folder: String,
    /// What it is run for. Some may have been deleted.
    pub files: Vec<String>,
    pub changes: Override,
    pub uses_cache: bool,
}

impl Task<'_> {
    pub fn command(&self) -> &str {
        self.changes.command.as_ref().unwrap_or(&self.hook.command)
    }

    pub fn takes_files(&self) -> bool {
        script::takes_files(self.command())
    }

    /// Whether it says which files it is about.
    pub fn is_about_files(&self) -> bool {
        self.takes_files() || self.globs().next().is_some()
    }

    pub fn covers(&self, file: &str) -> bool {
        let Some(file) = walk::below(&self.folder, file) else { return false };
        let matches = |glob: &str| glob::matches(glob.trim_start_matches("./"), file);
        let mut wanted = self.globs().filter(|glob| !glob.starts_with('!')).peekable();
        (wanted.peek().is_none() || wanted.any(matches))
            && !self.globs().filter_map(|glob| glob.strip_prefix('!')).any(matches)
    }

    fn globs(&self) -> impl Iterator<Item = &str> {
        let added = self.changes.if_changed.iter().flatten();
        self.hook.if_changed.iter().chain(added).map(String::as_str)
    }
}

/// The hooks that `event` sets off, before files and folders are considered.
pub fn triggered<'a>(round: &Round<'a>, event: Event) -> Vec<(&'a Plugin, &'a Hook)> {
    let hooks = round.bridge.catalog.hooks();
    hooks.filter(|(_, hook)| hook.is_set_off_by(event, &round.call.tool)).collect()
}

/// One event's files and the folders above them, found once for all of its hooks.
pub struct Planner<'r> {
    round: &'r Round<'r>,
    event: Event,
    has_files: bool,
    subjects: Vec<Subject>,
    /// Sorted by path.
    folders: Vec<Folder>,
}

struct Subject {
    path: String,
    /// Otherwise it is the agent's own folder, which stands in for hooks that are about no file.
    is_file: bool,
    /// Places among the planner's folders, the nearest first and the top last.
    above: Vec<usize>,
}

struct Folder {
    path: String,
    entries: OnceCell<Arc<Vec<Entry>>>,
    overrides: OnceCell<Arc<Overrides>>,
}

impl<'r> Planner<'r> {
    pub fn new(round: &'r Round, event: Event, files: &[String]) -> Self {
        let here = walk::join(&round.cwd, "");
        let no_file = (files.is_empty() || event == Event::Stop).then_some((&here, false));
        let paths = files.iter().map(|file| (file, true)).chain(no_file);
        let folders = paths.clone().flat_map(|(path, _)| walk::folders_of(path));
        let folders = Vec::from_iter(BTreeSet::from_iter(folders));
        let subject = |(path, is_file): (&String, bool)| {
            let above = walk::folders_of(path).filter_map(|it| folders.binary_search(&it).ok());
            Subject { path: path.clone(), is_file, above: above.collect() }
        };
        let subjects = paths.map(subject).collect();
        let folder = |path: &str| Folder {
            path: path.into(),
            entries: OnceCell::new(),
            overrides: OnceCell::new(),
        };
        let folders = folders.into_iter().map(folder).collect();
        Self { round, event, has_files: !files.is_empty(), subjects, folders }
    }

    /// A file goes to the nearest folder that the hook applies in. At a stop, a hook that checks
    /// whole folders runs in every one that has a changed file.
    pub fn tasks<'a>(&self, (plugin, hook): (&'a Plugin, &'a Hook)) -> Vec<Task<'a>> {
        if !self.has_files && !hook.if_changed.is_empty() {
            return Vec::new();
        }
        let Self { round, event, .. } = *self;
        let draft = |Folder { path, entries, overrides }: &Folder| {
            let entries = || entries.get_or_init(|| round.entries(path));
            let mut markers = hook.dirs_with.iter();
            let is_marked =
                hook.dirs_with.is_empty() || markers.any(|it| has(round, path, entries(), it));
            let overrides =
                is_marked.then(|| overrides.get_or_init(|| round.overrides_in(path)))?;
            let (uses_cache, folder) = (overrides.uses_cache(), path.clone());
            let task =
                |changes| Task { plugin, hook, event, folder, files: vec![], changes, uses_cache };
            Some(overrides.of(plugin, hook).map(task))
        };
        let (mut drafts, mut applies) = (BTreeMap::new(), BTreeMap::new());
        for Subject { path, is_file, above } in &self.subjects {
            let skipped = if hook.dirs_with.is_empty() { above.len() - 1 } else { 0 };
            for &place in &above[skipped..] {
                let task = match drafts.entry(place).or_insert_with(|| draft(&self.folders[place]))
                {
                    None => continue,
                    Some(None) => break,
                    Some(Some(task)) => task,
                };
                let has_subject = event == Event::Stop || !round.paths.is_empty();
                let is_wanted = match is_file {
                    true => task.covers(path),
                    false => task.globs().next().is_none() && !(task.takes_files() && has_subject),
                };
                if is_wanted
                    && *applies.entry(place).or_insert_with(|| passes_dir_test(round, task, path))
                {
                    task.files.extend(is_file.then(|| path.clone()));
                    if event != Event::Stop || task.takes_files() {
                        break;
                    }
                }
            }
        }
        let chosen = drafts.into_iter().filter(|(place, _)| applies.get(place) == Some(&true));
        chosen.filter_map(|(_, task)| task.flatten()).collect()
    }
}

/// `entries` are those of `folder`.
fn has(round: &Round, folder: &str, entries: &[Entry], marker: &str) -> bool {
    let (name, rest) =
        marker.split_once('/').map_or((marker, None), |(name, rest)| (name, Some(rest)));
    let matches = glob::matcher(name);
    entries.iter().filter(|entry| matches(&entry.name)).any(|entry| {
        rest.is_none_or(|rest| {
            let below = walk::join(folder, &entry.name);
            has(round, &below, &round.entries(&below), rest)
        })
    })
}

/// The answer is kept like a pass for `file`, or a cached file would still start a process.
fn passes_dir_test(round: &Round, task: &Task, file: &str) -> bool {
    let Some(test) = &task.hook.dir_test else { return true };
    let keys = cache::dir_test_keys(round, task, test, file);
    if let Some(known) = keys.iter().flatten().position(|key| cache::has(round, key)) {
        return known == 1;
    }
    let limit = DIR_TEST_LIMIT.min(round.time_left());
    let job = round.job(task.plugin, test, &task.folder, &[], &[]);
    match job.map(|job| site::run(round.bridge.site, &job, limit, None).ending) {
        Ok(Ending::Exited(status)) => {
            cache::add(round, keys.iter().map(|keys| &keys[usize::from(status == 0)]));
            status == 0
        }
        // Then the hook itself is tried, so that nothing passes unchecked.
        _ => {
            let (plugin, hook) = (task.plugin.name(), &task.hook.name);
            round.complain(format!("the dir_test of {plugin}/{hook} gave no answer"));
            true
        }
    }
}
