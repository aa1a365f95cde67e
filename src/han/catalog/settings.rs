//! Claude Code's settings files, which say which plugins are enabled.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::{Origin, Sources, read_json, short_name};

/// The name of Han's own marketplace.
pub const HAN: &str = "han";

#[derive(Default)]
pub struct Settings {
    /// With the narrower scopes later.
    pub plugins: Vec<Choice>,
    /// Marketplaces that are folders, by name.
    pub folders: BTreeMap<String, (Origin, PathBuf)>,
}

pub struct Choice {
    pub name: String,
    pub marketplace: String,
    pub is_enabled: bool,
    pub origin: Origin,
}

/// Values are loose, because the file is another program's and has more forms than Han reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    plugins: Value,
    enabled_plugins: Option<BTreeMap<String, Value>>,
    extra_known_marketplaces: Option<BTreeMap<String, Value>>,
}

impl Choice {
    pub fn is_hans(&self) -> bool {
        self.marketplace == HAN
    }
}

impl Settings {
    pub fn read(sources: &Sources, problems: &mut Vec<String>) -> Self {
        let users = |name| [(Origin::User, sources.user.claude.join(name))];
        let projects =
            sources.in_project(&[".claude/settings.json", ".claude/settings.local.json"]);
        let scopes = users("settings.json").into_iter().chain(projects);
        let mut settings = Self::default();
        for (origin, file) in scopes.chain(users("managed-settings.json")) {
            match read_json(sources.of(origin), &file) {
                Ok(document) => settings.add(document.unwrap_or_default(), origin, sources),
                Err(problem) => problems.push(problem),
            }
        }
        settings
    }

    fn add(&mut self, document: Document, origin: Origin, sources: &Sources) {
        let legacy = document.plugins.as_object().into_iter().flatten();
        let legacy = legacy.map(|(key, entry)| (key, entry != false && entry["enabled"] != false));
        let current = document.enabled_plugins.iter().flatten();
        let current =
            current.map(|(key, value)| (key, value == true || value == "true" || value.is_array()));
        let mut choices = Vec::from_iter(legacy.chain(current).map(|(key, is_enabled)| {
            let (name, marketplace) = key.split_once('@').unwrap_or((key, HAN));
            Choice {
                name: name.to_lowercase(),
                marketplace: marketplace.into(),
                is_enabled,
                origin,
            }
        }));
        // Within one file, a plugin's present name counts for more than an old one.
        choices.sort_by_key(|choice| short_name(&choice.name) == choice.name);
        self.plugins.extend(choices);

        for (name, entry) in document.extra_known_marketplaces.unwrap_or_default() {
            if let Some(path) = entry["source"]["path"].as_str().map(PathBuf::from)
                && entry["source"]["source"] == "directory"
            {
                let origin = if path.is_absolute() { origin } else { Origin::Project };
                self.folders.insert(name, (origin, sources.project.join(path)));
            }
        }
    }
}
