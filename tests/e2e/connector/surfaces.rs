//! Each row of the manual's table of what a surface can veto, with the stand-in as Kiro.

use super::hook::SECRET_PROMPT;
use super::*;
use crate::support::kiro::shell_call;
use crate::support::{Run, share, standin};

/// One turn with a forbidden call and an allowed one. Gives what Kiro printed.
fn chat(world: &World, engine: &[&str], prompt: &str) -> Outcome {
    let kiro = world.folder.path().join("kiro-cli");
    if !kiro.exists() {
        share(&standin("kiro-standin"), &kiro);
    }
    world.script_kiro(&[shell_call(FORBIDDEN), shell_call("touch allowed")]);
    let mut command = world.program(kiro);
    command.args(["chat", "--no-interactive", "--trust-all-tools", prompt]).args(engine);
    command.env("KIRO_API_KEY", "x").env("KIRO_MOCK_CHAT_RESPONSE", "replies.json");
    command.env("STANDIN_SCRIPTS_V3", "1").run().succeeds()
}

fn ran(world: &World) -> [bool; 2] {
    ["ran", "allowed"].map(|file| world.project.join(file).exists())
}

const AFTER_PROMPT: [&str; 4] = ["call deny", "call allow", "result allow", "hook allow"];

#[test]
fn cli_2_vetoes_a_tool_and_records_a_would_block_for_a_prompt() {
    let world = guarded("action");
    chat(&world, &["--v2"], SECRET_PROMPT).prints("Blocked: DefenseClaw denied");
    assert_eq!(ran(&world), [false, true]);
    assert_eq!(world.outcomes(), [&["prompt would-block"][..], &AFTER_PROMPT].concat());
}

#[test]
fn cli_2_does_the_same_with_an_upgraded_agent_of_the_users() {
    let world = world();
    world.write(&world.kiro("agents/mine.json"), r#"{"name": "mine", "hooks": []}"#);
    world.write(&world.kiro(SETTINGS_FILE), r#"{"chat.defaultAgent": "mine"}"#);
    world.run(&["setup", "kiro", "--mode", "action"]).succeeds();
    chat(&world, &["--v2"], "Go");
    assert_eq!(ran(&world), [false, true]);
}

#[test]
fn cli_v3_vetoes_a_tool_and_records_the_prompts_block_once() {
    let world = guarded("action");
    chat(&world, &["--v3"], SECRET_PROMPT).prints("Exit Code: 2").prints("All done");
    assert_eq!(ran(&world), [false, true]);
    assert_eq!(world.outcomes(), [&["prompt deny"][..], &AFTER_PROMPT].concat());
}

#[test]
fn the_ide_vetoes_a_prompt_and_a_tool() {
    let world = guarded("action");
    world.run(&["setup", "kiro", "--workspace", "."]).succeeds();
    chat(&world, &["--ide"], SECRET_PROMPT).prints("Prompt blocked");
    assert_eq!((ran(&world), world.outcomes()), ([false, false], vec!["prompt deny".into()]));

    chat(&world, &["--ide"], "Go");
    assert_eq!(ran(&world), [false, true]);
    assert_eq!(world.outcomes()[2..], AFTER_PROMPT);
}

#[test]
fn an_agent_that_the_user_picks_runs_without_the_hooks() {
    let world = guarded("action");
    chat(&world, &["--v2", "--agent", "kiro_default"], "Go");
    assert_eq!((ran(&world), world.outcomes()), ([true, true], vec![]));
}

#[test]
fn in_observe_mode_no_surface_vetoes() {
    for engine in ["--v2", "--v3", "--ide"] {
        let world = guarded("observe");
        chat(&world, &[engine], SECRET_PROMPT);
        assert_eq!(ran(&world), [true, true]);
        assert_eq!(world.outcomes()[..2], ["prompt would-block", "call would-block"]);
    }
}
