//! Properties of any rules and any input. `PROPTEST_CASES` turns these into a longer fuzzing run.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::shell::RUNS_RM;
use super::*;
use crate::policy::redact;
use crate::text::quoted;

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    " ", " ", " ", "\n", ";", "&", "|", "&&", "(", ")", "{ ", "}", "{", ",", "'", "\"", "`", "\\",
    "$", "$(", "${", "$((", "))", "$'", "<", ">", "<<", "<<-", "<<<", "<(", ">&", "#", "=", "[", "]",
    "[[ ", " ]]", " =~ ", "!", "*", "~", "/", "..", "-", "é", "\t", "\x01", "\\\n", "a", "E", "2",
    "if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", ";;", "esac", "function ", "time ",
    "sh ", "-c ", "eval ", "env ", "xargs ", "-I", "find ", "-exec ", "cd ", "tar ", "curl ", "cp ",
    "echo ", "rm ", "git ", "token", "://", "@", ":", "AKIA", "-----BEGIN ",
];

fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(select(TOKENS), 0..24).prop_map(|tokens| tokens.concat())
}

/// A valid command with a few tokens spliced in.
pub fn mutant(commands: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<prop::sample::Index>(), select(TOKENS)), 0..4);
    (select(commands), edits).prop_map(|(command, edits)| {
        edits.into_iter().fold(command.to_owned(), |mut command, (at, token)| {
            command.insert_str(command.floor_char_boundary(at.index(command.len() + 1)), token);
            command
        })
    })
}

fn rule(effects: &'static [&'static str]) -> impl Strategy<Value = String> {
    let patterns = || {
        let known = &["*", "rm *", "git *", "* x", "a", "**/a", "~/**", "*.org", "a/*"][..];
        prop::collection::vec(select(known), 0..3)
    };
    let capability = select(&["all", "builtin", "filesystem", "shell", "fs_read", "mcp"][..]);
    (capability, select(effects), patterns(), patterns()).prop_map(|(on, effect, hit, miss)| {
        format!("{{capability: {on}, effect: {effect}, match: {hit:?}, exclude: {miss:?}}}")
    })
}

fn rules() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(rule(&["allow", "ask", "deny"]), 0..6)
}

fn question() -> impl Strategy<Value = (&'static str, &'static str)> {
    let resources = &["rm x", "git log > a", "$a", "a", "a/b", "~/b", "a.org", "'"][..];
    (select(&["shell", "fs_read", "fs_write", "web_fetch", "mcp"][..]), select(resources))
}

fn wrap(command: &str, how: usize) -> String {
    let word = quoted(command);
    match how {
        0 => format!("true && {{ {command}\n}} | cat"),
        1 => format!("echo \"$( {command}\n)\""),
        2 => format!("sudo -u a env A=1 timeout 5 bash -c {word}"),
        3 => format!("eval {word}"),
        4 => format!("for a in b; do {command}\ndone"),
        5 => format!("f() ( {command}\n)"),
        6 => format!("find . -exec sh -c {word} ';'"),
        _ => format!("echo {word} | xargs -0 sh -c"),
    }
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rule_order_never_matters(
        (rules, shuffled) in rules().prop_flat_map(|it| (Just(it.clone()), Just(it).prop_shuffle())),
        (capability, resource) in question(),
    ) {
        let effect = |rules: &[String]| policy(&rules.join(",")).check(capability, resource).effect;
        prop_assert_eq!(effect(&rules), effect(&shuffled));
    }

    #[test]
    fn adding_a_deny_never_allows_more(
        mut rules in rules(),
        deny in rule(&["deny"]),
        (capability, resource) in question(),
    ) {
        let before = policy(&rules.join(",")).check(capability, resource).effect;
        rules.push(deny);
        prop_assert!(policy(&rules.join(",")).check(capability, resource).effect >= before);
    }

    #[test]
    fn wrapping_a_denied_command_never_allows_it(
        command in select(RUNS_RM),
        layers in prop::collection::vec(0..8usize, 1..4),
    ) {
        let wrapped = layers.into_iter().fold(command.to_owned(), |it, how| wrap(&it, how));
        prop_assert_eq!(denying("shell", "rm *").check("shell", &wrapped).effect, Effect::Deny);
    }

    #[test]
    fn any_text_gets_a_verdict_and_passes_no_blanket_rule(
        text in prop_oneof![soup(), mutant(RUNS_RM), any::<String>()],
    ) {
        let mut policy = policy("{capability: all, effect: ask}");
        policy.sets.push(files::built_in());
        for capability in ["shell", "fs_write", "web_fetch", "mcp"] {
            prop_assert_ne!(policy.check(capability, &text).effect, Effect::Allow);
        }
        prop_assert!(redact(&text).len() <= 10 * text.len());
    }
}
