//! Rules in Kiro's own files, and the user's `permissions.yaml`.

use std::collections::BTreeMap;

use miette::Diagnostic;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use crate::config::reject_near_misses;
use crate::policy::{Capability, Effect, Fault, Rule, RuleSet, RuleSpec, Source};
use crate::yaml;

pub const SIGN_IN: &str = "signin_method";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KiroRule<E> {
    pub capability: String,
    pub effect: E,
    #[serde(rename = "match")]
    patterns: Option<Vec<String>>,
    #[serde(default)]
    exclude: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum UserEffect {
    Allow,
    Ask,
    Deny,
    Evaluate,
}

#[derive(Default, Deserialize)]
struct Permissions {
    #[serde(default, deserialize_with = "yaml::or_empty")]
    rules: Vec<Spanned<KiroRule<UserEffect>>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub fn parse(file: &str, text: &str) -> Result<RuleSet, Fault> {
    let permissions = yaml::parse::<Option<Permissions>>(file, text)?.unwrap_or_default();
    reject_near_misses(file, text, permissions.others.keys(), &["rules"])?;
    let mut set = RuleSet::empty(Source::User, file);
    for rule in permissions.rules {
        let line = super::line_of(&rule);
        let effect = match rule.value.effect {
            UserEffect::Allow => Effect::Allow,
            UserEffect::Ask => Effect::Ask,
            UserEffect::Deny => Effect::Deny,
            UserEffect::Evaluate => {
                set.warn(line, "`evaluate` needs Kiro's classifier, so the rule is skipped");
                continue;
            }
        };
        rule.value.add_to(&mut set, line, effect)?;
    }
    Ok(set)
}

impl<E> KiroRule<E> {
    /// A capability that we do not know may be a newer Kiro's, so it is skipped.
    pub fn add_to(self, set: &mut RuleSet, line: usize, effect: Effect) -> Result<(), Fault> {
        let Self { capability, patterns, exclude, .. } = self;
        let covered = Capability::covered_by(&capability);
        if !covered.as_ref().is_ok_and(|covered| covered.iter().any(|it| it.is_kiros())) {
            let help = covered.err().and_then(|error| Some(format!(" ({})", error.help()?)));
            let help = help.unwrap_or_default();
            set.warn(line, &format!("unknown capability `{capability}`, rule skipped{help}"));
            return Ok(());
        }
        if patterns.as_ref().is_some_and(Vec::is_empty) {
            set.warn(line, "an empty `match` covers everything");
        }
        let patterns = patterns.unwrap_or_default();
        let spec = RuleSpec { capability, effect, patterns, exclude, ..RuleSpec::default() };
        set.add(Rule { line, spec })
    }
}
