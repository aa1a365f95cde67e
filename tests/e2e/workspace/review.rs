//! `review`, and the question at the end of an interactive run.

use super::repository;
use crate::support::{Account, SHELL_PROMPT, Terminal, World};

#[test]
fn risky_changes_come_first_with_their_reasons() {
    let world = repository(Account::Ordinary);
    world.host(r#"echo node_modules >.gitignore; mkdir -p node_modules/a/lib web; echo 1 >node_modules/a/lib/index.js; echo '{"version":"1"}' | tee package.json web/package.json"#);
    world.agent(
        r#"echo 21 >>src/main.txt; rm README; echo '{"scripts":{"postinstall":"x"}}' >package.json; echo '{"version":"2"}' >web/package.json
        mkdir -p .github/workflows; touch .github/workflows/ci.yml; install -m 755 /dev/null tool; ln -s ../../.ssh src/keys; ln -s main.txt src/near
        echo hunter2 >.env; echo token = ghp_aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5 >settings.txt; sleep 0.02; echo 2 >node_modules/a/lib/index.js"#,
    );
    let expected = [
        ("added .env", "a new secret"),
        ("added .github/workflows/ci.yml", "continuous integration"),
        ("changed package.json", "package scripts"),
        ("added settings.txt", "a new secret"),
        ("added src/keys", "leaves the project"),
        ("added tool", "a new executable"),
        ("changed node_modules/", "dependency"),
        ("deleted README", "[]"),
        ("changed src/main.txt", "[]"),
        ("added src/near", "[]"),
        ("changed web/package.json", "[]"),
    ];
    let changes = world.reviewed("changes");
    assert_eq!(
        changes.iter().map(|(line, _)| &**line).collect::<Vec<_>>(),
        expected.map(|it| it.0)
    );
    for ((line, risks), (_, reason)) in changes.iter().zip(expected) {
        assert!(risks.contains(reason), "{line}: {risks}");
    }
    let diff = world.sandbox("review --diff").prints(" 20\n    +21\n").prints("-read me").stdout;
    assert!(!diff.contains("hunter2") && !diff.contains("aB3dE5gH7"), "{diff}");
}

#[test]
fn names_and_contents_stay_text() {
    let world = World::new(Account::Ordinary);
    world.agent(r"printf '\e]52;c;x\a\n' >$'\e[2Ja\nb'");
    for command in ["review --diff", "review --json --diff", "undo --preview"] {
        assert!(
            !world.sandbox(command).succeeds().prints("[2Ja").stdout.contains(['\x1b', '\x07'])
        );
    }
}

#[test]
fn a_run_that_changed_nothing_shows_nothing() {
    let world = repository(Account::Ordinary);
    world.sandbox("review").exits(1).says("no sandbox has worked in");
    world.agent("touch README; git status");
    world.sandbox("review").succeeds().prints("Nothing has changed");
}

#[test]
fn an_interactive_run_ends_with_keep_undo_or_diff() {
    let world = repository(Account::Ordinary);
    let mut terminal = Terminal::open(&world);
    let run = "$dc sandbox run shell --rm -- sh -c 'echo $((6*7)) >>README; exit 3'";
    terminal
        .enter(run)
        .expect("changed  README")
        .expect("[K]eep")
        .enter("d")
        .expect("+42")
        .expect("[K]eep");
    terminal.enter("u").expect("Restored").expect_status(3);
    assert_eq!(world.host("cat README"), "read me\n");
    terminal.enter(run).expect("[K]eep").enter("").expect("Kept").expect(SHELL_PROMPT);
    terminal.enter(&run.replace("--rm", "--rm -y")).expect_status(3);
    assert_eq!(world.host("cat README"), "read me\n42\n42\n");
}
