//! What setup and removal do to Kiro's files.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use super::*;
use crate::support::{Run, eventually};

const TRIGGERS: [&str; 4] = ["userPromptSubmit", "preToolUse", "postToolUse", "stop"];

fn command(world: &World) -> String {
    world.hook_script().display().to_string()
}

#[test]
fn both_surfaces_get_their_own_matcher_and_timeout() {
    let world = world();
    world.run(&["setup", "kiro"]).succeeds().prints("observe mode").prints("/agent swap");

    let entry = |name: &str, description: &str, trigger: &str, matcher: Option<&str>| {
        let mut entry = json!({
            "name": format!("defenseclaw-{name}"),
            "description": format!("DefenseClaw {description}"),
            "trigger": trigger,
            "action": { "type": "command", "command": command(&world) + " --hook-surface v3" },
            "timeout": 30,
            "enabled": true,
        });
        matcher.inspect(|matcher| entry["matcher"] = json!(matcher));
        entry
    };
    let hooks = [
        entry("user-prompt", "prompt inspection", "UserPromptSubmit", None),
        entry("pre-tool", "tool-use inspection", "PreToolUse", Some(".*")),
        entry("post-tool", "tool-use audit", "PostToolUse", Some(".*")),
        entry("stop", "session stop", "Stop", None),
    ];
    assert_eq!(read_json(&world.kiro(HOOKS_FILE)), json!({ "version": "v1", "hooks": hooks }));

    let agent = read_json(&world.kiro(AGENT_FILE));
    assert_eq!((&agent["name"], &agent["tools"]), (&json!("defenseclaw"), &json!(["*"])));
    for trigger in TRIGGERS {
        let [entry] = &agent["hooks"][trigger].as_array().unwrap()[..] else { panic!("{agent}") };
        assert_eq!(entry["command"], command(&world));
        assert_eq!((&entry["matcher"], &entry["timeout_ms"]), (&json!("*"), &json!(30_000)));
    }
    assert_eq!(read_json(&world.kiro(SETTINGS_FILE))["chat.defaultAgent"], "defenseclaw");
}

#[test]
fn a_second_setup_changes_nothing_and_keeps_the_mode() {
    let world = guarded("action");
    let again = world.run(&["setup", "kiro"]).succeeds().prints("action mode");
    assert!(!again.stdout.contains("wrote"), "{again:?}");
}

#[test]
fn removal_needs_consent_and_leaves_only_the_stub() {
    let world = guarded("action");
    world
        .run(&["setup", "remove", "kiro", "--yes"])
        .exits(1)
        .says("last connector")
        .says("--force");
    world.run(&["setup", "remove", "kiro", "--force"]).exits(1).says("--yes");
    world.host_judge(FORBIDDEN).exits(2);

    world.remove_kiro().succeeds();
    assert!(!world.kiro("").exists());
    assert_eq!(Vec::from_iter(tree(&world.state.join("hooks")).into_keys()), [world.hook_script()]);
    assert_eq!(world.host_judge(FORBIDDEN).succeeds().stderr, "");
    world.remove_kiro().succeeds();
    world.run(&["guardrail", "enable"]).exits(1).says("setup kiro");
}

#[test]
fn disabling_keeps_the_settings_for_enabling() {
    let world = guarded("action");
    for only in [&[][..], &["--connector", "kiro"]] {
        world.run(&[&["guardrail", "disable"], only].concat()).exits(1).says("--yes");
        world.run(&[&["guardrail", "disable", "--yes"], only].concat()).succeeds();
        assert!(!world.kiro("").exists());
        world.host_judge(FORBIDDEN).succeeds();

        world.run(&[&["guardrail", "enable"], only].concat()).succeeds().prints("action mode");
        assert!(world.kiro(HOOKS_FILE).exists());
        world.host_judge(FORBIDDEN).exits(2);
    }
}

