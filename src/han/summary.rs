//! What `han list` shows of each plugin.

use std::path::Path;

use serde::Serialize;

use super::catalog::Origin;
use super::{Bridge, skills};

#[derive(Serialize)]
pub struct PluginSummary<'a> {
    pub name: &'a str,
    pub origin: Origin,
    pub root: &'a Path,
    /// Those that are switched on, and have an event that we get.
    pub hooks: Vec<HookSummary<'a>>,
    pub duplicate_hooks: u32,
    pub unsupported_hooks: u32,
    pub skills: usize,
    pub is_discipline: bool,
}

#[derive(Serialize)]
pub struct HookSummary<'a> {
    pub name: &'a str,
    pub events: Vec<&'static str>,
    pub command: String,
}

impl<'a> Bridge<'a> {
    pub fn summaries(&self) -> Vec<PluginSummary<'a>> {
        let summaries = self.catalog.plugins.iter().map(|plugin| {
            let hooks =
                plugin.hooks.iter().filter(|hook| !hook.triggers.is_empty()).filter_map(|hook| {
                    let command = self.catalog.overrides.of(plugin, hook)?.command;
                    Some(HookSummary {
                        name: &hook.name,
                        events: hook.triggers.iter().map(|(event, _)| event.in_han()).collect(),
                        command: command.unwrap_or_else(|| hook.command.clone()),
                    })
                });
            PluginSummary {
                name: plugin.name(),
                origin: plugin.origin,
                root: &plugin.root,
                hooks: hooks.collect(),
                duplicate_hooks: plugin.duplicates,
                unsupported_hooks: plugin.unsupported,
                skills: skills::of(self, plugin).len(),
                is_discipline: skills::is_discipline(plugin),
            }
        });
        summaries.collect()
    }
}
