//! What lasts from one event of a conversation to the next.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::call::V3_SESSION_PREFIX;
use super::report::Finding;
use super::round::Round;
use super::walk::{self, Tree};
use super::{Call, Event, Store, cache};
use crate::digest::Digest;

const FOLDER: &str = "conversations";
const BASELINES: &str = "baselines";
/// The conversation of an event that names none.
const LATEST: &str = "latest";
const KEPT: [(&str, usize); 3] = [(FOLDER, 200), (BASELINES, 50), (cache::FOLDER, 50_000)];
const MAX_EDITED_FILES: usize = 10_000;
/// Older findings keep little of their text. They stay, because a stop checks their files again.
const MAX_WHOLE_FINDINGS: usize = 64;
const MAX_FINDINGS: usize = MAX_EDITED_FILES;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The model has had the guidelines.
    pub is_greeted: bool,
    /// How many stops in a row have been refused.
    pub refusals: u32,
    /// Stops are let through until the user speaks again.
    pub has_given_up: bool,
    edited: BTreeSet<String>,
    /// What is not known to be fixed.
    pub findings: Vec<(Finding, Heard)>,
}

/// Whether the model knows of a finding.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Heard {
    No,
    /// It went with a refused stop, which some engines ignore.
    Perhaps,
    Yes,
}

/// The id under which the call's conversation is stored and logged.
pub fn id(store: &Store, call: &Call) -> String {
    let latest = || store.load::<String>(LATEST);
    let known = call.session.as_deref().map(loggable);
    let known = known.or_else(|| latest().filter(|_| call.event != Event::AgentSpawn));
    let is_new = known.is_none();
    let id = known.unwrap_or_else(|| uuid(fastrand::u128(..)));
    let is_opening = matches!(call.event, Event::AgentSpawn | Event::UserPromptSubmit);
    if is_new || is_opening && latest().as_ref() != Some(&id) {
        // A store that cannot be written is reported when it matters.
        let _ = store.save(LATEST, &id);
    }
    id
}

/// Han's viewer reads only logs that are named by a UUID, and V3's ids start with `sess_`.
fn loggable(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    match id.strip_prefix(V3_SESSION_PREFIX) {
        Some(rest)
            if rest.len() == 36 && rest.chars().all(|c| c.is_ascii_hexdigit() || c == '-') =>
        {
            rest.into()
        }
        None if id.len() <= 64 && id.chars().all(is_plain) => id.into(),
        _ => uuid(u128::from_str_radix(&Digest::of(id.as_bytes()).hex()[..32], 16).unwrap_or(0)),
    }
}

/// Of version 4.
pub fn uuid(bits: u128) -> String {
    let hex = format!("{bits:032x}");
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

impl Conversation {
    pub fn read(round: &Round) -> Self {
        round.bridge.store.load(&format!("{FOLDER}/{}", round.session)).unwrap_or_default()
    }

    /// `change` may be called twice: most events change nothing, and those take no lock.
    pub fn update<T>(round: &Round, change: impl Fn(&mut Self) -> T) -> io::Result<T> {
        let stored = Self::read(round);
        let mut conversation = stored.clone();
        let result = change(&mut conversation);
        if conversation == stored {
            return Ok(result);
        }
        let store = round.bridge.store;
        let _lock = store.lock()?;
        let mut conversation = Self::read(round);
        if conversation == Self::default() {
            KEPT.iter().for_each(|&(folder, keep)| store.prune(folder, keep));
        }
        let result = change(&mut conversation);
        conversation.findings.drain(..conversation.findings.len().saturating_sub(MAX_FINDINGS));
        let older = conversation.findings.iter_mut().rev().skip(MAX_WHOLE_FINDINGS);
        older.for_each(|(finding, _)| finding.abridge());
        store.save(&format!("{FOLDER}/{}", round.session), &conversation).map(|()| result)
    }

    pub fn note_edit(&mut self, files: &[String]) {
        self.edited
            .extend(files.iter().take(MAX_EDITED_FILES.saturating_sub(self.edited.len())).cloned());
    }

    /// Takes the findings after an edit of `files` in the place of earlier ones.
    pub fn note_findings(&mut self, files: &[String], findings: &[Finding], heard: Heard) {
        let is_same = |old: &Finding, new: &Finding| {
            (&old.plugin, &old.hook, &old.text) == (&new.plugin, &new.hook, &new.text)
        };
        let heard_of = |new: &Finding| {
            let is_known =
                self.findings.iter().any(|(old, it)| *it == Heard::Yes && is_same(old, new));
            (new.clone(), if is_known { Heard::Yes } else { heard })
        };
        let new: Vec<_> = findings.iter().map(heard_of).collect();
        self.findings.retain(|(old, _)| !old.is_only_about(files) && !findings.contains(old));
        self.findings.extend(new);
    }

    /// The findings that `is_due` picks, which from now on count as heard.
    pub fn deliver(&mut self, is_due: impl Fn(&Finding, Heard) -> bool) -> Vec<Finding> {
        let due = self.findings.iter_mut().filter(|(finding, heard)| is_due(finding, *heard));
        due.map(|(finding, heard)| {
            *heard = Heard::Yes;
            finding.clone()
        })
        .collect()
    }

    /// Every file that was written, changed or deleted since the start, by whatever means.
    pub fn changed_files(&self, round: &Round) -> Vec<String> {
        let mut changed = self.edited.clone();
        let checks_all = !round.bridge.catalog.overrides.checks_changes_only();
        let baseline = || round.bridge.store.load::<Result<Tree, String>>(&baseline_name(round));
        if let Some(before) = checks_all.then(|| Ok(Tree::new())).or_else(baseline) {
            match before.as_ref().and_then(|before| Ok((before, round.tree().as_ref()?))) {
                Ok((before, now)) => {
                    changed.extend(walk::differences(before, now).into_iter().cloned())
                }
                Err(cause) => {
                    round.complain(format!("changes made by commands are not checked: {cause}"))
                }
            }
        }
        changed.into_iter().collect()
    }
}

/// Notes the project's files as they are before the agent acts, once in a conversation.
pub fn ensure_baseline(round: &Round) {
    let (store, name) = (round.bridge.store, baseline_name(round));
    let mut triggers = round.bridge.catalog.hooks().flat_map(|(_, hook)| &hook.triggers);
    if triggers.any(|(event, _)| *event == Event::Stop) && !store.path(&name).exists() {
        let saved = store.save(&name, round.tree());
        saved.unwrap_or_else(|cause| {
            round.complain(format!("cannot note the project's files: {cause}"))
        });
    }
}

fn baseline_name(round: &Round) -> String {
    format!("{BASELINES}/{}", round.session)
}
