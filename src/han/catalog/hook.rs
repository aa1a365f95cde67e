//! One hook, and its declaration in `han-plugin.yml`.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::overrides::IdleTimeout;
use super::{Plugin, reject_slips};
use crate::han::Event;
use crate::han::tool::{Tool, check_matcher};

/// In the order of running. A hook of any other name runs with the linters.
const PHASES: [&str; 5] = ["format", "lint", "typecheck", "test", "advisory"];
const KEYS: [&str; 8] = [
    "event",
    "tool_filter",
    "dirs_with",
    "dir_test",
    "if_changed",
    "timeout",
    "idle_timeout",
    "depends_on",
];
/// Matching tries each combination of alternatives.
const MAX_GLOB_COMBINATIONS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Hook {
    pub name: String,
    pub command: String,
    /// Each event, with the tools that it is for.
    pub triggers: Vec<(Event, String)>,
    pub tool_filter: Vec<String>,
    pub dirs_with: Vec<String>,
    pub dir_test: Option<String>,
    pub if_changed: Vec<String>,
    /// Both in seconds.
    pub timeout: Option<f64>,
    pub idle_timeout: Option<f64>,
    pub depends_on: Vec<Dependency>,
    pub tip: Option<String>,
    /// It is one of Han's own subcommands, and so means nothing where Han is not installed.
    pub needs_han: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Dependency {
    pub plugin: String,
    pub hook: String,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a string or a list of strings")]
pub enum Strings {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
pub(super) struct Declaration {
    command: String,
    event: Option<Strings>,
    tool_filter: Option<Strings>,
    dirs_with: Option<Strings>,
    dir_test: Option<String>,
    /// The other name is that of Han's bridge for Kiro.
    #[serde(alias = "file_filter")]
    if_changed: Option<Strings>,
    /// In milliseconds.
    timeout: Option<f64>,
    idle_timeout: Option<IdleTimeout>,
    depends_on: Option<Vec<Dependency>>,
    tip: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl From<Strings> for Vec<String> {
    fn from(strings: Strings) -> Self {
        match strings {
            Strings::One(string) => vec![string],
            Strings::Many(strings) => strings,
        }
    }
}

impl Hook {
    pub(super) fn declared(name: &str, declaration: Declaration) -> Result<Self, String> {
        reject_slips(&declaration.others, &KEYS)?;
        let list = |strings: Option<Strings>| strings.map(Vec::from).unwrap_or_default();
        let mut triggers = Vec::new();
        for text in declaration.event.map_or(vec!["Stop".into()], Vec::from) {
            let (event, matcher) = text.split_once(':').unwrap_or((&text, ""));
            check_matcher(matcher)?;
            triggers.extend(event_named(event)?.map(|event| (event, matcher.into())));
        }
        let hook = Self {
            name: name.into(),
            command: declaration.command,
            triggers,
            tool_filter: list(declaration.tool_filter),
            dirs_with: list(declaration.dirs_with).iter().flat_map(|it| markers(it)).collect(),
            dir_test: declaration.dir_test,
            if_changed: list(declaration.if_changed),
            timeout: declaration.timeout.map(|milliseconds| milliseconds / 1000.0),
            idle_timeout: declaration.idle_timeout.and_then(IdleTimeout::seconds),
            depends_on: declaration.depends_on.unwrap_or_default(),
            tip: declaration.tip,
            needs_han: false,
        };
        hook.tool_filter.iter().try_for_each(|matcher| check_matcher(matcher))?;
        check_globs(hook.dirs_with.iter().chain(&hook.if_changed))?;
        Ok(hook)
    }

    pub(super) fn add_trigger(&mut self, trigger: (Event, String)) {
        if !self.triggers.contains(&trigger) {
            self.triggers.push(trigger);
        }
    }

    pub(in crate::han) fn is_set_off_by(&self, event: Event, tool: &Tool) -> bool {
        let is_for_tool = |matcher: &String| !event.has_tool() || tool.matches(matcher);
        self.triggers.iter().any(|(on, matcher)| *on == event && is_for_tool(matcher))
            && (self.tool_filter.is_empty() || self.tool_filter.iter().any(is_for_tool))
    }

    /// Its place in [`PHASES`].
    pub fn phase(&self) -> usize {
        let first_word = self.name.split(['_', '-', ':']).next().unwrap_or_default();
        PHASES.iter().position(|phase| first_word.eq_ignore_ascii_case(phase)).unwrap_or(1)
    }

    /// A type check or a test of one file depends on the others too.
    pub fn judges_files_alone(&self) -> bool {
        self.phase() <= 1
    }
}

impl Dependency {
    pub fn is(&self, plugin: &Plugin, hook: &Hook) -> bool {
        self.hook == hook.name && plugin.is(&self.plugin)
    }
}

/// `None` for the events that only Claude Code has. A slip in one of ours would go unnoticed.
pub(super) fn event_named(name: &str) -> Result<Option<Event>, String> {
    let is_near = |event: &Event| strsim::osa_distance(name, event.in_han()) <= 2;
    match (Event::named(name), Event::iter().find(is_near)) {
        (None, Some(near)) if name != "Setup" => {
            Err(format!("there is no event `{name}`; did you mean `{}`?", near.in_han()))
        }
        (event, _) => Ok(event),
    }
}

/// Published plugins also join markers with commas, and quote them twice.
fn markers(text: &str) -> Vec<String> {
    let parts = if text.contains('{') { vec![text] } else { text.split(',').collect() };
    let bare = |part: &str| {
        part.trim_matches(['\'', ' ']).trim_start_matches("**/").trim_end_matches('/').to_owned()
    };
    parts.into_iter().map(bare).collect()
}

pub(super) fn check_globs<'a>(globs: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    for glob in globs {
        let choices = glob.split('{').skip(1).map(|group| group.matches(',').count() + 1);
        if choices.fold(1, usize::saturating_mul) > MAX_GLOB_COMBINATIONS {
            return Err(format!("`{glob}` has more than {MAX_GLOB_COMBINATIONS} alternatives"));
        }
        fast_glob::validate(glob).map_err(|cause| format!("`{glob}` is not a glob: {cause}"))?;
    }
    Ok(())
}
