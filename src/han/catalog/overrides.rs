//! `han.yml`, in which a user or a project adjusts the plugins' hooks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::hook::{Strings, check_globs};
use super::{Hook, Origin, Plugin, Sources, read_yaml, reject_slips};
use crate::han::site::Files;
use crate::han::trust::{Offer, Trust};

const KEYS: [&str; 5] = ["enabled", "command", "if_changed", "idle_timeout", "before_all"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overrides {
    switches: Switches,
    /// A plugin's name, a hook's name and what to change, with the narrower scopes later.
    hooks: Vec<(String, String, Override)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Switches {
    enabled: Option<bool>,
    cache: Option<bool>,
    checkpoints: Option<bool>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Override {
    pub enabled: Option<bool>,
    pub command: Option<String>,
    /// In addition to the plugin's own.
    pub if_changed: Option<Vec<String>>,
    /// In seconds, and zero for none.
    pub idle_timeout: Option<f64>,
    pub before_all: Option<String>,
}

#[derive(Default, Deserialize)]
struct Document {
    hooks: Option<Switches>,
    plugins: Option<BTreeMap<String, Option<PluginSection>>>,
}

#[derive(Default, Deserialize)]
struct PluginSection {
    hooks: Option<BTreeMap<String, Option<HookSection>>>,
}

#[derive(Default, Deserialize)]
struct HookSection {
    enabled: Option<bool>,
    command: Option<String>,
    if_changed: Option<Strings>,
    idle_timeout: Option<IdleTimeout>,
    before_all: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number of seconds, or false")]
pub enum IdleTimeout {
    Seconds(f64),
    Off(bool),
}

impl IdleTimeout {
    pub fn seconds(self) -> Option<f64> {
        match self {
            Self::Seconds(seconds) => Some(seconds),
            Self::Off(is_on) => (!is_on).then_some(0.0),
        }
    }
}

/// With the narrower scopes later.
pub fn files(sources: &Sources) -> Vec<(Origin, PathBuf)> {
    let projects = sources.in_project(&[".claude/han.yml", ".claude/han.local.yml", "han.yml"]);
    [(Origin::User, sources.user.claude.join("han.yml"))].into_iter().chain(projects).collect()
}

impl Overrides {
    /// Commands that `trust` does not cover go to `untrusted`, and are left out.
    pub(super) fn read(
        files: &dyn Files,
        file: &Path,
        trust: &Trust,
        untrusted: &mut Vec<Offer>,
    ) -> Result<Self, String> {
        let document: Document = read_yaml(files, file)?.unwrap_or_default();
        let mut hooks = Vec::new();
        for (plugin, section) in document.plugins.unwrap_or_default() {
            for (hook, section) in section.unwrap_or_default().hooks.unwrap_or_default() {
                let mut section = section.unwrap_or_default();
                let what = format!("the command for {plugin}/{hook} in {}", file.display());
                for command in [&mut section.command, &mut section.before_all] {
                    let Some(text) = command.take().filter(|text| !text.is_empty()) else {
                        continue;
                    };
                    let offer = Offer::of_command(&what, &text);
                    match trust.covers(&offer) {
                        true => *command = Some(text),
                        false => untrusted.push(offer),
                    }
                }
                let HookSection { enabled, command, before_all, .. } = section;
                let if_changed = section.if_changed.map(Vec::from);
                check_globs(if_changed.iter().flatten())
                    .and_then(|()| reject_slips(&section.others, &KEYS))
                    .map_err(|cause| format!("{}: {cause}", file.display()))?;
                let idle_timeout = section.idle_timeout.and_then(IdleTimeout::seconds);
                let change = Override { enabled, command, if_changed, idle_timeout, before_all };
                hooks.push((plugin.clone(), hook, change));
            }
        }
        Ok(Self { switches: document.hooks.unwrap_or_default(), hooks })
    }

    pub(super) fn merge(&mut self, later: Self) {
        let (old, new) = (self.switches, later.switches);
        self.switches = Switches {
            enabled: new.enabled.or(old.enabled),
            cache: new.cache.or(old.cache),
            checkpoints: new.checkpoints.or(old.checkpoints),
        };
        self.hooks.extend(later.hooks);
    }

    pub fn uses_cache(&self) -> bool {
        self.switches.cache != Some(false)
    }

    /// Otherwise a stop checks every file.
    pub fn checks_changes_only(&self) -> bool {
        self.switches.checkpoints != Some(false)
    }

    /// `None` if the hook is switched off.
    pub fn of(&self, plugin: &Plugin, hook: &Hook) -> Option<Override> {
        let own =
            self.hooks.iter().filter(|(owner, name, _)| *name == hook.name && plugin.is(owner));
        let merged = own.fold(Override::default(), |old, (.., new)| Override {
            enabled: new.enabled.or(old.enabled),
            command: new.command.clone().or(old.command),
            if_changed: new.if_changed.clone().or(old.if_changed),
            idle_timeout: new.idle_timeout.or(old.idle_timeout),
            before_all: new.before_all.clone().or(old.before_all),
        });
        (self.switches.enabled != Some(false) && merged.enabled != Some(false)).then_some(merged)
    }
}
