//! The plugins' skills, and the disciplines: plugins that describe specialists.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Bridge;
use super::catalog::{Plugin, read_json, read_text};
use super::site::Kind;
use crate::yaml;

/// A skill's `SKILL.md`, or a specialist's description.
pub struct Page<'a> {
    pub plugin: &'a Plugin,
    pub name: String,
    file: PathBuf,
}

#[derive(Default, Deserialize)]
struct Heading {
    name: Option<String>,
    description: Option<String>,
}

pub fn all<'a>(bridge: &Bridge<'a>) -> Vec<Page<'a>> {
    bridge.catalog.plugins.iter().flat_map(|plugin| of(bridge, plugin)).collect()
}

pub fn of<'a>(bridge: &Bridge, plugin: &'a Plugin) -> Vec<Page<'a>> {
    let (files, top) = (bridge.files_of(plugin), plugin.root.join("skills"));
    let names: Vec<_> =
        files.entries(&top).unwrap_or_default().into_iter().map(|it| it.name).collect();
    let listings = files.list(&Vec::from_iter(names.iter().map(|name| top.join(name))));
    let skills = names.into_iter().zip(listings.unwrap_or_default());
    let skills = skills.filter(|(_, entries)| entries.iter().any(|entry| entry.name == "SKILL.md"));
    skills.map(|(name, _)| Page { plugin, file: top.join(&name).join("SKILL.md"), name }).collect()
}

pub fn disciplines<'a>(bridge: &Bridge<'a>) -> impl Iterator<Item = &'a Plugin> + use<'a> {
    bridge.catalog.plugins.iter().filter(|plugin| is_discipline(plugin))
}

pub fn is_discipline(plugin: &Plugin) -> bool {
    plugin.root.parent().is_some_and(|it| it.ends_with("disciplines"))
}

pub fn specialists<'a>(bridge: &Bridge, plugin: &'a Plugin) -> Vec<Page<'a>> {
    let top = plugin.root.join("agents");
    let entries = bridge.files_of(plugin).entries(&top).unwrap_or_default();
    let pages = entries.iter().filter(|entry| entry.kind != Kind::Folder).filter_map(|entry| {
        Some(Page {
            plugin,
            name: entry.name.strip_suffix(".md")?.into(),
            file: top.join(&entry.name),
        })
    });
    pages.collect()
}

pub fn description_of(bridge: &Bridge, plugin: &Plugin) -> String {
    let file = plugin.root.join(Path::new(".claude-plugin/plugin.json"));
    let heading: Option<Heading> = read_json(bridge.files_of(plugin), &file).unwrap_or_default();
    heading.and_then(|heading| heading.description).unwrap_or_default()
}

impl Page<'_> {
    pub fn text(&self, bridge: &Bridge) -> Result<String, String> {
        read_text(bridge.files_of(self.plugin), &self.file).map(Option::unwrap_or_default)
    }

    /// The name and the description in its front matter.
    pub fn heading(&self, bridge: &Bridge) -> (String, String) {
        let text = self.text(bridge).unwrap_or_default();
        let front = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let front = front.map_or("", |(front, _)| front);
        // Many are not quite YAML, as when a description has a colon in it.
        let heading = yaml::parse("", front).unwrap_or_else(|_| {
            let field =
                |name| Some(front.lines().find_map(|it| it.strip_prefix(name))?.trim().into());
            Heading { name: field("name:"), description: field("description:") }
        });
        let description = heading.description.unwrap_or_default();
        let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        (heading.name.unwrap_or_else(|| self.name.clone()), description)
    }
}
