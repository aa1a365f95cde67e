//! Decides about a destination by its name alone: a pure function of the policy and the lists.

use super::address::is_metadata;
use super::allow::{Reach, WEB_PORTS, widest};
use super::{AllowList, Allowed, Approved, Destination, Topic, block_list};
use crate::policy::{Action, Admits, Capability, Effect, NetworkSettings, Policy, Source, Verdict};

#[derive(Debug)]
pub enum Ruling {
    Admit(Admission),
    Ask(Concern),
    Refuse(Concern),
}

#[derive(Debug)]
pub struct Admission {
    pub reach: Reach,
    pub limits: NetworkSettings,
    pub rule: String,
}

/// Why something does not simply go ahead.
#[derive(Clone, Debug)]
pub struct Concern {
    pub rule: String,
    pub source: Option<Source>,
    /// Follows "DefenseClaw refused".
    pub what: String,
    pub remedy: String,
    pub can_remember: bool,
}

impl Concern {
    pub fn new(rule: &str, what: String, remedy: impl Into<String>) -> Self {
        Self { rule: rule.into(), source: None, what, remedy: remedy.into(), can_remember: false }
    }
}

pub const UNLISTED: &str = "unlisted";
pub const OPEN: &str = "open pack";

pub struct Judge<'a> {
    pub sandbox: &'a str,
    pub policy: &'a Policy,
    pub allow_list: &'a AllowList,
    pub model_hosts: &'a [Allowed],
    pub approved: &'a Approved,
    pub indexes: &'a [Allowed],
}

impl Judge<'_> {
    /// A rule that denies or asks beats every list, whatever the order and the spelling.
    pub fn rule_on(&self, destination: &Destination) -> Ruling {
        let services = self.allow_list.service_hosts.iter().chain(self.model_hosts);
        let is_service = widest(services, destination).is_some();
        let hits = hits(self.policy, destination);
        let restriction = strongest(self.policy, &hits, is_service).map(|verdict| {
            let reason = verdict.reason.as_ref().map(|reason| format!(" {reason}"));
            let rule = verdict.rule.clone().unwrap_or_else(|| "invalid policy".into());
            let source = verdict.source.map(|source| source.to_string()).unwrap_or_default();
            let concern = Concern {
                what: format!(
                    "{destination} (rule {rule}, source: {source}).{}",
                    reason.unwrap_or_default()
                ),
                rule,
                source: verdict.source,
                remedy: verdict.remedy.clone().unwrap_or_default(),
                can_remember: verdict.can_remember(),
            };
            (verdict.effect, concern)
        });
        let approved = widest(self.approved.about(Topic::Connection), destination);
        match (restriction, self.by_lists(destination, &hits, approved)) {
            (Some((Effect::Deny, concern)), _) | (_, Ruling::Refuse(concern)) => {
                Ruling::Refuse(concern)
            }
            (Some((_, concern)), _) if approved.is_none() => Ruling::Ask(concern),
            (_, ruling) => ruling,
        }
    }

    fn by_lists(&self, destination: &Destination, hits: &[Hit], approved: Option<Reach>) -> Ruling {
        if approved.is_none() && widest(&self.allow_list.login_hosts, destination).is_some() {
            let what = format!(
                "a login at {destination}. Its token would stay in the sandbox, where the agent can read it."
            );
            let remedy = "The user can agree to that by running the sandbox with `--login-inside`.";
            return Ruling::Ask(Concern::new("login inside", what, remedy));
        }
        let admits = self.policy.pack.network.admits;
        let kind = block_list::kind_of(&destination.host);
        let is_open = admits == Admits::Public && kind.is_none() && destination.may_be_public();
        let indexes = if admits == Admits::Service { &[] } else { self.indexes };
        let named = [
            (is_open.then_some(Reach::PublicAddresses), OPEN),
            (widest(indexes, destination), "package index"),
            (approved, "approved"),
        ];
        let named = named.into_iter().filter_map(|(reach, rule)| Some((reach?, rule)));
        // What was allowed for other sandboxes does not widen a strict one.
        let counts = |hit: &&Hit| admits != Admits::Service || hit.source() != Some(Source::User);
        let ruled = hits.iter().filter(counts).filter_map(|hit| hit.admission(destination));
        let admitting = named.chain(ruled).chain(self.allow_list.admit(destination));
        match admitting.max_by_key(|(reach, _)| *reach) {
            Some((reach, rule)) => Ruling::Admit(Admission {
                reach,
                rule: rule.into(),
                limits: self.policy.pack.network,
            }),
            None => self.unlisted(destination, admits, kind),
        }
    }

    fn unlisted(&self, destination: &Destination, admits: Admits, kind: Option<&str>) -> Ruling {
        if destination.address().is_some_and(is_metadata) {
            let what = format!("{destination}, where a cloud serves this machine's credentials.");
            let remedy = format!("Only a run with `--allow {destination}` admits it.");
            return Ruling::Refuse(Concern::new("metadata address", what, remedy));
        }
        let entry = Allowed::around(destination);
        let scope = match admits {
            Admits::Service => format!(" --sandbox {}", self.sandbox),
            _ => String::new(),
        };
        let remedy = format!(
            "The user can admit it with `defenseclaw sandbox unblock {entry}{scope}`, or run the \
             sandbox with `--allow {destination}`."
        );
        let mut what = format!("{destination}, which is not on this sandbox's allow list.");
        if let Some(kind) = kind {
            what += &format!(" It is {kind}, on the block list.");
        } else if entry.reach(destination) == Some(Reach::AnyAddress) {
            what += " It may be this machine, or on a private network.";
        }
        let rule = if kind.is_some() { "block list" } else { UNLISTED };
        let concern = Concern { can_remember: true, ..Concern::new(rule, what, remedy) };
        match (admits, kind) {
            (Admits::Service, _) | (Admits::Public, Some(_)) => Ruling::Refuse(concern),
            _ if widest(&self.allow_list.unasked_hosts, destination).is_some() => {
                Ruling::Refuse(concern)
            }
            _ => Ruling::Ask(concern),
        }
    }
}

