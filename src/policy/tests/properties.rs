//! Properties of any rules and any input. `PROPTEST_CASES` turns these into a longer fuzzing run.

use std::process::Command;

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
fn mutant(commands: &'static [&'static str]) -> impl Strategy<Value = String> {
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

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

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

    /// Bash itself is the reference. It has no `PATH` and may not redirect output, so all that it
    /// can start is the function that stands in for the denied program.
    #[test]
    fn whenever_bash_runs_the_denied_program_the_command_is_denied(command in mutant(HARMLESS)) {
        if denying("shell", "mark *").check("shell", &command).effect == Effect::Allow {
            let folder = tempfile::tempdir().unwrap();
            let prelude = "mark() { echo $((6 * 7))-ran >&2; }; PATH=/none; set -r; eval \"$1\"";
            let mut bash = Command::new("/bin/bash");
            bash.args(["--norc", "-c", prelude, "bash", &command]).env_clear().current_dir(&folder);
            let said = bash.output().unwrap().stderr;
            prop_assert!(!String::from_utf8_lossy(&said).contains("42-ran"));
        }
    }
}

/// Commands that mention `mark` and are one small change from running it.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    ": mark", ": '; mark'", ": \"; mark \"", ": '$(mark)'", ": \"\\$(mark)\"", ": \\`mark\\`",
    ": # ; mark", ": <<E\nmark\nE", ": <<'E'\n$(mark)\nE\n", ": $(: <<'E'\n) ; mark\nE\n)",
    ": ${a:-'$(mark)'}", ": \"${a:-;mark }\"", ": $'\\'; mark '", "[[ a || mark ]]", "a=( mark )",
    "case a in a | mark) ;; esac", ": $(( 1 ))mark", ": `: '; mark'`", "(( a | mark ))",
    "[[ a =~ (;mark ) ]]", ": \"`: \\\"; mark \\\"`\"", "a=mark :", "for a in mark; do :; done",
];
