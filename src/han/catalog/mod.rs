//! Finds the plugins that are enabled for a project, and reads their hooks.

mod dependencies;
mod hook;
mod marketplace;
mod overrides;
mod plugin;
mod selection;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use miette::Diagnostic;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

pub use self::hook::Hook;
pub use self::overrides::{Override, Overrides};
pub use self::plugin::Plugin;
use super::site::Files;
use super::trust::{Offer, Trust};
use super::{User, walk};
use crate::{config, yaml};

/// Whose file something came from, and so where it is read.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    User,
    Project,
}

pub struct Sources<'a> {
    pub user: &'a User,
    /// For the user's files. No path that the project names is ever opened through it.
    pub host: &'a dyn Files,
    pub site: &'a dyn Files,
    pub project: &'a Path,
}

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    pub plugins: Vec<Plugin>,
    /// What is broken, each naming its plugin or file.
    pub problems: Vec<String>,
    pub untrusted: Vec<Offer>,
    pub overrides: Overrides,
    /// Every folder's own `han.yml`, once they have all been read.
    folders: Option<BTreeMap<String, Overrides>>,
    trust: Trust,
}

impl Catalog {
    pub fn discover(sources: &Sources, trust: Trust) -> Self {
        let (plugins, problems, untrusted) = Default::default();
        let overrides = Overrides::default();
        let mut catalog = Self { plugins, problems, untrusted, overrides, folders: None, trust };
        catalog.read_plugins(sources);
        for (origin, file) in overrides::files(sources) {
            let trust = if origin == Origin::User { &Trust::Everything } else { &catalog.trust };
            match Overrides::read(sources.of(origin), &file, trust, &mut catalog.untrusted) {
                Ok(later) => catalog.overrides.merge(later),
                Err(problem) => catalog.problems.push(problem),
            }
        }
        catalog.drop_unmet_dependencies();
        catalog
    }

    /// After this, no later change to a `han.yml` has any effect.
    pub fn read_every_folder(
        &mut self,
        site: &dyn Files,
        project: &Path,
        deadline: Option<Instant>,
    ) {
        let tree = walk::project(site, project, deadline).map(|survey| survey.tree);
        let tree = tree.unwrap_or_else(|cause| {
            self.problems.push(format!("no han.yml below the project's top is read: {cause}"));
            walk::Tree::new()
        });
        let mut folders = BTreeMap::new();
        for folder in tree.keys().filter_map(|path| path.strip_suffix("/han.yml")) {
            let file = project.join(folder).join("han.yml");
            match Overrides::read(site, &file, &self.trust, &mut self.untrusted) {
                Ok(overrides) => drop(folders.insert(folder.into(), overrides)),
                Err(problem) => self.problems.push(problem),
            }
        }
        self.folders = Some(folders);
    }

    /// The overrides that hold in a folder of the project. What is wrong with them goes to `problems`.
    pub fn overrides_in(
        &self,
        site: &dyn Files,
        project: &Path,
        folder: &str,
        problems: &mut Vec<String>,
    ) -> Overrides {
        let mut untrusted = Vec::new();
        let own = match &self.folders {
            _ if folder.is_empty() => Ok(Overrides::default()),
            Some(folders) => Ok(folders.get(folder).cloned().unwrap_or_default()),
            None => {
                let file = project.join(folder).join("han.yml");
                Overrides::read(site, &file, &self.trust, &mut untrusted)
            }
        };
        problems.extend(untrusted.iter().map(Offer::complaint));
        let mut overrides = self.overrides.clone();
        overrides.merge(own.map_err(|problem| problems.push(problem)).unwrap_or_default());
        overrides
    }

    pub fn hooks(&self) -> impl Iterator<Item = (&Plugin, &Hook)> {
        self.plugins.iter().flat_map(|plugin| plugin.hooks.iter().map(move |hook| (plugin, hook)))
    }

    /// Everything that keeps something from running.
    pub fn complaints(&self) -> Vec<String> {
        self.problems.iter().cloned().chain(self.untrusted.iter().map(Offer::complaint)).collect()
    }
}

impl<'a> Sources<'a> {
    pub fn of(&self, origin: Origin) -> &'a dyn Files {
        if origin == Origin::User { self.host } else { self.site }
    }

    /// The project's files of these names. A project that is the home folder has the user's alone.
    fn in_project(&self, names: &[&str]) -> impl Iterator<Item = (Origin, PathBuf)> {
        let files = names.iter().map(|name| self.project.join(name));
        files
            .filter(|file| !file.starts_with(&self.user.claude))
            .map(|file| (Origin::Project, file))
    }
}

/// Without a byte order mark. `None` if the file is missing or blank.
pub(super) fn read_text(files: &dyn Files, file: &Path) -> Result<Option<String>, String> {
    let name = file.display();
    let bytes = files.read(file).map_err(|cause| format!("cannot read {name}: {cause}"))?;
    let text = String::from_utf8(bytes.unwrap_or_default());
    let text = text.map_err(|_| format!("{name} is not UTF-8 text"))?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()).filter(|text| !text.trim().is_empty()))
}

pub(super) fn read_json<T: DeserializeOwned>(
    files: &dyn Files,
    file: &Path,
) -> Result<Option<T>, String> {
    let parsed = read_text(files, file)?.map(|text| serde_json::from_str(&text));
    parsed.transpose().map_err(|cause| format!("{}: {cause}", file.display()))
}

fn read_yaml<T: DeserializeOwned>(files: &dyn Files, file: &Path) -> Result<Option<T>, String> {
    let Some(text) = read_text(files, file)? else { return Ok(None) };
    yaml::parse(&file.display().to_string(), &text).map_err(|error| match error.help() {
        Some(help) => format!("{error}; {help}"),
        None => error.to_string(),
    })
}

/// Han has more keys than we read, so an unknown one is a mistake only if it is one slip from ours.
fn reject_slips(unknown: &BTreeMap<String, IgnoredAny>, ours: &[&str]) -> Result<(), String> {
    let slip = unknown.keys().find_map(|key| Some((key, config::near_miss(key, ours)?)));
    slip.map_or(Ok(()), |(key, name)| Err(format!("unknown key `{key}`; did you mean `{name}`?")))
}

/// A plugin's name without the prefix that its kind once had.
fn short_name(name: &str) -> &str {
    ["jutsu-", "hashi-", "do-"].iter().find_map(|old| name.strip_prefix(old)).unwrap_or(name)
}