#[test]
fn the_users_default_agent_gets_the_hooks_in_its_own_style() {
    let world = world();
    let agent = "{\r\n\t\"name\": \"mine\",\r\n\t\"hooks\": {\r\n\t\t\"stop\": [{\"command\": \"say\"}]\r\n\t},\r\n\t\"a\": 1.50\r\n}";
    world.write(&world.kiro("agents/other-name.json"), agent);
    world.write(&world.kiro("agents/unused.json"), "{\"name\": \"unused\"}");
    world.write(&world.kiro(SETTINGS_FILE), "{\"chat.defaultAgent\": \"mine\"}");
    let before = tree(&world.kiro(""));

    world.run(&["setup", "kiro"]).succeeds();
    let after = tree(&world.kiro(""));
    let edited = &after[&world.kiro("agents/other-name.json")];
    assert!(edited.contains("\"stop\": [{\"command\": \"say\"},{\"command\":"), "{edited}");
    assert!(
        edited.contains(",\r\n\t\t\"preToolUse\": [\r\n\t\t\t{\r\n\t\t\t\t\"command\""),
        "{edited}"
    );
    assert!(edited.ends_with("\r\n\t},\r\n\t\"a\": 1.50\r\n}"), "{edited}");
    for untouched in ["agents/unused.json", SETTINGS_FILE].map(|file| world.kiro(file)) {
        assert_eq!(after[&untouched], before[&untouched]);
    }

    world.remove_kiro().succeeds();
    assert_eq!(tree(&world.kiro("")), before);
}

