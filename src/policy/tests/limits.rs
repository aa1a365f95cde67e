//! Hostile sizes and shapes get a verdict, on a small stack and in bounded time.

use std::time::{Duration, Instant};

use super::*;
use crate::policy::redact;

/// Quadratic work on these inputs would take minutes.
const PATIENCE: Duration = Duration::from_secs(20);
const SIZE: usize = 1 << 20;

fn judged(command: &str) -> Effect {
    let start = Instant::now();
    let effect = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(1 << 20);
        thread.spawn_scoped(scope, || built_in().check("shell", command).effect).unwrap().join()
    });
    assert!(start.elapsed() < PATIENCE, "{:?} took {:?}", &command[..20], start.elapsed());
    effect.unwrap()
}

#[test]
fn deep_nesting_is_refused() {
    let pairs = [
        ("(", " )"),
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("$((", ") )"),
        ("{ ", "; }"),
        ("a=(", ")"),
        ("<(", ")"),
        ("if ", "; then a; fi"),
        ("for a in 1 2 3; do ", "; done"),
        ("f() ", ""),
        ("eval ", ""),
        ("sudo ", ""),
        ("xargs ", ""),
        ("find -exec ", ""),
    ];
    for (open, close) in pairs {
        for depth in [60, 5000] {
            let command = format!("{}a{}", open.repeat(depth), close.repeat(depth));
            assert_eq!(judged(&command), Effect::Deny, "{open} {depth}");
        }
    }
    assert_eq!(judged(&format!("{}a{}", "echo $(".repeat(20), ")".repeat(20))), Effect::Allow);
}

#[test]
fn small_input_that_multiplies_is_refused() {
    for command in [
        format!("echo {}", "{a,b}".repeat(64)),
        "echo {a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b};".repeat(1000),
        format!("a=eval; {} b", "$a ".repeat(400)),
    ] {
        assert_ne!(judged(&command), Effect::Allow, "{command}");
    }
}

#[test]
fn a_loop_is_judged_for_each_value_and_a_vast_one_is_not_refused() {
    let nested =
        "for a in 1 2; do for b in 1 2; do for c in build /etc; do rm -rf $c; done; done; done";
    assert_eq!(judged(nested), Effect::Deny);
    assert_eq!(
        judged(&format!("for a in {} /etc; do rm -rf $a; done", "b ".repeat(1000))),
        Effect::Deny
    );
    let sweep = "for a in 0 1 2 3 4 5 6 7 8 9; do ".repeat(8);
    for body in ["train --rate $a;", "cp $a.in results/a/b/c/$a.out;"] {
        assert_eq!(judged(&format!("{sweep}{body}{}", "done;".repeat(8))), Effect::Allow, "{body}");
    }
}

#[test]
fn long_runs_of_any_one_thing_take_linear_time() {
    let units = [
        "a;",
        "a|",
        "! ",
        "\\\n",
        "\\a",
        "$",
        "$a",
        "''",
        "{",
        "{,",
        "1",
        "../",
        "a=b ",
        "<<a ",
        "time ",
        "cd a;",
        " -x",
        " a=b",
        "sk-",
        "eyJ",
        "token",
        "token='",
        "token=$",
        "://a:",
        "token ",
        "-----BEGIN ",
        " -u ",
        "[",
        "curl -ua:'",
        "PASS=\"",
        "cookie:a=",
        "cat */**/$a[;",
    ];
    for unit in units {
        let run = unit.repeat(SIZE / 4 / unit.len());
        for command in [format!("{run} a"), format!("env {run} a")] {
            judged(&command);
        }
        let start = Instant::now();
        redact(&run);
        assert!(start.elapsed() < PATIENCE, "{unit}");
    }
}

#[test]
fn a_whole_file_in_a_here_document_is_ordinary() {
    let body = "rm -rf / is only $text `here`\n".repeat(4 * SIZE / 30);
    assert_eq!(judged(&format!("cat > a <<'E'\n{body}E")), Effect::Allow);
    assert_eq!(judged(&format!("cat > a <<'E'\n{body}E\nrm -rf /")), Effect::Deny);
}
