//! `$DEFENSECLAW_HOME/config.yaml`. Cisco's product shares it, so we never write it, and leave
//! alone the keys that are not ours.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::Spanned;

use crate::yaml::{self, YamlError};

const KEYS: [&str; 2] = ["pack", "rules"];

#[derive(Deserialize)]
#[serde(bound = "Rule: Deserialize<'de>")]
pub struct Config<Rule> {
    /// The pack for a run that names none.
    pub pack: Option<String>,
    #[serde(default = "Vec::new", deserialize_with = "yaml::or_empty")]
    pub rules: Vec<Spanned<Rule>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl<Rule: DeserializeOwned> Config<Rule> {
    pub fn parse(file: &str, text: &str) -> Result<Self, YamlError> {
        let empty = || Self { pack: None, rules: Vec::new(), others: BTreeMap::new() };
        let config = yaml::parse::<Option<Self>>(file, text)?.unwrap_or_else(empty);
        reject_near_misses(file, text, config.others.keys(), &KEYS)?;
        Ok(config)
    }
}

/// In a file that other programs share, an unknown key is theirs unless it is one slip from ours.
pub fn reject_near_misses<'a>(
    file: &str,
    text: &str,
    unknown: impl IntoIterator<Item = &'a String>,
    ours: &[&str],
) -> Result<(), YamlError> {
    for key in unknown {
        if let Some(name) = near_miss(key, ours) {
            let defines_key = |line: &str| {
                line.match_indices(key.as_str()).any(|(at, _)| {
                    line[at + key.len()..].trim_start_matches(['"', '\'', ' ']).starts_with(':')
                })
            };
            let line = text.lines().position(defines_key).unwrap_or(0) + 1;
            return Err(YamlError::Invalid {
                file: file.to_owned(),
                cause: format!("line {line}: unknown key `{key}`"),
                suggestion: Some(format!("did you mean `{name}`?")),
            });
        }
    }
    Ok(())
}

/// The one of `ours` that `key` is one slip from.
pub fn near_miss<'a>(key: &str, ours: &[&'a str]) -> Option<&'a str> {
    ours.iter().copied().find(|name| strsim::osa_distance(&key.to_lowercase(), name) <= 1)
}
