//! What the user decided with `policy allow`, `policy block` and the answer "always".

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::places::{Namer, Places};
use super::{
    Action, Effect, Engine, Fault, PolicyError, Rule, RuleSet, RuleSpec, Selection, Source, files,
    redact,
};
use crate::home::Home;
use crate::text::shortened;
use crate::yaml;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Decisions {
    format: Version,
    pub rules: Vec<RuleSpec>,
    /// The ids of built-in rules that are switched off.
    pub waived: BTreeSet<String>,
    /// By a digest of the action and where it ran.
    pub answers: BTreeMap<String, Answer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = &'static str;

    fn try_from(stored: u32) -> Result<Self, Self::Error> {
        (stored == u32::from(Self)).then_some(Self).ok_or("it was written by a newer DefenseClaw")
    }
}

/// Describes a remembered call to the user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub project: String,
    pub call: String,
}

/// Records the answer "always": this action no longer asks in this project.
pub fn remember(
    home: &Home,
    selection: &Selection,
    action: &Action,
    cwd: Option<&Path>,
) -> Result<(), PolicyError> {
    let verdict = Engine::new(home).judge(selection, action, cwd);
    if verdict.effect != Effect::Allow && !verdict.can_remember() {
        return Err(PolicyError::NotRememberable(verdict.explanation()));
    }
    let answer = Answer {
        project: selection.places.project.display().to_string(),
        call: shortened(&redact(&action.summary()), 200).into_owned(),
    };
    Decisions::update(home, |decisions| {
        decisions.answers.insert(answer_key(&selection.places, action, cwd), answer);
    })
}

fn answer_key(places: &Places, action: &Action, cwd: Option<&Path>) -> String {
    let digest = Sha256::new()
        .chain_update(action.fingerprint())
        .chain_update(places.project.as_os_str().as_encoded_bytes())
        .chain_update([0])
        .chain_update(Namer::new(places).start(cwd));
    hex::encode(digest.finalize())
}

impl Decisions {
    pub(super) fn path(home: &Home) -> PathBuf {
        home.store().join("decisions.json")
    }

    /// Adds a rule, in place of an earlier decision on the same pattern. Gives its warnings.
    pub fn decide(home: &Home, rule: RuleSpec) -> Result<Vec<String>, PolicyError> {
        super::Capability::covered_by(&rule.capability)?;
        let alone = Self { rules: vec![rule.clone()], ..Self::default() }.compile("the rule")?;
        Self::update(home, |decisions| {
            let subject = (&rule.capability, &rule.patterns);
            decisions.rules.retain(|old| (&old.capability, &old.patterns) != subject);
            decisions.rules.push(rule);
        })?;
        Ok(alone.warnings)
    }

    /// Switches a built-in rule off, or on again.
    pub fn waive(home: &Home, id: &str, waived: bool) -> Result<(), PolicyError> {
        let is_it = |rule: &Rule| rule.spec.id.as_deref() == Some(id) && !rule.spec.locked;
        if !files::built_in().rules.iter().any(is_it) {
            return Err(PolicyError::NotWaivable(id.to_owned()));
        }
        Self::update(home, |decisions| {
            decisions.waived.remove(id);
            decisions.waived.extend(waived.then(|| id.to_owned()));
        })
    }

    /// Forgets every decision, even if the file has been damaged.
    pub fn reset(home: &Home) -> Result<(), PolicyError> {
        Self::replace(home, |_| Ok(Self::default()))
    }

    pub(super) fn parse(file: &str, text: &str) -> Result<Self, Fault> {
        serde_json::from_str(text).map_err(|error| {
            Fault::new(format_args!("{file}: {error}"))
                .with_help(Some("`defenseclaw sandbox policy reset` starts it afresh"))
        })
    }

    pub(super) fn compile(&self, file: &str) -> Result<RuleSet, Fault> {
        let rules =
            self.rules.iter().zip(1..).map(|(spec, line)| Rule { line, spec: spec.clone() });
        RuleSet::compile(Source::User, file, rules)
    }

    pub(super) fn has_answer(&self, places: &Places, action: &Action, cwd: Option<&Path>) -> bool {
        !self.answers.is_empty() && self.answers.contains_key(&answer_key(places, action, cwd))
    }

    fn update(home: &Home, change: impl FnOnce(&mut Self)) -> Result<(), PolicyError> {
        Self::replace(home, |path| {
            let text = yaml::read_text(path)?;
            let parsed = text.map(|text| Self::parse(&path.display().to_string(), &text));
            let mut decisions = parsed.transpose()?.unwrap_or_default();
            change(&mut decisions);
            Ok(decisions)
        })
    }

    /// Writers take turns, and readers see the old file or the new one.
    fn replace(
        home: &Home,
        make: impl FnOnce(&Path) -> Result<Self, Fault>,
    ) -> Result<(), PolicyError> {
        let path = Self::path(home);
        let failed = |source| PolicyError::Save { path: path.clone(), source };
        let lock = std::fs::File::create(path.with_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let decisions = make(&path)?;
        // A file that cannot be read back would deny every call.
        decisions.compile(&path.display().to_string())?;
        let text = serde_json::to_vec_pretty(&decisions).map_err(|it| failed(it.into()))?;
        if text.len() as u64 > yaml::MAX_FILE_BYTES {
            return Err(PolicyError::TooManyDecisions);
        }
        Self::save(&text, &home.store(), &path).map_err(failed)
    }

    fn save(text: &[u8], folder: &Path, path: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}
