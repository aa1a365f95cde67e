//! `doctor`, and the first run.

use super::*;

fn codes(world: &World) -> Vec<String> {
    let outcome = world.run(&["doctor", "--json"]);
    let codes = finding_codes(&outcome.json());
    assert_eq!(outcome.code, Some(codes.iter().any(|code| code.ends_with('!')).into()));
    codes
}

fn with_current_kiro() -> World {
    let world = world();
    fake_cli(&world.home, "3.5.0");
    world
}

#[test]
fn it_proves_both_hooks_in_both_modes() {
    let world = with_current_kiro();
    assert_eq!(codes(&world), ["agent_unprotected!"]);
    for mode in ["observe", "action"] {
        world.run(&["setup", "kiro", "--mode", mode]).succeeds();
        let report = world.run(&["doctor", "--json"]).succeeds().json();
        assert_eq!((&report["proven"], &report["mode"]), (&json!(["agent", "file"]), &json!(mode)));
    }
    world.run(&["doctor"]).prints("kiro  action mode  CLI 3.5.0, IDE not found");
    world.run(&["guardrail", "disable", "--yes"]).succeeds();
    world.run(&["doctor"]).exits(1).prints("guardrail enable");
}

#[test]
fn it_notices_a_hook_that_does_not_work() {
    let world = with_current_kiro();
    world.run(&["setup", "kiro", "--mode", "action", "--fail-mode", "open"]).succeeds();
    assert_eq!(codes(&world), ["hook_process_fail_open"]);

    world.run(&["setup", "kiro", "--fail-mode", "closed"]).succeeds();
    // It blocks, but nothing has judged the call.
    world.write(&world.hook_script(), "#!/bin/sh\nexit 2\n");
    assert_eq!(codes(&world), ["file_drift!", "hook_probe_failed!", "hook_probe_failed!"]);

    world.run(&["setup", "kiro"]).succeeds();
    let hooks = fs::read_to_string(world.kiro(HOOKS_FILE)).unwrap();
    world.write(&world.kiro(HOOKS_FILE), hooks.replace("true", "false"));
    assert_eq!(codes(&world), ["file_drift!"]);
    world.write(&world.kiro(HOOKS_FILE), "{");
    assert_eq!(codes(&world), ["config_invalid!"]);
}

#[test]
fn it_reports_a_custom_default_agent() {
    let world = with_current_kiro();
    world.run(&["setup", "kiro"]).succeeds();
    world.write(&world.kiro("agents/mine.json"), r#"{"name": "mine"}"#);
    world.write(&world.kiro(SETTINGS_FILE), r#"{"chat.defaultAgent": "mine"}"#);
    assert_eq!(codes(&world), ["kiro_custom_agent_unhooked!", "file_drift!"]);
    world.run(&["doctor"]).prints("kiro-cli --agent defenseclaw");

    world.run(&["setup", "kiro"]).succeeds();
    assert_eq!(codes(&world), ["kiro_custom_agent_hooked"]);
    world.write(&world.project.join(".kiro/agents/x.json"), r#"{"name": "defenseclaw"}"#);
    assert_eq!(codes(&world), ["kiro_custom_agent_hooked", "agent_unprotected!"]);
}

#[test]
fn it_reports_versions_that_lack_a_surface() {
    let world = guarded("observe");
    fake_cli(&world.home, "2.24.0");
    fake_ide(&world.home, "1.0.181");
    let below = "kiro_ide_below_global_hooks_floor";
    assert_eq!(
        codes(&world),
        ["hook_contract_unverified", below, "kiro_hooks_not_workspace_scoped"]
    );

    fake_cli(&world.home, "2.24.1");
    world.run(&["setup", "kiro", "--workspace", "."]).succeeds();
    assert_eq!(codes(&world), ["surface_unverified", below]);
    fake_cli(&world.home, "2.27.1");
    fake_ide(&world.home, "soon");
    assert_eq!(codes(&world), ["kiro_ide_version_unknown"]);
}

#[test]
fn a_first_run_activates_kiro_for_either_program() {
    for install in [fake_cli, fake_ide] {
        let world = world();
        world.run(&["setup"]).exits(1).says("neither Kiro CLI nor Kiro IDE");
        install(&world.home, "3.5.0");
        world.run(&["setup"]).succeeds().prints("observe mode");
        assert!(codes(&world).is_empty());
    }
}

#[test]
fn it_notices_a_file_that_kiro_would_not_load_or_look_for() {
    let mut world = with_current_kiro();
    for (file, text, cause) in [
        (AGENT_FILE, r#"{"hooks": {"agentStop": []}}"#, "no trigger `agentStop`"),
        (AGENT_FILE, r#"{"resources": "README.md"}"#, "`resources` is not a list"),
        (HOOKS_FILE, r#"{"hooks": [{"name": "mine"}]}"#, "hook number 1"),
        (HOOKS_FILE, "\u{feff}{}", "byte order mark"),
    ] {
        world.write(&world.kiro(file), text);
        world.run(&["setup", "kiro"]).succeeds().says(cause);
        assert_eq!(codes(&world), ["config_invalid!"]);
        fs::remove_file(world.kiro(file)).unwrap();
    }
    world.run(&["setup", "kiro"]).succeeds();
    world.run(&["doctor"]).succeeds();
    for variable in ["KIRO_AGENT_CONFIG_DIR", "KIRO_HOME"] {
        world.set_env(variable, world.project.clone());
        world.run(&["doctor"]).exits(1).prints(variable);
    }
}
