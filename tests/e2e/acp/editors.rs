//! `acp setup`, `status` and `remove`.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::connector::round_trip::{enclosed, foreign, members, one_of, runner, saved, spaces};
use crate::connector::{read_json, tree, world, write_program};
use crate::support::{Outcome, Run, Terminal, World, with_input};

const ENTRY: &str = "DefenseClaw · Kiro";
/// An agent that sends each frame back.
const ECHO: &str = "#!/bin/sh\n[ \"$1\" = acp ] && exec cat\n";

fn with_kiro() -> (World, PathBuf) {
    let world = world();
    let agent = world.home.join(".local/bin/kiro-cli");
    write_program(&agent, ECHO);
    (world, agent)
}

fn setup(world: &World, client: &str, flags: &[&str]) -> Outcome {
    world.run(&[&["acp", "setup", "--client", client, "--agent", "kiro"], flags].concat())
}

/// Starts the entry as an editor would, and has the agent ask for a credential.
fn launch(world: &World, entry: &Value) -> Outcome {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = world.program(text(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(text)).env("PATH", "/usr/bin:/bin");
    command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    let params = json!({ "path": world.home.join(".netrc") });
    let read =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "fs/read_text_file", "params": params });
    with_input(&mut command, format!("{read}\n"))
}

#[test]
fn the_entry_observes_until_it_is_activated() {
    let (world, agent) = with_kiro();
    let file = world.home.join(".jetbrains/acp.json");
    world.write(&file, r#"{"agent_servers": {"Other": {"command": "other"}}}"#);
    let entry = || read_json(&file)["agent_servers"][ENTRY].clone();

    setup(&world, "jetbrains", &[]).succeeds().prints("observe mode");
    assert_eq!((entry()["command"].as_str(), entry().get("type")), (world.binary.to_str(), None));
    assert!(entry()["args"].as_array().unwrap().ends_with(&[
        json!("--"),
        json!(agent),
        json!("acp")
    ]));
    launch(&world, &entry()).succeeds();
    setup(&world, "jetbrains", &["--activate"]).succeeds();
    launch(&world, &entry()).succeeds();
    assert_eq!(world.outcomes(), ["call would-block", "call deny"]);
    world.run(&["enterprise", "acp", "status"]).succeeds().prints("jetbrains  kiro  action mode");

    world.run(&["acp", "remove"]).succeeds();
    assert_eq!(read_json(&file), json!({ "agent_servers": { "Other": { "command": "other" } } }));
    assert_eq!(world.run(&["acp", "status", "--json"]).succeeds().json(), json!([]));
}

#[test]
fn a_changed_program_or_entry_breaks_the_pin() {
    let (world, agent) = with_kiro();
    let file = world.home.join(".config/zed/settings.json");
    setup(&world, "zed", &["--activate"]).succeeds();
    let entry = read_json(&file)["agent_servers"][ENTRY].clone();
    assert_eq!(entry["type"], "custom");

    let weakened = fs::read_to_string(&file).unwrap().replace("\"action\"", "\"observe\"");
    world.write(&file, weakened);
    launch(&world, &read_json(&file)["agent_servers"][ENTRY]).exits(1).says("action mode");
    world.run(&["acp", "status"]).exits(1).prints("the entry in");

    write_program(&agent, &format!("{ECHO}# 2.25\n"));
    launch(&world, &entry).exits(1).says("kiro-cli has changed").says("acp setup --client zed");
    world.run(&["acp", "status"]).exits(1).prints("kiro-cli has changed");
    assert!(world.outcomes().is_empty());

    setup(&world, "zed", &[]).succeeds().prints("action mode");
    launch(&world, &entry).succeeds();
    world.run(&["acp", "status"]).succeeds();
}

#[test]
fn an_editor_can_run_the_entry_in_a_terminal_to_log_in() {
    let (world, agent) = with_kiro();
    write_program(&agent, "#!/bin/sh\n[ -t 0 ] && [ -t 1 ] && echo \"Open the browser for $2\"\n");
    setup(&world, "zed", &["--activate"]).succeeds();
    let settings = read_json(&world.home.join(".config/zed/settings.json"));
    let mut entry = settings["agent_servers"][ENTRY].clone();
    entry["args"].as_array_mut().unwrap().push("--login".into());

    let words = entry["args"].as_array().unwrap().iter().map(Value::to_string);
    let line = format!("$dc {}", words.collect::<Vec<_>>().join(" "));
    Terminal::open(&world).enter(&line).expect("Open the browser for --login").expect_status(0);
    launch(&world, &entry).exits(1).says("not the one that was set up");
}

#[test]
fn setup_changes_nothing_without_an_agent_or_with_broken_settings() {
    let world = world();
    setup(&world, "zed", &[]).exits(1).says("kiro-cli was not found");
    let (world, _) = with_kiro();
    let file = world.home.join("moved/zed/settings.json");
    world.write(&file, "{\n  \"a\": 1\n  \"b\": 2 }");
    let mut command = world.command(&["acp", "setup", "--client", "zed"]);
    command
        .env("XDG_CONFIG_HOME", world.home.join("moved"))
        .run()
        .exits(1)
        .says("settings.json")
        .says("line 2");
    world.run(&["acp", "status"]).prints("No editor");
}

#[test]
fn zeds_comments_stay_and_removal_returns_any_settings_unchanged() {
    let (world, _) = with_kiro();
    let file = world.home.join(".config/zed/settings.json");
    let comments = one_of(&[" // a, } \n", "/* \"b\": ] */", "\r\n  //\r\n  ", "\n  // c\n"]);
    let gap = prop_oneof![2 => spaces(), 1 => comments].boxed();
    let object = |fields| enclosed(['{', '}'], members(fields), &gap, &["", ","]);
    let servers = object(vec![("Other", foreign()), ("Kiro", foreign())]);
    let settings = object(vec![("theme", foreign()), ("agent_servers", servers)]);

    let outcome = runner(32).run(&saved(settings, &gap), |text| {
        let _ = fs::remove_dir_all(world.home.join(".config"));
        text.iter().for_each(|text| world.write(&file, text));
        let before = tree(&world.home.join(".config"));
        setup(&world, "zed", &[]).succeeds();
        let (text, edited) = (text.unwrap_or_default(), fs::read_to_string(&file).unwrap());
        for comment in ["// a, } ", "/* \"b\": ] */", "// c"] {
            prop_assert_eq!(edited.matches(comment).count(), text.matches(comment).count());
        }
        prop_assert!(edited.contains(ENTRY));
        world.run(&["acp", "remove", "--client", "zed"]).succeeds();
        prop_assert_eq!(tree(&world.home.join(".config")), before);
        Ok(())
    });
    outcome.unwrap();
}
