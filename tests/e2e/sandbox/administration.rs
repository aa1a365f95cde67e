//! The administrator's file, at its real path in a private mount namespace.

use std::process::Command;

use serde_json::json;

use crate::support::claude::Model;
use crate::support::kiro::shell_call;
use crate::support::{Account, Outcome, Run, World, is_root_or_skip};

/// Runs `command`, and any gateway that it starts, with `policy` as the administrator's file.
fn managed(world: &World, policy: &str, command: &Command) -> Outcome {
    let layer = world.folder.path().join("etc");
    world.write(&layer.join("kiro/managed-settings.json"), policy);
    world.run(&["gateway", "stop"]).succeeds();
    let mut private = world.program("unshare");
    private.args([
        "--mount",
        "sh",
        "-c",
        r#"mount -t overlay -o "lowerdir=$0:/etc" etc /etc && exec "$@""#,
    ]);
    private.arg(layer).arg(command.get_program()).args(command.get_args());
    private.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).run()
}

fn kiro(world: &World, command: &str) -> Command {
    let script = world.script_kiro(&[shell_call(command)]);
    world.command(&[
        "sandbox",
        "run",
        "kiro",
        "--name",
        "kiro",
        "-p",
        "Go",
        "-e",
        "KIRO_API_KEY=x",
        &script,
    ])
}

#[test]
fn an_administrators_rule_binds_claude_code_and_kiro_alike() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    world.install_kiro();
    world.rules(&[("allow", "shell", "*")]);
    world.write(&world.project.join("precious"), "");
    let policy = r#"{"rules": [{"capability": "shell", "match": ["rm *"], "effect": "deny"}]}"#;
    let command = "cd . && /bin/rm precious";

    managed(&world, policy, &kiro(&world, command))
        .succeeds()
        .prints("administration")
        .prints("cannot be overridden");
    let model = Model::start(vec![("Bash", json!({ "command": command }))]);
    let mut claude = world.online(&["sandbox", "run", "claudecode", "-p", "Go"]);
    managed(&world, policy, claude.args(model.flags())).succeeds().says("1 blocked");

    assert!(model.was_told("cannot be overridden") && world.project.join("precious").exists());
    managed(&world, r#"{"rules": []}"#, &kiro(&world, command)).succeeds();
    assert!(!world.project.join("precious").exists());
}

#[test]
fn an_administrators_ask_holds_and_an_invalid_file_denies_everything() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    world.install_kiro();
    let ask = r#"{"rules": [{"capability": "shell", "effect": "ask"}]}"#;
    managed(&world, ask, &kiro(&world, "touch ran")).succeeds().prints("approve kiro 1");
    world.sandbox("approve kiro 1 --always").exits(1).says("not always");

    managed(&world, "{\n\"rules\": [}", &kiro(&world, "touch ran"))
        .says("managed-settings.json")
        .says("line 2")
        .prints("Blocked");
    assert!(!world.project.join("ran").exists());
}
