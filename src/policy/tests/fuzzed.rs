//! All that policy reads, mutated.

use super::*;
use crate::fuzzing::{fuzz, fuzz_text};
use crate::harness::hook;

#[test]
fn hook_payloads() {
    let agents = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hooks"));
    let files = agents.unwrap().flat_map(|agent| agent.unwrap().path().read_dir().unwrap());
    let mut seeds: Vec<_> =
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let policy = built_in();
    fuzz(&seeds, |payload| {
        let events = ["shell", "codex"].map(|connector| hook::parse(connector, payload));
        for event in events.into_iter().flatten() {
            drop(
                event
                    .action
                    .map(|action| policy.judge(&action, event.cwd.as_deref()).explanation()),
            );
        }
    });
}

#[test]
fn commands() {
    let policy = built_in();
    fuzz_text(shell::RUNS_RM, |command| drop(policy.check("shell", command)));
}

#[test]
fn rule_files() {
    let seeds = [
        r#"{"rules": [{"capability": "shell", "effect": "deny", "match": ["git {push,pull} *"]}]}"#,
        "rules:\n  - capability: fs_write\n    effect: ask\n    match: ['~/**/[a-z]?.pem']\n    exclude: [a]\n",
        "rules: [{capability: web_fetch, effect: deny, match: ['*.bücher.test']}]",
    ];
    fuzz_text(&seeds, |text| {
        let sets = [Format::Admin, Format::Kiro, Format::Config]
            .map(|it| it.parse(Source::User, "f", text));
        let policy = Policy::new(places(), sets.into_iter().flatten().map(Arc::new).collect());
        drop(
            ["shell", "fs_write", "web_fetch"]
                .map(|capability| policy.check(capability, "git push a")),
        );
    });
}
