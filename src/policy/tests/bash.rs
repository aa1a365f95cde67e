//! Compares our reading of a command with what the real bash does with it.
//!
//! Bash has no `PATH` and may not redirect output, so all that it can start is the function `mark`.

use std::collections::BTreeSet;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::select;

use super::properties::{mutant, seeded};
use super::*;
use crate::text::quoted;

/// Each `@` becomes a number of its own.
#[rustfmt::skip]
const SIMPLE: &[&str] = &[
    "mark @", "\\mark @", "m'ar'\"k\" @", "A=1 B='x y' mark @", "$'\\x6dark' @", "! mark @",
    "ma\\\nrk \\\n @", "mark @ # mark @", "</dev/null mark @", "{mark,@}", ": && mark @", "mark @ &",
    ": mark @", ": '; mark @'", ": \"\\$(mark @)\"", ": \\; mark @", "a='mark @'", "a=( mark @ )",
    ": <<'Q'\n$(mark @)\nQ", ": <<Q\nmark @\nQ", ": <<<'$(mark @)'", ": a#$(mark @)", ": `mark @`",
];

/// Each runs the script in place of `SCRIPT`. `NAME` differs from level to level.
#[rustfmt::skip]
const AROUND: &[&str] = &[
    "{ SCRIPT\n}", "( SCRIPT\n)", ": $( SCRIPT\n)", ": \"a $( SCRIPT\n) b\"", "a=$( SCRIPT\n)",
    "if SCRIPT\nthen :; fi", "if ! :; then :; else SCRIPT\nfi", "for a in b; do SCRIPT\ndone",
    "until SCRIPT\n:; do :; done", "case a in (b) ;; a|c) SCRIPT\n;; esac", ": | { SCRIPT\n}",
    "NAME() { SCRIPT\n}; NAME", "function NAME { SCRIPT\n}\nNAME", ": ${u:-$( SCRIPT\n)}",
    "[[ -z $( SCRIPT\n) ]]", ": $(( 0$( SCRIPT\n) + 1 ))", ": < <( SCRIPT\n)", "eval QUOTED",
    ": <<NAME\n$( SCRIPT\n)\nNAME",
];

fn script() -> impl Strategy<Value = String> {
    let nested = select(SIMPLE).prop_map(String::from).prop_recursive(4, 12, 3, |inner| {
        (prop::collection::vec(inner, 1..3), select(AROUND)).prop_map(|(lines, around)| {
            let script = lines.join("\n");
            let around = around.replace("NAME", &format!("n{}", script.len()));
            around.replace("SCRIPT", &script).replace("QUOTED", &quoted(&script))
        })
    });
    nested.prop_map(|script| {
        let pieces = script.split_inclusive('@').zip(1..);
        pieces.map(|(piece, number): (_, u32)| piece.replace('@', &number.to_string())).collect()
    })
}

/// The calls of `mark` that bash makes.
fn run_by_bash(script: &str) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let prelude = r#"mark() { echo "$((6 * 7))-ran mark $1" >&2; }; PATH=/none; set -r; eval "$1""#;
    let mut bash = Command::new("/bin/bash");
    bash.args(["--norc", "-c", prelude, "bash", script]).env_clear().current_dir(&folder);
    let said = String::from_utf8_lossy(&bash.output().unwrap().stderr).into_owned();
    said.lines().filter_map(|line| Some(line.split_once("42-ran ")?.1.to_owned())).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn we_find_exactly_the_commands_that_bash_runs(script in script()) {
        let parts = built_in().explain(&Action::new("shell".parse().unwrap(), &script), None);
        prop_assert!(parts.iter().all(|part| part.effect == Effect::Allow), "{parts:#?}");
        let found = parts.into_iter().filter_map(|part| part.resource);
        let found: BTreeSet<_> = found.filter(|command| command.starts_with("mark ")).collect();
        prop_assert_eq!(found, run_by_bash(&script));
    }

    #[test]
    fn whenever_bash_runs_the_denied_program_the_command_is_denied(command in mutant(HARMLESS)) {
        if denying("shell", "mark *").check("shell", &command).effect == Effect::Allow {
            prop_assert_eq!(run_by_bash(&command), BTreeSet::new());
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
