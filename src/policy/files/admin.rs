//! The administrator's `managed-settings.json`, validated as Kiro documents it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::kiro::{KiroRule, SIGN_IN};
use crate::config::reject_near_misses;
use crate::policy::{Effect, Fault, RuleSet, Source};
use crate::text::closest;

const NAMES: [&str; 6] = ["capability", "effect", "match", "exclude", "deny", "ask"];

#[derive(Deserialize)]
#[serde(expecting = "an object with `rules`")]
struct Settings<'a> {
    #[serde(default, borrow)]
    rules: Vec<&'a RawValue>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub fn parse(file: &str, text: &str) -> Result<RuleSet, Fault> {
    if text.starts_with('\u{feff}') {
        let fault = Fault::at(file, 1, "malformed JSON: Kiro rejects a byte-order mark");
        return Err(fault.with_help(Some("save the file as UTF-8 without one")));
    }
    let settings: Settings = serde_json::from_str(text).map_err(|it| invalid(file, 1, &it))?;
    reject_near_misses(file, text, settings.others.keys(), &["rules"])?;

    let mut set = RuleSet::empty(Source::Administration, file);
    let (mut line, mut counted) = (1, 0);
    for written in settings.rules.iter().map(|rule| rule.get()) {
        let start = written.as_ptr().addr() - text.as_ptr().addr();
        line += newlines(&text[counted..start]);
        counted = start;
        if !written.starts_with('{') {
            return Err(Fault::at(file, line, "a rule must be an object"));
        }
        let rule: KiroRule<Effect> =
            serde_json::from_str(written).map_err(|error| invalid(file, line, &error))?;
        match rule.effect {
            // It governs how users sign in to Kiro, and no tool call.
            _ if rule.capability == SIGN_IN => {}
            Effect::Allow => {
                let line = line + newlines(&written[..written.rfind("\"allow\"").unwrap_or(0)]);
                let cause = "an administrator's rule cannot have the effect `allow`";
                let help = "use `deny` or `ask`, with `exclude` for what should pass";
                return Err(Fault::at(file, line, cause).with_help(Some(help)));
            }
            effect => rule.add_to(&mut set, line, effect)?,
        }
    }
    Ok(set)
}

/// `error` is about text that starts at `first_line`.
fn invalid(file: &str, first_line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let kind = if error.is_data() { "" } else { "malformed JSON: " };
    let typed = cause.strip_prefix("unknown ").and_then(|rest| rest.split('`').nth(1));
    let likely = typed.and_then(|typed| closest(typed, NAMES));
    Fault::at(file, first_line + error.line().saturating_sub(1), format_args!("{kind}{cause}"))
        .with_help(likely.map(|name| format!("did you mean `{name}`?")))
}

fn newlines(text: &str) -> usize {
    text.matches('\n').count()
}
