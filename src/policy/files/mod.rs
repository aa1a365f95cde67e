//! The formats that rules are written in.

mod admin;
mod kiro;
pub mod locations;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::{Fault, Rule, RuleSet, RuleSpec, Source};
use crate::config::Config;
use crate::yaml;

const BUILT_IN: &str = include_str!("../../../manifests/rules/built-in.yaml");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Format {
    /// Kiro's managed-settings.json
    Admin,
    /// Kiro's permissions.yaml
    Kiro,
    /// DefenseClaw's config.yaml
    Config,
    /// A list of rules, such as a project's policy.yaml
    Rules,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RulesFile {
    #[serde(deserialize_with = "yaml::or_empty")]
    rules: Vec<Spanned<RuleSpec>>,
    /// Kiro's presets only allow, which is what happens here without a rule.
    #[serde(rename = "policies")]
    _presets: Option<IgnoredAny>,
}

impl Format {
    /// The format that a file's name suggests.
    pub fn of(path: &Path) -> Self {
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            "permissions.yaml" => Self::Kiro,
            "config.yaml" => Self::Config,
            name if name.ends_with(".json") => Self::Admin,
            _ => Self::Rules,
        }
    }

    /// Reads a file that the user named, and so must exist.
    pub fn read(self, path: &Path) -> Result<RuleSet, Fault> {
        let file = path.display().to_string();
        let text = yaml::read_once(path)?.ok_or_else(|| missing(&file))?;
        self.parse(self.usual_source(), &file, &text)
    }

    pub(super) fn usual_source(self) -> Source {
        if self == Self::Admin { Source::Administration } else { Source::User }
    }

    pub(super) fn parse(self, source: Source, file: &str, text: &str) -> Result<RuleSet, Fault> {
        let rules = match self {
            Self::Admin => return admin::parse(file, text),
            Self::Kiro => return kiro::parse(file, text),
            Self::Config => Config::parse(file, text)?.rules,
            Self::Rules => yaml::parse::<Option<RulesFile>>(file, text)?.unwrap_or_default().rules,
        };
        compile(source, file, rules)
    }
}

pub(super) fn compile(
    source: Source,
    file: &str,
    rules: Vec<Spanned<RuleSpec>>,
) -> Result<RuleSet, Fault> {
    let located = |rule: Spanned<RuleSpec>| Rule { line: line_of(&rule), spec: rule.value };
    RuleSet::compile(source, file, rules.into_iter().map(located))
}

fn line_of<T>(value: &Spanned<T>) -> usize {
    usize::try_from(value.referenced.line()).unwrap_or(usize::MAX)
}

pub(super) fn missing(file: &str) -> Fault {
    Fault::new(format_args!("there is no file {file}"))
}

/// The rules that every sandbox has, compiled at their first use.
pub(super) fn built_in() -> Arc<RuleSet> {
    static RULES: LazyLock<Arc<RuleSet>> = LazyLock::new(|| {
        let (source, file) = (Source::BuiltIn, "built-in.yaml");
        let parsed = Format::Rules.parse(source, file, BUILT_IN);
        Arc::new(parsed.unwrap_or_else(|fault| RuleSet::broken(source, file, &fault)))
    });
    Arc::clone(&RULES)
}
