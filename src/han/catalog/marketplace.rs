//! Marketplaces, which say where each plugin's folder is.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::settings::{Choice, HAN, Settings};
use super::{Origin, Sources, read_json, short_name};

const FILE: &str = ".claude-plugin/marketplace.json";
const MAX_ANCESTORS: usize = 10;

pub struct Marketplace {
    /// Its own, and the one that it is installed under.
    names: Vec<String>,
    origin: Origin,
    roots: HashMap<String, PathBuf>,
    /// The names of the plugin in each folder, the present one first.
    plugins: HashMap<PathBuf, Vec<String>>,
}

/// A plugin as a marketplace lists it.
pub struct Listing {
    pub names: Vec<String>,
    pub root: PathBuf,
    pub origin: Origin,
}

#[derive(Deserialize)]
struct Document {
    name: Option<String>,
    #[serde(default)]
    metadata: Value,
    plugins: Vec<Value>,
}

/// In the order of searching.
pub fn all(sources: &Sources, settings: &Settings, problems: &mut Vec<String>) -> Vec<Marketplace> {
    let mut marketplaces = Vec::new();
    let mut add = |origin, root: &Path, file: &str, known_as: Option<&str>| match read_json(
        sources.of(origin),
        &root.join(file),
    ) {
        Ok(document) => {
            marketplaces.extend(document.map(|it| Marketplace::new(it, origin, root, known_as)));
        }
        Err(problem) => problems.push(problem),
    };
    for (name, (origin, root)) in &settings.folders {
        add(*origin, root, FILE, Some(name));
    }
    for folder in sources.project.ancestors().take(MAX_ANCESTORS) {
        add(Origin::Project, folder, FILE, None);
    }
    let claude = &sources.user.claude;
    if let Some((parent, name)) = claude.parent().zip(claude.file_name()) {
        add(Origin::User, parent, &format!("{}/marketplace.json", name.display()), None);
    }
    add(Origin::User, claude, FILE, None);
    let installed = claude.join("plugins/marketplaces");
    for entry in sources.host.entries(&installed).unwrap_or_default() {
        add(Origin::User, &installed.join(&entry.name), FILE, Some(&entry.name));
    }
    marketplaces
}

/// Every listing of the plugin, the best first. Any marketplace may stand in for Han's own.
pub fn find(marketplaces: &[Marketplace], choice: &Choice) -> Vec<Listing> {
    let is_named = |marketplace: &&Marketplace| marketplace.names.contains(&choice.marketplace);
    let stand_ins = marketplaces.iter().filter(|it| choice.marketplace == HAN && !is_named(it));
    let mut found: Vec<Listing> = Vec::new();
    let mut add = |marketplaces: &mut dyn Iterator<Item = &Marketplace>| {
        for listing in marketplaces.filter_map(|marketplace| marketplace.listing(&choice.name)) {
            if found.iter().all(|it| (&it.root, it.origin) != (&listing.root, listing.origin)) {
                found.push(listing);
            }
        }
        !found.is_empty()
    };
    let _ = add(&mut marketplaces.iter().filter(is_named)) || add(&mut { stand_ins });
    found
}

impl Marketplace {
    fn new(document: Document, origin: Origin, top: &Path, known_as: Option<&str>) -> Self {
        let names = document.name.into_iter().chain(known_as.map(Into::into)).collect();
        let (mut roots, mut plugins) = (HashMap::new(), HashMap::<_, Vec<String>>::new());
        for entry in &document.plugins {
            let root = folder_of(entry, top, document.metadata["pluginRoot"].as_str());
            if let Some((name, root)) = entry["name"].as_str().zip(root) {
                roots.insert(name.to_lowercase(), root.clone());
                plugins.entry(root).or_default().push(name.into());
            }
        }
        for names in plugins.values_mut() {
            names.sort_by_key(|name| short_name(name) != name);
        }
        Self { names, origin, roots, plugins }
    }

    fn listing(&self, name: &str) -> Option<Listing> {
        let root = self.roots.get(name).or_else(|| self.roots.get(short_name(name)))?;
        let names = self.plugins.get(root)?.clone();
        Some(Listing { names, root: root.clone(), origin: self.origin })
    }
}

/// `None` for a source that is remote, or that leads out of the marketplace.
fn folder_of(entry: &Value, top: &Path, prefix: Option<&str>) -> Option<PathBuf> {
    let source = match &entry["source"] {
        Value::String(source) if source.starts_with('.') => source.into(),
        Value::String(source) => Path::new(prefix.unwrap_or("")).join(source),
        source => source["path"].as_str().filter(|_| source["source"] == "directory")?.into(),
    };
    let mut root = top.to_owned();
    for part in source.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(root.pop()),
            part => root.push(part),
        }
    }
    root.starts_with(top).then_some(root)
}
