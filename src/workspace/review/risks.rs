//! Says why a change deserves a look before the user runs anything.

use std::io;
use std::path::{Path, PathBuf};

use launchers::confined::Kind;
use serde::Deserialize;

use crate::harness::manifest::Format;
use crate::home::Home;
use crate::policy::secrets::kinds_in;
use crate::workspace::Choices;
use crate::workspace::error::Result;
use crate::workspace::git::config::Config;
use crate::workspace::history::store::{SMALL_BYTES, Store};
use crate::workspace::rules::{Patterns, Rules, Secrecy, read_table};
use crate::workspace::survey::{is_dot_git, without_dots};
use crate::workspace::tree::{Change, Entry};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(rename = "format")]
    _format: Format,
    risks: Vec<Risk>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Risk {
    reason: String,
    paths: Patterns,
}

pub struct Risks {
    table: Vec<Risk>,
    rules: Rules,
    project: PathBuf,
    /// What git's settings have it run.
    obeyed: Vec<PathBuf>,
}

impl Risks {
    pub fn load(home: &Home, project: &Path) -> Result<Self> {
        let table: Table = read_table(home, &crate::tables::RISKS)?;
        let obeyed = Config::of_project(project).unwrap_or_default().obeyed();
        Ok(Self {
            table: table.risks,
            rules: Rules::load(home, &Choices::default())?,
            project: project.into(),
            obeyed: obeyed.iter().map(|path| without_dots(path)).collect(),
        })
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        self.rules.secrecy(path) == Some(Secrecy::Certain)
    }

    /// Those that follow from the path alone.
    pub fn of_path(&self, path: &Path, is_folder: bool) -> Vec<String> {
        let is_obeyed = self.rules.is_in_protected(path)
            || (self.rules.leads_to_protected(path) && !is_folder)
            || self.obeyed.iter().any(|obeyed| self.project.join(path).starts_with(obeyed));
        let built_in = [
            (is_obeyed, "programs on the host act on it by themselves"),
            (
                is_dot_git(path) || path.ends_with("HEAD"),
                "it can make git take its folder for a repository",
            ),
        ];
        let listed = self.table.iter().map(|risk| (risk.paths.match_above(path), &*risk.reason));
        built_in
            .into_iter()
            .chain(listed)
            .filter(|(applies, _)| *applies)
            .map(|(_, why)| why.into())
            .collect()
    }

    pub fn of(&self, change: &Change, store: &mut Store) -> io::Result<Vec<String>> {
        let Change { path, before, after } = change;
        let Some(entry) = after else { return Ok(Vec::new()) };
        let mut risks = self.of_path(path, entry.is_folder());
        let mut when =
            |applies: bool, reason: &str| risks.extend(applies.then(|| reason.to_owned()));
        let runs = |it: &Entry| it.item.kind == Kind::File && it.item.status.mode & 0o111 != 0;
        when(runs(entry) && !before.as_ref().is_some_and(runs), "a new executable");
        if let Kind::Link(target) = &entry.item.kind {
            when(self.leaves_project(path, target.as_ref()), "a link that leaves the project");
        }
        when(entry.left_out().is_some(), "too large or too deep to compare");

        let mut text = |entry: &Option<Entry>| {
            let blob =
                entry.as_ref().and_then(Entry::blob).filter(|blob| blob.length < SMALL_BYTES);
            Ok::<_, io::Error>(
                String::from_utf8_lossy(&blob.map_or(Ok(Vec::new()), |it| store.bytes(it))?)
                    .into_owned(),
            )
        };
        let (old, new) = (text(before)?, text(after)?);
        if path.ends_with("package.json") || path.ends_with("composer.json") {
            when(
                entry.blob().is_some_and(|it| it.length >= SMALL_BYTES)
                    || scripts(&old) != scripts(&new),
                "its package scripts have changed",
            );
        }
        let known = kinds_in(&old);
        let is_new_secret =
            before.is_none() && entry.item.kind == Kind::File && self.is_secret(path);
        when(
            is_new_secret || kinds_in(&new).iter().any(|kind| !known.contains(kind)),
            "a new secret",
        );
        Ok(risks)
    }

    fn leaves_project(&self, link: &Path, target: &Path) -> bool {
        let written = self.project.join(link).with_file_name(target);
        // A way out may lead through other links, and a step back may come after one.
        let steps_back_late =
            target.iter().skip_while(|name| *name == "..").any(|name| name == "..");
        let places = [without_dots(&written)].into_iter().chain(written.canonicalize());
        steps_back_late || { places }.any(|place| !place.starts_with(&self.project))
    }
}

/// What cannot be read counts as different from anything else.
fn scripts(package: &str) -> std::result::Result<serde_json::Value, &str> {
    match serde_json::from_str::<serde_json::Value>(package.trim_start_matches('\u{feff}')) {
        Ok(json) => Ok(json["scripts"].clone()),
        Err(_) if package.is_empty() => Ok(serde_json::Value::Null),
        Err(_) => Err(package),
    }
}
