//! The answer to an action, and how it is explained.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Capability, PolicyError};

/// Ordered by strength.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Allow,
    Ask,
    #[default]
    Deny,
}

/// Where a rule comes from. Among rules of one effect, a verdict names the last of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    User,
    Project,
    Pack,
    BuiltIn,
    Administration,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub effect: Effect,
    /// The deciding rule's id.
    pub rule: Option<String>,
    pub source: Option<Source>,
    /// The part of the action that the rule matched, redacted and cut short.
    pub capability: Option<Capability>,
    pub resource: Option<String>,
    pub reason: Option<String>,
    /// How to get another verdict.
    pub remedy: Option<String>,
}

impl Verdict {
    /// The verdict when no rule matches.
    pub const UNMATCHED: Self = Self {
        effect: Effect::Allow,
        rule: None,
        source: None,
        capability: None,
        resource: None,
        reason: None,
        remedy: None,
    };

    /// Whether the user may answer "always".
    pub fn can_remember(&self) -> bool {
        self.effect == Effect::Ask && self.source != Some(Source::Administration)
    }

    /// What was decided, by which rule, and what changes it.
    pub fn explanation(&self) -> String {
        let Some(source) = self.source else { return "No rule matches.".into() };
        let mut text = String::from(match self.effect {
            Effect::Allow => "DefenseClaw allowed",
            Effect::Ask => "DefenseClaw needs the user's approval for",
            Effect::Deny => "DefenseClaw denied",
        });
        text += &match self.capability.zip(self.resource.as_ref()) {
            Some((capability, resource)) => format!(" {capability} `{resource}`"),
            None => " this call".into(),
        };
        text += &match &self.rule {
            Some(rule) => format!(" (rule {rule}, source: {source})."),
            None => format!(" (source: {source})."),
        };
        for sentence in [&self.reason, &self.remedy].into_iter().flatten() {
            text.extend([" ", sentence]);
        }
        text
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Effect {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let mut effects = [Self::Allow, Self::Ask, Self::Deny].into_iter();
        let found = effects.find(|effect| effect.to_string() == text);
        found.ok_or_else(|| PolicyError::UnknownEffect(text.to_owned()))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
