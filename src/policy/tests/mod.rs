//! Tests of the engine as a whole. Commands here are only ever judged, never run.

mod admin;
mod bash;
mod built_in;
mod fuzzed;
mod limits;
mod names;
mod operands;
mod paths;
mod properties;
mod scopes;
mod secrets;
mod shell;

use std::sync::Arc;

use super::files::{self, Format};
use super::places::Places;
use super::{Action, Effect, Policy, Source, Verdict};

fn places() -> Places {
    let [home, project, sandbox_home] = ["/home/dev", "/home/dev/project", "/none"].map(Into::into);
    Places { home, project, sandbox_home, is_host: false, copy: None }
}

/// A user's rules, as the items of a YAML list.
fn policy(rules: &str) -> Policy {
    let set = Format::Rules.parse(Source::User, "rules.yaml", &format!("rules: [{rules}]"));
    Policy::new(places(), vec![Arc::new(set.unwrap())])
}

fn denying(capability: &str, pattern: &str) -> Policy {
    policy(&format!("{{capability: {capability}, match: [{pattern:?}], effect: deny}}"))
}

fn built_in() -> Policy {
    Policy::new(places(), vec![files::built_in()])
}

impl Policy {
    fn check(&self, capability: &str, resource: &str) -> Verdict {
        self.judge(&Action::new(capability.parse().unwrap(), resource), None)
    }

    #[track_caller]
    fn gives(&self, effect: Effect, capability: &str, resources: &[&str]) -> &Self {
        let verdicts = resources.iter().map(|it| (it, self.check(capability, it)));
        let wrong = verdicts.filter(|(_, verdict)| verdict.effect != effect);
        let wrong: Vec<_> = wrong.map(|(it, verdict)| (it, verdict.explanation())).collect();
        assert!(wrong.is_empty(), "not {effect}: {wrong:#?}");
        self
    }

    #[track_caller]
    fn denies(&self, capability: &str, resources: &[&str]) -> &Self {
        self.gives(Effect::Deny, capability, resources)
    }

    #[track_caller]
    fn allows(&self, capability: &str, resources: &[&str]) -> &Self {
        self.gives(Effect::Allow, capability, resources)
    }
}
