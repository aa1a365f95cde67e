//! `sandbox setup --harness` and `sandbox teardown`.

use crate::support::kiro::shell_call;
use crate::support::{Account, Run, World};

as_both_accounts!(teardown_removes_what_we_made_and_nothing_else);

#[test]
fn setup_builds_images_ahead_of_time() {
    let world = World::new(Account::Ordinary);
    world.install_kiro();
    // With no package manager to ask, it reaches for no index.
    let setup = |words: &[&str]| {
        world.command(&["sandbox", "setup"]).args(words).env("PATH", "/none").run()
    };
    setup(&["--harness=kiro", "--harness=kirro"]).exits(1).says("did you mean `kiro`?");
    assert_eq!(world.sandbox("image list --json").json(), serde_json::json!([]));

    let report = setup(&["--harness=kiro", "--harness=shell", "--json"]).succeeds().json();
    assert!(report["images"]["kiro"].as_str().unwrap().starts_with("sha256:"));
    let run = world.run_kiro(&[shell_call("true")], &[]).succeeds();
    assert!(!run.stderr.contains("building"), "{run:#?}");
}

fn teardown_removes_what_we_made_and_nothing_else(account: Account) {
    let world = World::new(account);
    world.start_box(&[]);
    world.exec("echo work > made; mkdir -p ~/.cache/a/b; chmod 0 ~/.cache/a").succeeds();
    let link = format!("ln -s {} ~/.cache/link", world.project.display());
    world.exec(&link).succeeds();
    let foreign = ["audit.db", "config.yaml", "manifests/own.yaml"];
    foreign.iter().for_each(|file| world.write(&world.state.join(file), "title: Not ours"));

    world.sandbox("teardown --dry-run").succeeds().prints("the sandbox box");
    world.sandbox("teardown").exits(1).says("--yes");
    assert_eq!(world.listing(), ["box running"]);

    world.sandbox("teardown -y").succeeds();
    let left = world
        .outside("cd ~/.defenseclaw; find . ! -type d -o -name store | sort; cat ~/project/made");
    assert_eq!(left.stdout, "./audit.db\n./config.yaml\n./manifests/own.yaml\nwork\n");
    world.inside(&[], "true").succeeds();
}

#[test]
fn teardown_leaves_the_hosts_guard_able_to_be_removed() {
    let world = World::new(Account::Ordinary);
    world.run(&["setup", "kiro"]).succeeds();
    world.sandbox("teardown -y").succeeds().says("setup remove");
    world.run(&["setup", "remove", "kiro", "--yes", "--force"]).succeeds();
    world.sandbox("teardown -y").succeeds();
    assert!(
        !world.state.join("store").exists()
            && !world.home.join(".kiro/agents/defenseclaw.json").exists()
    );
}

#[test]
fn teardown_stops_at_work_that_has_not_been_brought_back() {
    let world = World::new(Account::Ordinary);
    world.write(&world.project.join("file"), "old");
    world.sandbox("run shell --copy --name box -- touch made").succeeds();
    world.sandbox("teardown -y").exits(1).says("sandbox pull box");
    world.sandbox("pull box --apply").succeeds();
    assert!(world.project.join("made").exists());

    world.inside(&[], "echo work > .envrc").succeeds();
    world.sandbox("teardown -y").exits(1).says(".envrc was set aside");
    world.sandbox("teardown -y --force").succeeds();
    assert!(!world.state.exists());
}