/// The strongest rule that denies or asks about a destination that is no service host.
pub fn restriction(policy: &Policy, destination: &Destination) -> Option<Verdict> {
    strongest(policy, &hits(policy, destination), false)
}

/// A rule that applies to a connection.
struct Hit {
    verdict: Verdict,
    patterns: Vec<String>,
}

impl Hit {
    fn source(&self) -> Option<Source> {
        self.verdict.source
    }

    fn is_about_fetching(&self) -> bool {
        self.verdict.capability == Some(Capability::WebFetch)
    }

    fn is_blanket(&self) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern == "*")
    }

    /// An `allow` rule reaches as far as `--allow` with the same text would.
    fn admission(&self, destination: &Destination) -> Option<(Reach, &str)> {
        if self.verdict.effect != Effect::Allow || self.is_about_fetching() {
            return None;
        }
        let entries: Vec<_> = self.patterns.iter().map(|it| it.parse::<Allowed>()).collect();
        let is_loose = entries.is_empty() || entries.iter().any(Result::is_err);
        let loose = is_loose && WEB_PORTS.contains(&destination.port);
        let reach = widest(entries.iter().flatten(), destination);
        Some((reach.or(loose.then_some(Reach::PublicAddresses))?, self.verdict.rule.as_deref()?))
    }
}

fn hits(policy: &Policy, destination: &Destination) -> Vec<Hit> {
    let url = format!("https://{destination}");
    let about = |capability| {
        let rules = policy.applying(&Action::new(capability, &url)).into_iter();
        rules.filter(move |(verdict, _)| verdict.capability == Some(capability))
    };
    let rules = about(Capability::SandboxNetwork).chain(about(Capability::WebFetch));
    rules.map(|(verdict, patterns)| Hit { verdict, patterns }).collect()
}

fn strongest(policy: &Policy, hits: &[Hit], is_service: bool) -> Option<Verdict> {
    // The agent still needs its model, to be able to say what is wrong.
    if !is_service && policy.sets.iter().any(|set| set.fault.is_some()) {
        return Some(policy.judge(&Action::new(Capability::SandboxNetwork, "-"), None));
    }
    // A user who turns off the fetch tool does not mean to stop installs. An administrator does.
    let binds = |hit: &&Hit| match (hit.is_about_fetching(), hit.source()) {
        (false, _) => true,
        (true, Some(Source::Administration)) => !(is_service && hit.is_blanket()),
        (true, _) => hit.verdict.effect == Effect::Deny && !hit.is_blanket() && !is_service,
    };
    let restricting = hits.iter().filter(|hit| hit.verdict.effect != Effect::Allow).filter(binds);
    restricting.map(|hit| &hit.verdict).max_by_key(|it| (it.effect, it.source)).cloned()
}
