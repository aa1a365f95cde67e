//! Remembers passes, each by a digest of all that it depended on.
//!
//! No plugin says where its tool's configuration is, so every file that looks like configuration
//! counts. A wrong guess costs one more run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::plan::Task;
use super::round::Round;
use super::site::{Hash, Kind};
use super::{glob, walk};
use crate::digest::Digest;

pub const FOLDER: &str = "passed";
const CONFIGURATION: [&str; 5] = [
    ".*",
    "*.{cfg,conf,ini,json,json5,jsonc,lock,mod,properties,sum,toml,xml,yaml,yml}",
    "*{rc,file}",
    "*.{config,conf}.*",
    "{conftest.py,mix.exs,*.gradle,*.gradle.kts}",
];
/// What tools write as they run.
const NOISE: &str = "{*cache*,*.log,*.swp,.coverage*,.DS_Store}";

pub fn has(round: &Round, key: &Digest) -> bool {
    round.bridge.store.path(&name(key)).exists()
}

pub fn add<'k>(round: &Round, keys: impl IntoIterator<Item = &'k Digest>) {
    for key in keys {
        // Without the mark, the hook runs once more.
        let _ = round.bridge.store.mark(&name(key));
    }
}

/// Whether each of a task's files has a pass of its own.
pub fn is_by_file(task: &Task) -> bool {
    task.takes_files() && task.hook.judges_files_alone()
}

/// One for each of `files` if [`is_by_file`], and otherwise one. `None` if the task is not cached.
pub fn keys(round: &Round, task: &Task, files: &[String]) -> Option<Vec<Digest>> {
    if !(task.uses_cache && task.event.validates() && task.is_about_files())
        || task.files.is_empty()
    {
        return None;
    }
    let setup = setup(round, task, task.command())?;
    if is_by_file(task) {
        let states = states(round, task, task.command(), files.iter())?;
        return states.iter().map(|state| digest(&(setup, state))).collect();
    }
    let covered = round.tree().as_ref().ok()?.keys().filter(|file| task.covers(file));
    let inputs: BTreeSet<_> = covered.chain(&task.files).collect();
    let states = states(round, task, task.command(), inputs.iter().copied())?;
    Some(vec![digest(&(setup, files, states))?])
}

/// For a `dir_test` that fails, and for one that passes.
pub fn dir_test_keys(round: &Round, task: &Task, test: &str, file: &str) -> Option<[Digest; 2]> {
    if !(task.uses_cache && task.event.validates() && task.is_about_files()) {
        return None;
    }
    let entries = round.entries(&task.folder);
    let names = entries.iter().map(|entry| &entry.name);
    let names: Vec<_> = names.filter(|name| !glob::matches(NOISE, name)).collect();
    let inputs =
        (setup(round, task, test)?, states(round, task, test, [file.to_owned()].iter())?, names);
    Some([digest(&(&inputs, false))?, digest(&(&inputs, true))?])
}

/// The command, the plugin's own files, the files that the command names, and the user's
/// configuration of the tool.
fn setup(round: &Round, task: &Task, command: &str) -> Option<Digest> {
    let (site, plugin) = (round.bridge.site, task.plugin);
    let mut scripts = walk::plugin(round.bridge.files_of(plugin), &plugin.root).ok()?;
    scripts.retain(|path, _| !path.split('/').any(|name| glob::matches(NOISE, name)));

    let (named, written) = named_files(command);
    let named =
        named.iter().filter(|name| !written.contains(name) && Path::new(name).is_relative());
    let mut files: Vec<PathBuf> =
        named.map(|name| round.place_of(&task.folder).join(name)).collect();
    let program =
        command.split_whitespace().next().filter(|it| it.chars().all(char::is_alphanumeric));
    let tools: Vec<_> =
        [plugin.name()].into_iter().chain(program.filter(|it| *it != "bash")).collect();
    let folders = [site.home().to_owned(), site.home().join(".config")];
    for (folder, entries) in folders.iter().zip(site.list(&folders).ok()?) {
        let is_tools =
            |name: &str| tools.iter().any(|it| name.trim_start_matches('.').starts_with(it));
        for entry in entries.iter().filter(|it| is_tools(&it.name) && is_configuration(&it.name)) {
            files.push(folder.join(&entry.name));
        }
    }
    let hashes = site.hash(&files).ok()?;
    let hook = (&plugin.root, &task.hook.name, &task.folder, &task.changes.before_all);
    digest(&(hook, command, scripts, files, hashes))
}

/// Each file's name and contents, with the configuration in the folders above it.
fn states<'f>(
    round: &Round,
    task: &Task,
    command: &str,
    files: impl Iterator<Item = &'f String> + Clone,
) -> Option<Vec<Digest>> {
    let (_, written) = named_files(command);
    let counts = |name: &str| {
        let is_marker = task.hook.dirs_with.iter().any(|marker| glob::matches(marker, name));
        (is_marker || is_configuration(name)) && !written.contains(&name)
    };
    let hash = |paths: &[String]| -> Option<Vec<Option<Hash>>> {
        round.bridge.site.hash(&Vec::from_iter(paths.iter().map(|it| round.place_of(it)))).ok()
    };
    let mut configurations = BTreeMap::new();
    for folder in BTreeSet::from_iter(files.clone().flat_map(|file| walk::folders_of(file))) {
        let entries = round.entries(folder);
        let found =
            entries.iter().filter(|entry| entry.kind != Kind::Folder && counts(&entry.name));
        let found: Vec<_> = found.map(|entry| walk::join(folder, &entry.name)).collect();
        configurations.insert(folder, digest(&(hash(&found)?, found))?);
    }
    let files: Vec<String> = files.cloned().collect();
    let state = |(file, hash): (&String, Option<Hash>)| {
        let above: Vec<_> = walk::folders_of(file).map(|it| configurations.get(it)).collect();
        digest(&(file, hash, above))
    };
    files.iter().zip(hash(&files)?).map(state).collect()
}

fn is_configuration(name: &str) -> bool {
    CONFIGURATION.iter().any(|glob| glob::matches(glob, name)) && !glob::matches(NOISE, name)
}

/// The words of a command that could be files, and those that it sends output to.
fn named_files(command: &str) -> (Vec<&str>, Vec<&str>) {
    let words = |text| {
        let is_break = |c: char| c.is_whitespace() || "\"'=;&|<>()".contains(c);
        let words = str::split(text, is_break).filter(|word| !word.is_empty());
        words.map(|word| word.trim_start_matches("./"))
    };
    let written = command.split('>').skip(1).filter_map(|after| words(after).next());
    (words(command).collect(), written.collect())
}

fn digest(value: &impl Serialize) -> Option<Digest> {
    Some(Digest::of(&serde_json::to_vec(value).ok()?))
}

fn name(key: &Digest) -> String {
    format!("{FOLDER}/{}", key.hex())
}
