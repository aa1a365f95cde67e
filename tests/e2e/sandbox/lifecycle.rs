//! Creating, listing, stopping, starting and deleting.

use std::fs;

use serde_json::json;

use crate::support::{Account, Run, World, eventually};

as_both_accounts!(a_sandbox_goes_through_its_life, delete_removes_whatever_the_agent_left);

fn a_sandbox_goes_through_its_life(account: Account) {
    let world = World::new(account);
    let first =
        ["sandbox", "run", "shell", "--name", "box", "-e", "TOKEN=hunter2", "--", "sh", "-c"];
    world
        .run(&[&first[..], &["echo kept > ~/note; touch /tmp/lost; seq 5"]].concat())
        .succeeds()
        .says("New sandbox box");
    assert_eq!(world.listing(), ["box stopped"]);
    assert_eq!(world.sandbox("logs box -n 2").stdout, "4\n5\n");
    world.exec("true").exits(1).says("defenseclaw sandbox start box");

    world.sandbox("start box").succeeds();
    world.sandbox("start box").succeeds();
    world.exec("cat ~/note; ! test -e /tmp/lost").succeeds().prints("kept");
    let status = world.sandbox("status box --json").json();
    assert_eq!(
        [&status["state"], &status["harness"], &status["env"]],
        [&json!("running"), &json!("shell"), &json!(["TOKEN"])]
    );
    assert!(!world.sandbox("status box").prints("running").stdout.contains("hunter2"));
    world.sandbox("run shell --name box -- true").exits(1).says("already running");
    world.sandbox("image rm shell").exits(1);

    world.exec("trap '' TERM HUP; sleep 600 &").succeeds();
    world.sandbox("stop box").succeeds();
    world.sandbox("stop box").succeeds();
    assert_eq!(world.listing(), ["box stopped"]);
    world.sandbox("delete box -y").succeeds();
    world.sandbox("delete box").exits(1).says("no sandbox named box");
    assert!(world.listing().is_empty());
    world.sandbox("image rm shell").succeeds();
    world.sandbox("doctor").succeeds().prints("a sandbox started");
}

#[test]
fn run_takes_up_this_folders_sandbox_but_not_its_grants() {
    let world = World::new(Account::Ordinary);
    world.sandbox("run shell --allow example.com -- touch /sandbox/mark").succeeds();
    world.sandbox("run shell -- test -e /sandbox/mark").succeeds().says("Resuming");
    assert_eq!(world.sandbox("list --json").json()[0]["allow"], json!([]));
    world.sandbox("run shell --rm -- test -e /sandbox/mark").exits(1);
    world.sandbox("run shell --new --name second -- test -e /sandbox/mark").exits(1);
    assert_eq!(world.listing().len(), 2);

    world.sandbox("run shell --rm --name second -- true").exits(1).says("already exists");
    world.create_dir(&world.home.join("other"));
    let mut elsewhere =
        world.command(&["sandbox", "run", "shell", "--name", "second", "--", "true"]);
    elsewhere.current_dir(world.home.join("other")).run().exits(1).says("runs shell in");
}

#[test]
fn a_detached_run_logs_its_output_and_stops_at_its_end() {
    let world = World::new(Account::Ordinary);
    let script = "echo first; until [ -e go ]; do sleep 0.01; done; echo last";
    let name =
        world.run(&["sandbox", "run", "shell", "-d", "--", "sh", "-c", script]).succeeds().stdout;
    let name = name.trim();
    eventually("it has printed", || {
        world.sandbox(&format!("logs {name}")).stdout.contains("first")
    });
    assert_eq!(world.listing(), [format!("{name} running")]);

    std::thread::scope(|scope| {
        let follower = scope.spawn(|| world.sandbox(&format!("logs {name} -f")));
        world.write(&world.project.join("go"), "");
        follower.join().unwrap().succeeds().prints("first\r\nlast\r\n");
    });
    assert_eq!(world.listing(), [format!("{name} stopped")]);

    world.sandbox("run shell -d --rm --name brief -- true").succeeds();
    eventually("the gateway has deleted it", || {
        !world.state.join("store/sandboxes/brief").exists()
    });
}

fn delete_removes_whatever_the_agent_left(account: Account) {
    let world = World::new(account);
    world.write(&world.project.join("work"), "precious");
    world.start_box(&[]);
    world.exec("ln -s $PWD ~/link; mkdir -p ~/a/b; touch ~/a/b/c; chmod 0 ~/a/b ~/a ~").succeeds();
    world.sandbox("delete box").succeeds();
    assert_eq!(fs::read_dir(world.state.join("store/sandboxes")).unwrap().count(), 0);
    assert_eq!(fs::read_to_string(world.project.join("work")).unwrap(), "precious");
}

#[test]
fn a_project_that_became_a_link_is_not_followed() {
    let world = World::new(Account::Ordinary);
    world.sandbox("run shell --name box -- true").succeeds();
    world.outside("cd ..; mv project private; ln -s private project").succeeds();
    world.sandbox("start box").exits(1).says("is now a link");
}

#[test]
fn bad_arguments_name_their_cause() {
    let world = World::new(Account::Ordinary);
    world.sandbox("run kirro").exits(1).says("did you mean `kiro`?");
    world.sandbox("run shell --name ../x").exits(2).says("lower-case letters");
    world.sandbox("run shell --allow https://example.com/").exits(2).says("give HOST or HOST:PORT");
    world.sandbox("run shell --host-port 0").exits(2).says("from 1 to 65535");
    world.sandbox("run shell -p hello").exits(1).says("takes no prompt");
    world.sandbox("connect nothing").exits(1).says("no sandbox named nothing");
    assert!(world.listing().is_empty());
}

#[test]
fn runs_that_begin_together_beside_a_stopped_sandbox_each_get_one() {
    let world = World::new(Account::Ordinary);
    world.sandbox("run shell -- true").succeeds();
    let meet = "touch $DEFENSECLAW_SANDBOX; for i in $(seq 600); do [ $(ls | wc -l) = 4 ] && exit; sleep 0.05; done; false";
    let run = || world.run(&["sandbox", "run", "shell", "--", "sh", "-c", meet]).succeeds();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(run))));
    assert_eq!(world.listing().len(), 4);
}

#[test]
fn a_project_that_has_moved_is_named_with_a_way_out() {
    let mut world = World::new(Account::Ordinary);
    world.sandbox("run shell --name box -- true").succeeds();
    let moved = world.home.join("moved");
    fs::rename(std::mem::replace(&mut world.project, moved.clone()), moved).unwrap();
    world.sandbox("start box").exits(1).says("move the folder back");
}

#[test]
fn a_secret_in_the_place_of_its_host_is_refused() {
    let world = World::new(Account::Ordinary);
    let mut run =
        world.command(&["sandbox", "run", "shell", "--credential=KEY=hunter2", "--", "true"]);
    run.env("KEY", "hunter2").run().exits(2).says("give the host");
    assert!(world.listing().is_empty());
}
