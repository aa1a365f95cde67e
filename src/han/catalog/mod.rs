//! Finds the plugins that are enabled for a project, and reads their hooks.

mod marketplace;
mod overrides;
mod plugin;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::overrides::{Override, Overrides};
pub use self::plugin::{Hook, Plugin};
use self::settings::Settings;
use super::site::Files;
use super::trust::{self, Offer, Trust};
use super::{User, walk};
use crate::yaml;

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
        let tree = walk::project(site, project, deadline).unwrap_or_else(|cause| {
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

    fn read_plugins(&mut self, sources: &Sources) {
        let settings = Settings::read(sources, &mut self.problems);
        if settings.plugins.iter().all(|choice| !choice.is_enabled) {
            return;
        }
        let marketplaces = marketplace::all(sources, &settings, &mut self.problems);
        let mut wanted = Vec::new();
        // From the last word on, because one plugin goes by several names.
        let mut decided: Vec<PathBuf> = Vec::new();
        for choice in settings.plugins.iter().rev() {
            let found = marketplace::find(&marketplaces, choice);
            let is_decided = found.iter().any(|listing| decided.contains(&listing.root));
            decided.extend(found.iter().map(|listing| listing.root.clone()));
            if choice.is_enabled && !is_decided {
                wanted.push((choice, found));
            }
        }
        for (choice, found) in wanted.into_iter().rev() {
            // The other marketplaces' plugins are Claude Code's business, unless they are for Han.
            if found.is_empty() && choice.is_hans() {
                let cause = "no marketplace on this machine has it";
                self.problems.push(format!("the plugin {} is enabled, but {cause}", choice.name));
            }
            for listing in found {
                let (name, files) = (listing.names[0].clone(), sources.of(listing.origin));
                let loaded = Plugin::read(files, listing, !choice.is_hans())
                    .and_then(|plugin| self.admit(files, plugin));
                match loaded {
                    Ok(true) => break,
                    Ok(false) => {}
                    Err(cause) => {
                        self.problems.push(format!("the plugin {name} is broken: {cause}"))
                    }
                }
            }
        }
        self.plugins.sort_by(|left, right| left.name().cmp(right.name()));
    }

    /// False if a later marketplace's plugin of that name should take its place.
    fn admit(&mut self, files: &dyn Files, plugin: Option<Plugin>) -> Result<bool, String> {
        let Some(plugin) = plugin else { return Ok(false) };
        if plugin.origin == Origin::Project && !matches!(self.trust, Trust::Everything) {
            let digest = trust::digest_of_plugin(files, &plugin.root).map_err(|e| e.to_string())?;
            if !self.trust.covers(&digest) {
                let what = format!("the plugin {} in {}", plugin.name(), plugin.root.display());
                let commands =
                    plugin.hooks.iter().flat_map(|it| it.dir_test.iter().chain([&it.command]));
                self.untrusted.push(Offer { what, commands: commands.cloned().collect(), digest });
                return Ok(false);
            }
        }
        self.plugins.push(plugin);
        Ok(true)
    }

    /// Removes each hook that needs one which is missing, or which needs it in turn.
    fn drop_unmet_dependencies(&mut self) {
        let hooks: Vec<_> = self.hooks().collect();
        let mut can_run: Vec<_> =
            hooks.iter().map(|(_, hook)| hook.depends_on.is_empty()).collect();
        let position = |need: &plugin::Dependency| hooks.iter().position(|(p, h)| need.is(p, h));
        while let Some(next) = (0..hooks.len()).find(|&index| {
            let is_met = |need| position(need).map_or(need.optional, |other| can_run[other]);
            !can_run[index] && hooks[index].1.depends_on.iter().all(is_met)
        }) {
            can_run[next] = true;
        }
        let mut problems = Vec::new();
        for ((plugin, hook), _) in hooks.iter().zip(&can_run).filter(|(_, can_run)| !**can_run) {
            let missing = hook.depends_on.iter().find(|it| !it.optional && position(it).is_none());
            let cause = missing.map_or("a hook that depends on it or cannot run".into(), |need| {
                format!("{}/{}, which is not enabled", need.plugin, need.hook)
            });
            problems.push(format!("the hook {}/{} depends on {cause}", plugin.name(), hook.name));
        }
        self.problems.extend(problems);
        let mut can_run = can_run.into_iter();
        for plugin in &mut self.plugins {
            plugin.hooks.retain(|_| can_run.next().unwrap_or(false));
        }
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
    yaml::parse(&file.display().to_string(), &text).map_err(|error| error.to_string())
}

/// A plugin's name without the prefix that its kind once had.
fn short_name(name: &str) -> &str {
    ["jutsu-", "hashi-", "do-"].iter().find_map(|old| name.strip_prefix(old)).unwrap_or(name)
}
