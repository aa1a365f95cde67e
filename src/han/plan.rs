//! Works out where a hook runs, and on which files.

use std::collections::BTreeMap;
use std::time::Duration;

use super::catalog::{Hook, Override, Plugin};
use super::round::Round;
use super::site::{self, Ending};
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

/// A file goes to the nearest folder that the hook applies in. At a stop, a hook that checks whole
/// folders runs in every one that has a changed file.
pub fn tasks<'a>(
    round: &Round,
    event: Event,
    (plugin, hook): (&'a Plugin, &'a Hook),
    files: &[String],
) -> Vec<Task<'a>> {
    if files.is_empty() && !hook.if_changed.is_empty() {
        return Vec::new();
    }
    let draft = |folder: &str| {
        let overrides = has_marker(round, hook, folder).then(|| round.overrides_in(folder))?;
        let (uses_cache, folder) = (overrides.uses_cache(), folder.into());
        let task =
            |changes| Task { plugin, hook, event, folder, files: vec![], changes, uses_cache };
        Some(overrides.of(plugin, hook).map(task))
    };
    // The agent's own folder stands in for a file, for hooks that are not about any.
    let here = walk::join(&round.cwd, "");
    let no_file = (files.is_empty() || event == Event::Stop).then_some((here.as_str(), false));

    let (mut drafts, mut applies) = (BTreeMap::new(), BTreeMap::new());
    for (path, is_file) in files.iter().map(|file| (file.as_str(), true)).chain(no_file) {
        for folder in
            walk::folders_of(path).filter(|it| it.is_empty() || !hook.dirs_with.is_empty())
        {
            let task = match drafts.entry(folder).or_insert_with(|| draft(folder)) {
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
                && *applies.entry(folder).or_insert_with(|| passes_dir_test(round, task, path))
            {
                task.files.extend(is_file.then(|| path.to_owned()));
                if event != Event::Stop || task.takes_files() {
                    break;
                }
            }
        }
    }
    let chosen = drafts.into_iter().filter(|(folder, _)| applies.get(folder) == Some(&true));
    chosen.filter_map(|(_, task)| task.flatten()).collect()
}

fn has_marker(round: &Round, hook: &Hook, folder: &str) -> bool {
    hook.dirs_with.is_empty() || hook.dirs_with.iter().any(|marker| has(round, folder, marker))
}

fn has(round: &Round, folder: &str, marker: &str) -> bool {
    let (name, rest) =
        marker.split_once('/').map_or((marker, None), |(name, rest)| (name, Some(rest)));
    let entries = round.entries(folder);
    let mut matching = entries.iter().filter(|entry| glob::matches(name, &entry.name));
    matching.any(|entry| rest.is_none_or(|rest| has(round, &walk::join(folder, &entry.name), rest)))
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
