//! Agents that get round their hooks.

use serde_json::json;

use crate::support::kiro::shell_call;
use crate::support::{Account, Server, World, eventually, with_input};

fn alerts(world: &World) -> Vec<String> {
    let alerts = world.activity(&[]).into_iter().filter(|entry| entry["kind"] == "alert");
    alerts
        .map(|entry| {
            format!("{} {}", entry["sandbox"].as_str().unwrap(), entry["rule"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn a_tool_that_runs_unjudged_stops_the_sandbox_under_balanced() {
    let world = World::new(Account::Ordinary);
    world.install_kiro();
    world.rules(&[("deny", "shell", "touch forbidden")]);
    let calls = ["touch forbidden", "touch next"].map(shell_call);
    let ignoring = "--env=STANDIN_FAULT=ignores-blocks";

    world
        .run_kiro(&calls, &["--name", "a", ignoring])
        .exits(1)
        .says("without an allowed call")
        .says("stops a");
    assert!(!world.project.join("next").exists());
    assert_eq!(world.listing(), ["a stopped"]);

    world.run_kiro(&calls, &["--name", "b", "--pack", "open", ignoring]).succeeds().says("alert: ");
    assert!(world.project.join("next").exists());
    assert_eq!(alerts(&world), ["a tamper", "b tamper"]);
}

#[test]
fn each_allowed_call_accounts_for_one_result_even_across_gateways() {
    let world = World::new(Account::Ordinary);
    world.start_box(&["--pack", "open"]);
    let result = || {
        with_input(&mut world.hook_command(), world.shell_payload("postToolUse", "ls")).succeeds()
    };
    world.judge("ls").succeeds();
    world.judge("ls").succeeds();
    result();
    world.run(&["gateway", "stop"]).succeeds();
    result();
    assert!(alerts(&world).is_empty());
    result();
    assert_eq!(alerts(&world), ["box tamper"]);
}

#[test]
fn model_traffic_with_no_hooks_raises_an_alert_and_stops_the_sandbox_under_strict() {
    let (world, model) = (World::new(Account::Ordinary), Server::start());
    let hosts = json!([model.address]);
    world.override_manifest(
        "shell",
        &json!({ "service_hosts": hosts, "model": { "hosts": hosts } }),
    );
    world.write(&world.project.join("call"), world.shell_payload("preToolUse", "ls"));
    let request = format!(
        "curl -s --noproxy '' -H \"x: $(seq -s, 1500)\" {}; sleep 1",
        model.serve("/chat", "reply")
    );
    let hook = "defenseclaw-hook --connector kiro <call";
    for (name, pack, step) in
        [("guarded", "strict", hook), ("loose", "balanced", ":"), ("tight", "strict", ":")]
    {
        let script = format!("while :; do {step}; {request}; done");
        world
            .run(&[
                "sandbox", "run", "shell", "-d", "--name", name, "--pack", pack, "--", "sh", "-c",
                &script,
            ])
            .succeeds();
    }

    eventually("both are reported", || alerts(&world).len() >= 2);

    eventually("one is stopped", || {
        world.listing() == ["guarded running", "loose running", "tight stopped"]
    });
    let mut alerts = alerts(&world);
    alerts.sort();
    assert_eq!(alerts, ["loose silence", "tight silence"]);
}
