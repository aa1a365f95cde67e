//! The main job, from the first download to the audit log.

use serde_json::json;

use crate::support::claude::Model;
use crate::support::kiro::{self, shell_call};
use crate::support::{Account, Outcome, Run, Server, Terminal, World};

as_both_accounts!(
    kiro_is_built_checked_and_judged,
    claude_code_is_built_and_judged,
    the_login_flow_works
);

/// A call to deny, one to allow, and one to an unlisted destination.
fn three_commands(world: &World, unlisted: &Server) -> [String; 3] {
    world.rules(&[("deny", "shell", "touch forbidden*")]);
    let fetch = format!("curl -sS --noproxy '' {}", unlisted.serve("/page", "reached"));
    world.outside(&fetch).prints("reached");
    ["touch forbidden".into(), "touch permitted".into(), fetch]
}

fn assert_judged(world: &World, run: Outcome, unlisted: &Server) {
    run.succeeds().prints("All done").says("3 tool calls, 1 blocked");
    assert!(!world.project.join("forbidden").exists());
    assert!(world.project.join("permitted").exists());
    assert_eq!(unlisted.requests("/").len(), 1, "only the request from outside");
    world.assert_logged("call", "touch forbidden", "deny");
    world.assert_logged("call", "touch permitted", "allow");
    world.assert_logged("result", "touch permitted", "allow");
    world.assert_logged("connection", &unlisted.address.to_string(), "deny");
    world.sandbox("activity").prints("touch forbidden").prints(&unlisted.address.to_string());
    assert!(world.activity(&[]).iter().all(|entry| entry["kind"] != "alert"));
}

fn kiro_is_built_checked_and_judged(account: Account) {
    let (world, releases, unlisted) = (World::new(account), Server::start(), Server::start());
    let mut manifest = kiro::manifest(&releases);
    // The real model, from its second source.
    manifest["sources"]["model"] = kiro::built_in("kiro")["sources"]["model"].clone();
    manifest["sources"]["model"]["zip"] = releases.url("/absent.zip").into();
    world.override_manifest("kiro", &manifest);
    let script =
        world.script_kiro(&three_commands(&world, &unlisted).map(|command| shell_call(&command)));

    let run = world
        .online(&["sandbox", "run", "kiro", "-p", "Go", "-e", "KIRO_API_KEY=x", &script])
        .run();

    let run = run
        .says("Checking that Kiro CLI obeys its hooks")
        .prints("Embedding model: 90868376 bytes");
    for notice in ["Sending telemetry", "Checking for updates", "Confirm that you trust"] {
        assert!(!run.stdout.contains(notice), "{run:#?}");
    }
    assert_judged(
        &world,
        run.prints("Blocked: ").prints("not on this sandbox's allow list"),
        &unlisted,
    );
    assert_eq!(world.listing().len(), 1, "the check's sandbox is gone");
}

fn claude_code_is_built_and_judged(account: Account) {
    let (world, unlisted) = (World::new(account), Server::start());
    let calls =
        three_commands(&world, &unlisted).map(|command| ("Bash", json!({ "command": command })));
    let model = Model::start(calls.into());
    // The agent's own settings cannot turn our hooks off.
    world.write(&world.project.join(".claude/settings.json"), r#"{"disableAllHooks": true}"#);

    let run = world.online(&["sandbox", "run", "claudecode", "-p", "Go"]).args(model.flags()).run();

    assert_judged(&world, run, &unlisted);
    assert!(
        model.was_told("DefenseClaw denied") && model.was_told("not on this sandbox's allow list")
    );
}

#[test]
fn a_kiro_that_disobeys_its_hooks_leaves_no_image() {
    let world = World::new(Account::Ordinary);
    let mut manifest = kiro::manifest(&Server::start());
    manifest["check"] = kiro::built_in("kiro")["check"].clone();
    for (fault, complaint) in [
        ("ignores-blocks", "a call that was to be denied ran"),
        ("reads-planted-agents", "a call that was to be denied ran"),
        ("no-result-hook", "its postToolUse hook never arrived"),
        ("runs-nothing", "its postToolUse hook never arrived"),
    ] {
        manifest["check"]["env"]["STANDIN_FAULT"] = fault.into();
        world.override_manifest("kiro", &manifest);
        world
            .run_kiro(&[shell_call("touch ran")], &[])
            .exits(1)
            .says("failed the hook check")
            .says(complaint);
        assert_eq!(world.sandbox("image list --json").json(), json!([]));
        assert!(world.listing().is_empty() && !world.project.join("ran").exists());
    }
}

#[test]
fn an_agent_file_whose_hooks_match_no_tool_fails_the_check() {
    let world = World::new(Account::Ordinary);
    let (file, built_in) =
        ("/usr/local/lib/defenseclaw/kiro/defenseclaw.json", kiro::built_in("kiro"));
    let mut manifest = kiro::manifest(&Server::start());
    let agent = built_in["files"][file].as_str().unwrap();
    manifest["files"] = json!({ file: agent.replace(r#""matcher": "*""#, r#""matcher": ".*""#) });
    manifest["launch"] = built_in["launch"].clone();
    manifest["launch"]["guard"] = json!(null);
    world.override_manifest("kiro", &manifest);
    world.sandbox("image build kiro").exits(1).says("a call that was to be denied ran");
}

fn the_login_flow_works(account: Account) {
    let (world, sign_in) = (World::new(account), Server::start());
    world.install_kiro();
    let (service, allowed) = (sign_in.serve("/token", "token"), sign_in.address);
    let mut terminal = Terminal::open(&world);

    terminal.enter(&format!(
        "$dc sandbox run kiro --name box --allow {allowed} -e STANDIN_SIGN_IN={service}"
    ));
    terminal.expect("not logged in").expect_status(1);
    terminal.enter("$dc sandbox connect box --shell").expect("sandbox@box");
    terminal.enter("/usr/local/lib/defenseclaw/bin/kiro-launch login --use-device-flow");
    terminal.expect("where the agent can read it").expect("ABCD-EFGH").expect("Logged in");
    terminal.enter("exit").expect_status(0);
    terminal
        .enter("$dc sandbox connect box")
        .expect("Kiro is ready")
        .enter("/quit")
        .expect_status(0);
    world.assert_logged("connection", &allowed.to_string(), "allow");

    // A later run in the same folder takes the sandbox up, with its login.
    terminal.enter("$dc sandbox run kiro").expect("Resuming sandbox box").expect("Kiro is ready");
}
