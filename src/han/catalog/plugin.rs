//! One plugin's hooks, from `han-plugin.yml` and `hooks/hooks.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::hook::{Declaration, Hook, event_named};
use super::marketplace::Listing;
use super::{Origin, read_json, read_yaml, short_name};
use crate::han::Event;
use crate::han::site::Files;
use crate::han::tool::{Tool, check_matcher};
use crate::text::quoted;

const FILE: &str = "han-plugin.yml";
const MAX_HOOKS: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Plugin {
    /// The present one first.
    names: Vec<String>,
    pub root: PathBuf,
    pub origin: Origin,
    pub hooks: Vec<Hook>,
    /// Entries of `hooks.json` that only have Han run hooks which we run ourselves.
    pub duplicates: u32,
    /// Entries for an event that Kiro lacks, or that are not commands.
    pub unsupported: u32,
}

#[derive(Deserialize)]
struct Declarations {
    hooks: Option<BTreeMap<String, Declaration>>,
}

#[derive(Deserialize)]
struct Registrations {
    #[serde(default)]
    hooks: BTreeMap<String, Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Registration>,
}

#[derive(Deserialize)]
struct Registration {
    command: Option<String>,
    /// With these, the command is a program and no shell reads it.
    args: Option<Vec<String>>,
    /// In seconds.
    timeout: Option<f64>,
}

impl Plugin {
    /// `None` if it `must_be_hans` and has no `han-plugin.yml`.
    pub(super) fn read(
        files: &dyn Files,
        listing: &Listing,
        must_be_hans: bool,
    ) -> Result<Option<Self>, String> {
        let (names, root, origin) = (listing.names.clone(), listing.root.clone(), listing.origin);
        let declared: Option<Declarations> = read_yaml(files, &root.join(FILE))?;
        if must_be_hans && declared.is_none() {
            return Ok(None);
        }
        let file = root.join("hooks/hooks.json");
        let registered: Option<Registrations> = read_json(files, &file)?;
        let is_absent = || files.entries(&root).unwrap_or_default().is_empty();
        if declared.is_none() && registered.is_none() && is_absent() {
            return Err(format!("{} is missing or empty", root.display()));
        }

        let mut plugin =
            Self { names, root, origin, hooks: Vec::new(), duplicates: 0, unsupported: 0 };
        for (name, declaration) in declared.and_then(|it| it.hooks).unwrap_or_default() {
            let hook = Hook::declared(&name, declaration);
            plugin.hooks.push(hook.map_err(|cause| format!("its hook {name}: {cause}"))?);
        }
        for (event, groups) in registered.map(|it| it.hooks).unwrap_or_default() {
            let added = groups.into_iter().try_for_each(|it| plugin.register(&event, it));
            added.map_err(|cause| format!("{}: {cause}", file.display()))?;
        }
        if plugin.hooks.len() > MAX_HOOKS {
            return Err(format!("it has more than {MAX_HOOKS} hooks"));
        }
        Ok(Some(plugin))
    }

    pub fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    /// Whether it goes by `name`, or once did.
    pub fn is(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name) || self.name() == short_name(name)
    }

    fn register(&mut self, event: &str, group: Group) -> Result<(), String> {
        let (event, matcher) = (event_named(event)?, group.matcher.unwrap_or_default());
        check_matcher(&matcher)?;
        // There it says how the session began, and Kiro's only ever start up.
        let event =
            event.filter(|&it| it != Event::AgentSpawn || Tool::named("startup").matches(&matcher));
        for Registration { command, args, timeout } in group.hooks {
            let mut command = command.unwrap_or_default();
            if let Some(args) = args {
                let words = [&command].into_iter().chain(&args).map(|word| quoted(word));
                command = words.collect::<Vec<_>>().join(" ");
            }
            let words: Vec<_> = command.split_whitespace().collect();
            let runs_declared = match words[..] {
                ["han", "hook", "dispatch", ..] => Some(None),
                ["han", "hook", "run", plugin, hook, ..] if !plugin.starts_with('-') => {
                    Some(self.hooks.iter().position(|it| it.name == hook && self.is(plugin)))
                }
                _ => self.hooks.iter().position(|it| it.command.trim() == command.trim()).map(Some),
            };
            let trigger = event.map(|event| (event, matcher.clone()));
            match (runs_declared, trigger) {
                (Some(declared), trigger) => {
                    self.duplicates += 1;
                    if let Some((hook, trigger)) =
                        declared.map(|at| &mut self.hooks[at]).zip(trigger)
                    {
                        hook.add_trigger(trigger);
                    }
                }
                (None, Some(trigger)) if !words.is_empty() => self.hooks.push(Hook {
                    name: format!("{}-{}", trigger.0.in_han(), self.hooks.len() + 1),
                    triggers: vec![trigger],
                    needs_han: words[0] == "han",
                    timeout,
                    command,
                    ..Hook::default()
                }),
                _ => self.unsupported += 1,
            }
            if self.hooks.len() > MAX_HOOKS {
                break;
            }
        }
        Ok(())
    }
}
