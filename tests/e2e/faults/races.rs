//! Commands and gateways that come and go at awkward moments.

use std::process::Stdio;
use std::time::Instant;

use crate::support::{Account, HOOK, World, eventually};

as_both_accounts!(a_kill_at_any_step_leaves_no_name_stuck);

fn a_kill_at_any_step_leaves_no_name_stuck(account: Account) {
    let world = World::new(account);
    let mut random = fastrand::Rng::with_seed(21);
    world.inside(&[], "true").succeeds();
    let started = Instant::now();
    world.inside(&[], "true").succeeds();
    let whole_run = started.elapsed();

    for round in 0..60 {
        let victim =
            ["run shell --name box -- true", "run shell --name box --rm -- true", "delete box"]
                [round % 3];
        if victim == "delete box" {
            world.start_box(&[]);
        }
        let mut command = world.command(&["sandbox"]);
        let mut child = command.args(victim.split(' ')).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run.mul_f64(random.f64()));
        child.kill().unwrap();
        child.wait().unwrap();

        // A sandbox that was made may take a moment to notice that nobody wants it.
        if victim != "delete box" {
            eventually("it has stopped", || world.listing() != ["box running"]);
        }
        if !world.listing().is_empty() {
            let deleted = world.sandbox("delete box");
            assert!(deleted.code == Some(0) || victim.contains("--rm"), "{deleted:#?}");
        }
        assert!(world.listing().is_empty());
        world.sandbox("run shell --name box --rm -- true").succeeds();
    }
    let sandboxes = world.state.join("store/sandboxes");
    eventually("nothing is left", || {
        world.listing().is_empty() && sandboxes.read_dir().unwrap().count() == 0
    });
}

#[test]
fn many_commands_at_once_share_one_gateway_and_one_name_has_one_winner() {
    let world = World::new(Account::Ordinary);
    let all = |words: &str| {
        std::thread::scope(|scope| {
            let runs: Vec<_> = (0..8).map(|_| scope.spawn(|| world.sandbox(words))).collect();
            runs.into_iter().map(|run| run.join().unwrap()).collect::<Vec<_>>()
        })
    };
    all("run shell --rm -- true").into_iter().for_each(|run| drop(run.succeeds()));
    let rivals = all("run shell --name box -d");
    assert_eq!(rivals.iter().filter(|run| run.code == Some(0)).count(), 1, "{rivals:#?}");
    assert_eq!(world.listing(), ["box running"]);
}

#[test]
fn a_damaged_record_is_listed_and_can_be_deleted() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    let record = world.state.join("store/sandboxes/box/sandbox.json");
    world.write(&record, r#"{"format": 99}"#);
    world.exec("true").exits(1).says("newer DefenseClaw");
    world.write(&record, "");
    world.sandbox("list").succeeds().prints("damaged");
    world.exec("true").exits(1).says("defenseclaw sandbox delete box");
    world.sandbox("delete box").succeeds();
    assert!(world.listing().is_empty());
}

#[test]
fn a_state_folder_longer_than_a_socket_address_works() {
    let world = World::with_names(Account::Ordinary, &"long-".repeat(45), "project");
    world.start_box(&[]);
    world.judge("ls").succeeds();
}

#[test]
fn without_a_gateway_calls_are_blocked_and_the_next_one_picks_the_sandbox_up() {
    let world = World::new(Account::Ordinary);
    world.write(&world.project.join("call"), world.shell_payload("preToolUse", "ls"));
    world.start_box(&[]);
    let ask_later = format!(
        "(until [ -e go ]; do sleep 0.01; done; {HOOK} --connector kiro <call 2>reason; echo $? >status) &"
    );
    world.exec(&ask_later).succeeds();

    world.run(&["gateway", "stop"]).succeeds();
    world.run(&["gateway", "status"]).prints("not running");
    world.write(&world.project.join("go"), "");

    let read = |name| std::fs::read_to_string(world.project.join(name)).unwrap_or_default();
    eventually("the hook has given up", || !read("status").is_empty());
    assert_eq!(read("status"), "2\n");
    assert!(read("reason").contains("the gateway did not answer"));
    world.sandbox("list").succeeds();
    eventually("it is served", || world.run(&["gateway", "status"]).stdout.contains("serving box"));
    world.judge("ls").succeeds();
}

#[test]
fn a_session_outlives_its_gateway_and_no_answered_verdict_is_lost() {
    let world = World::new(Account::Ordinary);
    world.write(&world.project.join("call"), world.shell_payload("preToolUse", "ls"));
    let script = format!(
        "until [ -e enough ]; do {HOOK} --connector kiro <call && echo >>allowed; done; true"
    );
    let allowed = || std::fs::read(world.project.join("allowed")).unwrap_or_default().len();
    std::thread::scope(|scope| {
        let session = scope.spawn(|| world.inside(&[], &script));
        for _ in 0..5 {
            let before = allowed();
            eventually("calls are being allowed", || allowed() > before + 20);
            world.run(&["gateway", "stop"]).succeeds();
        }
        world.write(&world.project.join("enough"), "");
        session.join().unwrap().succeeds();
    });
    assert!(world.activity(&["--verdict", "allow"]).len() >= allowed());
}
