//! Rules as they are written, and compiled for matching.

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use super::access::{Access, Condition, Conditions, Knowledge};
use super::pattern::{Fit, Pattern, Role, Wildcard};
use super::{Capability, Effect, Fault, Source};

/// In one file, once braces and groups of capabilities are expanded. It bounds the gateway's memory.
const MAX_PATTERNS: usize = 500_000;

/// Kiro's four fields, and those that only our own files may add.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub capability: String,
    pub effect: Effect,
    #[serde(default, rename = "match", skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Each list must have a pattern that matches one of a command's arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A built-in rule that cannot be switched off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locked: bool,
    #[serde(default, skip_serializing)]
    pub examples: Examples,
}

/// Resources that a rule is meant to stop, and to let pass.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Examples {
    /// Whose resources they are, if not shell commands.
    pub capability: Option<String>,
    pub stops: Vec<String>,
    pub passes: Vec<String>,
}

impl RuleSpec {
    pub fn new(capability: &str, pattern: &str, effect: Effect) -> Self {
        let patterns = vec![pattern.to_owned()];
        Self { capability: capability.to_owned(), patterns, effect, ..Self::default() }
    }

    /// The rule's reason, or else what it covers.
    pub fn description(&self) -> String {
        let covered = if self.patterns.is_empty() { "*".into() } else { self.patterns.join(", ") };
        match &self.reason {
            Some(reason) => reason.clone(),
            None if self.exclude.is_empty() => covered,
            None => format!("{covered} except {}", self.exclude.join(", ")),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Rule {
    pub line: usize,
    #[serde(flatten)]
    pub spec: RuleSpec,
}

/// The rules of one file.
#[derive(Debug, Serialize)]
pub struct RuleSet {
    pub source: Source,
    pub file: String,
    pub rules: Vec<Rule>,
    pub warnings: Vec<String>,
    /// Why the file could not be used. The set then denies every tool call.
    pub fault: Option<String>,
    #[serde(skip)]
    matchers: [Vec<Matcher>; Capability::COUNT],
    #[serde(skip)]
    patterns: usize,
}

impl RuleSet {
    pub(super) fn empty(source: Source, file: &str) -> Self {
        let (rules, warnings, matchers) = Default::default();
        Self { source, file: file.to_owned(), rules, warnings, fault: None, matchers, patterns: 0 }
    }

    pub(super) fn broken(source: Source, file: &str, fault: &Fault) -> Self {
        Self { fault: Some(fault.in_full()), ..Self::empty(source, file) }
    }

    pub(super) fn compile(
        source: Source,
        file: &str,
        rules: impl IntoIterator<Item = Rule>,
    ) -> Result<Self, Fault> {
        let mut set = Self::empty(source, file);
        rules.into_iter().try_for_each(|rule| set.add(rule))?;
        Ok(set)
    }

    pub(super) fn add(&mut self, rule: Rule) -> Result<(), Fault> {
        let capabilities = Capability::covered_by(&rule.spec.capability)
            .map_err(|error| Fault::at(&self.file, rule.line, &error).with_help(error.help()))?;
        if self.source == Source::Project && rule.spec.effect == Effect::Allow {
            self.warn(rule.line, "a project can only tighten policy, so `allow` is skipped");
            return Ok(());
        }
        if let [Capability::WebFetch | Capability::SandboxNetwork] = capabilities[..]
            && let Some(url) = rule.spec.patterns.iter().find(|it| it.contains('/'))
        {
            self.warn(rule.line, &format!("`{url}` matches nothing: write the host alone"));
        }
        for capability in capabilities {
            let matcher =
                Matcher::compile(self.rules.len(), &rule.spec, capability, &mut self.patterns)
                    .map_err(|cause| Fault::at(&self.file, rule.line, cause))?;
            self.matchers[capability as usize].push(matcher);
        }
        self.rules.push(rule);
        Ok(())
    }

    pub(super) fn warn(&mut self, line: usize, text: &str) {
        self.warnings.push(Fault::at(&self.file, line, text).to_string());
    }

    /// A rule's own id, or else its place in the file.
    pub fn id_of(&self, rule: &Rule) -> String {
        let name = self.file.rsplit(std::path::is_separator).next().unwrap_or_default();
        rule.spec.id.clone().unwrap_or_else(|| format!("{name}:{}", rule.line))
    }

    /// The rules that apply to `access`, or might.
    pub(super) fn matching(&self, access: &Access) -> impl Iterator<Item = (&Rule, Fit)> {
        self.matchers[access.capability as usize].iter().filter_map(|matcher| {
            let fit = matcher.fit(access);
            (fit != Fit::No).then(|| (&self.rules[matcher.rule], fit))
        })
    }
}

/// One rule, for one of the capabilities that it covers.
#[derive(Debug)]
struct Matcher {
    rule: usize,
    conditions: Conditions,
    /// `None` covers everything.
    patterns: Option<Box<[Pattern]>>,
    exclude: Box<[Pattern]>,
    arguments: Box<[Vec<Argument>]>,
}

impl Matcher {
    /// `count` is that of the file's patterns so far.
    fn compile(
        rule: usize,
        spec: &RuleSpec,
        capability: Capability,
        count: &mut usize,
    ) -> Result<Self, String> {
        let mut compile = |texts: &[String], role| {
            let mut patterns = Vec::new();
            for text in texts {
                patterns.extend(Pattern::compile(text, capability, role)?);
                let plain = plainly_spaced(text);
                if role == Role::Restricts && plain != *text && !plain.is_empty() {
                    patterns.extend(Pattern::compile(&plain, capability, role)?);
                }
                if *count + patterns.len() > MAX_PATTERNS {
                    return Err(format!("the file expands to more than {MAX_PATTERNS} patterns"));
                }
            }
            *count += patterns.len();
            Ok(patterns.into_boxed_slice())
        };
        let role = if spec.effect == Effect::Allow { Role::Exempts } else { Role::Restricts };
        let covers_all = spec.patterns.is_empty() || spec.patterns.iter().any(|it| it == "*");
        let arguments =
            |choices: &Vec<String>| choices.iter().map(|it| Argument::new(it)).collect();
        Ok(Self {
            rule,
            conditions: spec.when.iter().copied().fold(Conditions::NONE, Conditions::with),
            patterns: (!covers_all).then(|| compile(&spec.patterns, role)).transpose()?,
            exclude: compile(&spec.exclude, Role::Exempts)?,
            arguments: spec.arguments.iter().map(arguments).collect(),
        })
    }

    fn fit(&self, access: &Access) -> Fit {
        let is_met = access.conditions.has_all(self.conditions);
        let may_be_met = || {
            access.conditions.with(Condition::Outside).has_all(self.conditions)
                && access.reach.as_ref().is_some_and(|reach| reach.is_adrift())
        };
        if !is_met && !may_be_met() {
            return Fit::No;
        }
        if access.knowledge == Knowledge::Nothing {
            let is_narrowed = !self.exclude.is_empty() || !self.arguments.is_empty();
            return if self.patterns.is_some() || is_narrowed { Fit::Maybe } else { Fit::Yes };
        }
        let fit = match &self.patterns {
            Some(patterns) => patterns.iter().map(|it| it.fit(access)).max().unwrap_or(Fit::No),
            None => Fit::Yes,
        };
        let is_given = |wanted: &Argument| access.arguments.iter().any(|it| wanted.matches(it));
        if fit == Fit::No
            || self.exclude.iter().any(|pattern| pattern.names(access))
            || !self.arguments.iter().all(|choices| choices.iter().any(is_given))
        {
            return Fit::No;
        }
        if access.knowledge == Knowledge::Alternative || !is_met { Fit::Maybe } else { fit }
    }
}

/// A pattern that was pasted with a no-break, doubled or stray space must not silently match nothing.
fn plainly_spaced(text: &str) -> String {
    text.replace(['\u{200b}', '\u{feff}'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Debug)]
enum Argument {
    /// `-f`, which also matches `-uf`.
    Flag(char),
    Text(Wildcard),
}

impl Argument {
    fn new(pattern: &str) -> Self {
        match pattern.as_bytes() {
            [b'-', letter] if letter.is_ascii_alphabetic() => Self::Flag(char::from(*letter)),
            _ => Self::Text(Wildcard::new(pattern)),
        }
    }

    fn matches(&self, argument: &str) -> bool {
        match self {
            Self::Flag(letter) => super::shell::has_flag(argument, *letter),
            Self::Text(text) => text.matches(argument),
        }
    }
}