#[test]
fn what_the_user_adds_after_setup_outlasts_removal() {
    let world = guarded("observe");
    let mut agent = read_json(&world.kiro(AGENT_FILE));
    agent["hooks"]["stop"].as_array_mut().unwrap().push(json!({ "command": "say done" }));
    world.write(&world.kiro(AGENT_FILE), agent.to_string());
    world.write(&world.kiro(SETTINGS_FILE), r#"{"chat.defaultAgent": "defenseclaw", "z": 1}"#);

    world.remove_kiro().succeeds();
    assert_eq!(
        read_json(&world.kiro(AGENT_FILE))["hooks"],
        json!({ "stop": [{ "command": "say done" }] })
    );
    assert_eq!(read_json(&world.kiro(SETTINGS_FILE)), json!({ "z": 1 }));
}

#[test]
fn an_upgraded_agent_stays_upgraded_and_keeps_the_users_entries() {
    let world = guarded("observe");
    let listed = |name: &str, trigger: &str, command: &str, timeout: u32| {
        let action = json!({ "type": "command", "command": command });
        json!({ "name": name, "trigger": trigger, "matcher": "*", "action": action, "timeout": timeout })
    };
    let theirs = listed("mine", "preToolUse", "audit.sh", 10);
    let mut hooks = TRIGGERS.map(|trigger| listed(trigger, trigger, &command(&world), 10)).to_vec();
    hooks.insert(1, theirs.clone());
    world.write(
        &world.kiro(AGENT_FILE),
        json!({ "name": "defenseclaw", "hooks": hooks }).to_string(),
    );

    world.run(&["setup", "kiro"]).succeeds();
    let ours = |trigger| listed(&format!("defenseclaw-{trigger}"), trigger, &command(&world), 30);
    let mut expected = TRIGGERS.map(ours).to_vec();
    expected.insert(1, theirs.clone());
    assert_eq!(read_json(&world.kiro(AGENT_FILE))["hooks"], json!(expected));

    world.remove_kiro().succeeds();
    assert_eq!(read_json(&world.kiro(AGENT_FILE))["hooks"], json!([theirs]));
}

/// As an earlier release left it: a matcher that matches nothing, and no timeout.
fn plant_old_agent(world: &World) -> Value {
    let theirs = json!({ "command": format!("logger {}", command(world)), "matcher": ".*" });
    let hooks = json!({ "preToolUse": [{ "command": command(world), "matcher": ".*" }, theirs] });
    world.write(
        &world.kiro(AGENT_FILE),
        json!({ "name": "defenseclaw", "hooks": hooks }).to_string(),
    );
    world.write(&world.hook_script(), "#!/bin/bash\n# An earlier release's\n");
    theirs
}

fn is_mended(world: &World, theirs: &Value) -> bool {
    let entries = &read_json(&world.kiro(AGENT_FILE))["hooks"]["preToolUse"];
    assert_eq!((&entries[1], &entries[2]), (theirs, &Value::Null));
    entries[0]["matcher"] == "*" && entries[0]["timeout_ms"] == 30_000
}

#[test]
fn setup_repairs_old_entries_and_keeps_the_old_script() {
    let world = world();
    let theirs = plant_old_agent(&world);
    world.run(&["setup", "kiro"]).succeeds();
    assert!(is_mended(&world, &theirs));
    let kept = fs::read_to_string(world.hook_script().with_extension("sh.previous")).unwrap();
    assert!(kept.contains("earlier release"));
}

#[test]
fn the_gateway_repairs_old_entries_when_it_starts() {
    let world = world();
    let theirs = plant_old_agent(&world);
    let mut hook = world.command(&["hook", "--connector", "kiro"]);
    with_input(&mut hook, world.shell_payload("preToolUse", "ls")).succeeds();
    eventually("the entry was repaired", || is_mended(&world, &theirs));
}

#[test]
fn links_and_permissions_are_kept() {
    let world = world();
    let (real, twin) = (world.home.join("dotfiles/cli.json"), world.home.join("dotfiles/agent"));
    world.write(&real, "{ \"a\": 1 }\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    world.write(&twin, "{\"name\": \"defenseclaw\"}");
    ["settings", "agents"].iter().for_each(|folder| world.create_dir(&world.kiro(folder)));
    symlink("../../dotfiles/cli.json", world.kiro(SETTINGS_FILE)).unwrap();
    fs::hard_link(&twin, world.kiro(AGENT_FILE)).unwrap();
    let before = (tree(&world.kiro("")), tree(&world.home.join("dotfiles")));

    world.run(&["setup", "kiro"]).succeeds();
    assert!(world.kiro(SETTINGS_FILE).is_symlink());
    assert_eq!(read_json(&real)["chat.defaultAgent"], "defenseclaw");
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
    assert!(read_json(&twin)["hooks"].is_object());

    world.remove_kiro().succeeds();
    assert_eq!((tree(&world.kiro("")), tree(&world.home.join("dotfiles"))), before);
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_alone_and_named() {
    for (file, text, cause) in [
        (AGENT_FILE, &b"{\n\"name\": oops}"[..], "line 2"),
        (AGENT_FILE, b"{\"hooks\": \"none\"}", "`hooks` is not an object"),
        (HOOKS_FILE, b"{\"hooks\": [], \"hooks\": []}", "twice"),
        (SETTINGS_FILE, b"[]", "not a JSON object"),
        (SETTINGS_FILE, b"\xff\xfe{\0}\0", "not UTF-8"),
    ] {
        let world = world();
        world.write(&world.kiro(file), text);
        world.run(&["setup", "kiro"]).exits(1).says(file).says(cause);
        assert_eq!(fs::read(world.kiro(file)).unwrap(), text);
        world.remove_kiro();
        assert_eq!(fs::read(world.kiro(file)).unwrap(), text);
        assert_eq!(tree(&world.kiro("")).len(), 2, "{:#?}", tree(&world.kiro("")));
    }
}

#[test]
fn a_write_that_fails_changes_nothing() {
    let world = world();
    world.write(&world.kiro(SETTINGS_FILE), "{}");
    fs::set_permissions(world.kiro("settings"), fs::Permissions::from_mode(0o555)).unwrap();
    let before = tree(&world.kiro(""));
    world.run(&["setup", "kiro"]).exits(1).says("cli.json").says("nothing was changed");
    assert_eq!(tree(&world.kiro("")), before);
    assert!(!world.hook_script().exists());
    fs::set_permissions(world.kiro("settings"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn kiro_home_and_a_workspace_copy_are_followed_and_remembered() {
    let world = world();
    let moved = world.home.join("moved");
    world.write(&world.state.join("config.yaml"), "claw:\n  workspace_dir: ~/project\n");
    world.command(&["setup", "kiro"]).env("KIRO_HOME", &moved).run().succeeds();
    assert!(moved.join(AGENT_FILE).exists() && !world.kiro("").exists());
    let copy = read_json(&world.project.join(".kiro").join(HOOKS_FILE));
    assert_eq!(copy["hooks"].as_array().unwrap().len(), 4);

    world.remove_kiro().succeeds();
    assert!(!moved.exists() && !world.project.join(".kiro").exists());
}
