//! Decides: the strongest effect of any rule that applies to any of an action's accesses.

use std::path::Path;
use std::sync::Arc;

use super::access::{Access, HOLE};
use super::pattern::Fit;
use super::places::Places;
use super::{Action, Decisions, Effect, Pack, Rule, RuleSet, Source, Verdict, redact, survey};
use crate::text::{printable, quoted, shortened};

const SHOWN_BYTES: usize = 300;
const MANAGED: &str = "This restriction is managed by your organization and cannot be overridden.";

/// Everything that binds one sandbox at one moment.
#[derive(Debug)]
pub struct Policy {
    pub sets: Vec<Arc<RuleSet>>,
    pub pack: Arc<Pack>,
    pub decisions: Decisions,
    /// The user's `policy allow` rules, which answer asks.
    pub(super) approvals: Option<Arc<RuleSet>>,
    /// An administrator requires a pack, so built-in rules stay on.
    pub(super) is_managed: bool,
    pub(super) places: Places,
}

/// A rule that applies to an access.
struct Hit<'a> {
    set: &'a RuleSet,
    rule: &'a Rule,
    access: &'a Access,
    fit: Fit,
}

impl Policy {
    pub(super) fn new(places: Places, sets: Vec<Arc<RuleSet>>) -> Self {
        let (pack, decisions) = (Arc::new(Pack::tightest("none")), Decisions::default());
        Self { sets, pack, decisions, approvals: None, is_managed: false, places }
    }

    pub fn judge(&self, action: &Action, cwd: Option<&Path>) -> Verdict {
        let faulty = self.sets.iter().filter(|set| set.fault.is_some());
        // A prompt is no tool call, and the user may need it to hear what is wrong.
        if let Some(set) = faulty.max_by_key(|set| set.source)
            && !matches!(action, Action::Prompt { .. } | Action::Output { .. })
        {
            return refusal_for(set);
        }
        let accesses = survey::accesses(action, &self.places, cwd);
        let strongest = accesses
            .iter()
            .flat_map(|access| self.hits(access))
            .reduce(|best, hit| if hit.rank() > best.rank() { hit } else { best });
        let verdict = strongest.map_or(Verdict::UNMATCHED, |hit| self.verdict(&hit));
        if verdict.can_remember() && self.decisions.has_answer(&self.places, action, cwd) {
            let reason = Some("The user answered \"always\" to this call.".into());
            let source = Some(Source::User);
            return Verdict { effect: Effect::Allow, source, reason, remedy: None, ..verdict };
        }
        verdict
    }

    /// Each access of the action, with a verdict for every rule that applies to it.
    pub fn explain(&self, action: &Action, cwd: Option<&Path>) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for access in &survey::accesses(action, &self.places, cwd) {
            let before = verdicts.len();
            verdicts.extend(self.hits(access).map(|hit| self.verdict(&hit)));
            if verdicts.len() == before {
                let (capability, resource) = (Some(access.capability), Some(shown(access)));
                verdicts.push(Verdict { capability, resource, ..Verdict::UNMATCHED });
            }
        }
        verdicts
    }

    /// A verdict for each rule that applies to the action, with that rule's patterns.
    pub fn applying(&self, action: &Action) -> Vec<(Verdict, Vec<String>)> {
        let accesses = survey::accesses(action, &self.places, None);
        let hits = accesses.iter().flat_map(|access| self.hits(access));
        hits.map(|hit| (self.verdict(&hit), hit.rule.spec.patterns.clone())).collect()
    }

    /// Whether the user has switched off this rule.
    pub fn is_waived(&self, set: &RuleSet, rule: &Rule) -> bool {
        self.can_waive(set, rule)
            && rule.spec.id.as_ref().is_some_and(|id| self.decisions.waived.contains(id))
    }

    fn can_waive(&self, set: &RuleSet, rule: &Rule) -> bool {
        set.source == Source::BuiltIn && !rule.spec.locked && !self.is_managed
    }

    fn hits<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = Hit<'a>> {
        let is_approval =
            |(rule, fit): (&Rule, _)| rule.spec.effect == Effect::Allow && fit == Fit::Yes;
        let is_approved = self.approvals.iter().any(|set| set.matching(access).any(is_approval));
        let hits = self.sets.iter().flat_map(move |set| {
            set.matching(access).map(move |(rule, fit)| Hit { set, rule, access, fit })
        });
        hits.filter(move |hit| {
            let (effect, source) = (hit.rule.spec.effect, hit.set.source);
            // Some built-in rule might apply to any unknown, so they have rules for unknowns instead.
            let needs_certainty = effect == Effect::Allow || source == Source::BuiltIn;
            let is_answered =
                is_approved && effect == Effect::Ask && source != Source::Administration;
            (hit.fit == Fit::Yes || !needs_certainty)
                && !is_answered
                && !self.is_waived(hit.set, hit.rule)
        })
    }

    fn verdict(&self, hit: &Hit) -> Verdict {
        let Hit { set, rule, access, fit } = *hit;
        let doubt = "What it would touch is not fully known in advance, and the rule might apply.";
        let reasons = [rule.spec.reason.as_deref(), (fit == Fit::Maybe).then_some(doubt)];
        let reason = reasons.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Verdict {
            effect: rule.spec.effect,
            rule: Some(set.id_of(rule)),
            source: Some(set.source),
            capability: Some(access.capability),
            resource: Some(shown(access)),
            reason: Some(reason).filter(|reason| !reason.is_empty()),
            remedy: (rule.spec.effect != Effect::Allow).then(|| self.remedy(set, rule)),
        }
    }

    fn remedy(&self, set: &RuleSet, rule: &Rule) -> String {
        let run = |arguments: &str| {
            format!("The user can lift it with `defenseclaw sandbox policy allow {arguments}`.")
        };
        let is_decision = self.approvals.as_deref().is_some_and(|it| std::ptr::eq(it, set));
        let place = format!("line {} of {}", rule.line, set.file);
        match set.source {
            Source::Administration => MANAGED.into(),
            Source::BuiltIn if self.can_waive(set, rule) => {
                run(&format!("--rule {}", set.id_of(rule)))
            }
            Source::BuiltIn if rule.spec.locked => "This rule cannot be switched off.".into(),
            Source::BuiltIn => MANAGED.into(),
            Source::User if is_decision => {
                run(&format!("{} {}", rule.spec.capability, quoted(&rule.spec.patterns.concat())))
            }
            Source::User => format!("The user can change it at {place}."),
            Source::Project => format!("The user can change it at {place}, for the next start."),
            Source::Pack => format!(
                "It is at {place}; the user can choose another with `defenseclaw sandbox run --pack`."
            ),
        }
    }
}

impl Hit<'_> {
    fn rank(&self) -> (Effect, Source, Fit) {
        (self.rule.spec.effect, self.set.source, self.fit)
    }
}

fn refusal_for(set: &RuleSet) -> Verdict {
    let fault = set.fault.as_deref().unwrap_or_default();
    Verdict {
        effect: Effect::Deny,
        source: Some(set.source),
        reason: Some(format!("Every tool call is denied until a policy file is fixed: {fault}.")),
        remedy: Some(match set.source {
            Source::Administration => MANAGED.into(),
            _ => "The user can check it with `defenseclaw policy validate`.".into(),
        }),
        ..Verdict::UNMATCHED
    }
}

fn shown(access: &Access) -> String {
    // Redacted first: a secret that is cut in two is no longer recognised.
    let name = redact(&access.name);
    printable(&shortened(&name, SHOWN_BYTES).replace(HOLE, "…")).into_owned()
}
