//! What each event answers, and how findings reach the model.

use serde_json::json;

use super::fixture::{BROKEN, FIXED, Han, Place, note};
use crate::support::with_input;

in_both_places!(
    a_broken_script_is_reported_blocks_the_stop_and_passes_once_fixed,
    findings_reach_an_engine_that_hides_output_after_a_tool,
    a_stop_checks_only_what_changed_in_this_conversation,
    a_failing_stop_hook_cannot_loop_for_ever,
    the_first_prompt_brings_the_context_where_no_spawn_event_fires,
    a_gate_reads_the_call_and_blocks_even_in_silence,
);

fn a_broken_script_is_reported_blocks_the_stop_and_passes_once_fixed(place: Place) {
    let han = Han::new(place);
    han.add_shellcheck();
    han.prompt();

    let reported = han.edit("bin/run.sh", BROKEN).exits(1).says("SC2086");
    let start = "<han-post-tool-validation>\n\
        The following validation hooks reported issues after your last edit.\n\
        Please fix these issues before continuing:\n\n\
        <han-validation plugin=\"shellcheck\" hook=\"lint\" status=\"failed\">\nIn bin/run.sh line 2:";
    let end = "Tip: Quote your variables.\n</han-validation>\n</han-post-tool-validation>\n";
    assert!(reported.stdout.starts_with(start) && reported.stdout.ends_with(end), "{reported:#?}");

    let reason = han.stop().unwrap();
    assert!(
        reason.starts_with("<han-validation-summary>") && reason.contains("SC2086"),
        "{reason}"
    );
    assert_eq!(han.edit("bin/run.sh", FIXED).succeeds().stdout, "");
    assert_eq!(han.stop(), None);
}

fn findings_reach_an_engine_that_hides_output_after_a_tool(place: Place) {
    let han = Han::new(place);
    han.add_shellcheck();
    let list = || han.before("shell", json!({ "command": "ls" }));

    han.edit("a.sh", BROKEN).exits(1);
    han.before("write", json!({ "path": "a.sh", "content": "still at work" })).succeeds();
    list().exits(2).says("<han-post-tool-validation>").says("SC2086");
    list().succeeds();
    han.edit("a.sh", BROKEN).exits(1);
    list().succeeds();

    // An engine that ignores a refused stop goes on to the user's next prompt.
    han.stop().unwrap();
    han.prompt().prints("SC2086");
    assert!(!han.prompt().stdout.contains("SC2086"));
    // One that honours it has told the model already.
    han.stop().unwrap();
    list().succeeds();
    assert!(!han.prompt().stdout.contains("SC2086"));
}

fn a_stop_checks_only_what_changed_in_this_conversation(place: Place) {
    let han = Han::new(place);
    han.add_shellcheck();
    han.hook("build", json!({ "command": note("build"), "if_changed": ["**/*.c"] }));
    for file in ["old.sh", "by-command.sh", "doomed.c"] {
        han.put(file, BROKEN);
    }
    han.put(".gitignore", "/out\n");
    han.prompt();
    assert_eq!((han.stop(), han.runs()), (None, vec![]));

    han.outside("echo >> by-command.sh; rm doomed.c; mkdir out; cp old.sh out/").succeeds();
    let reason = han.stop().unwrap();
    assert!(reason.contains("by-command.sh") && !reason.contains("old.sh"), "{reason}");
    assert_eq!(han.sorted_runs(), ["build", "by-command.sh"]);

    han.session.set("another");
    han.prompt();
    assert_eq!((han.stop(), han.runs()), (None, vec![]));
}

fn a_failing_stop_hook_cannot_loop_for_ever(place: Place) {
    let han = Han::new(place);
    han.hook("never", json!({ "command": "echo attempt $RANDOM; exit 1" }));
    let refusals = || {
        let reasons = (0..9).map_while(|_| han.stop());
        // Kiro hands the reason to the model as a prompt.
        reasons.map(|reason| han.event("user-prompt-submit", json!({ "prompt": reason }))).count()
    };
    assert_eq!(refusals(), 5);
    han.event("stop", json!({})).succeeds().says("still fail: never/lint");
    assert_eq!(refusals(), 0);
    han.prompt().prints("attempt");
    assert_eq!(refusals(), 5);
}

fn the_first_prompt_brings_the_context_where_no_spawn_event_fires(place: Place) {
    let han = Han::new(place);
    let root = han.hook("tdd", json!({ "event": "SessionStart", "command": "echo Test first." }));
    han.write(&root.join("skills/red-green/SKILL.md"), "");
    let first = han.prompt().prints("<han-guidelines>").prints("1 skills and 0 disciplines");
    first.prints("Test first.").prints("Current local time: ");
    assert_eq!(han.prompt().stdout.lines().count(), 1);
}

fn a_gate_reads_the_call_and_blocks_even_in_silence(place: Place) {
    let han = Han::new(place);
    let gate = "cat > input.json; ! grep -q forbidden input.json";
    han.hook("gate", json!({ "event": "PreToolUse:Edit", "command": gate }));
    let replace = |new| {
        han.before(
            "write",
            json!({ "command": "strReplace", "path": "a", "oldStr": "x", "newStr": new }),
        )
    };
    replace("fine").succeeds();
    let refused = replace("forbidden").exits(2).says("<han-pre-tool-validation>");
    refused.says(r#"plugin="gate" hook="lint" status="failed""#).says("status 1 and no output");

    let input = han.outside("cat input.json").json();
    assert_eq!(
        (&input["hook_event_name"], &input["tool_name"]),
        (&json!("PreToolUse"), &json!("Edit"))
    );
    assert_eq!(input["tool_input"]["file_path"], json!(han.project.join("a")));
    assert_eq!(input["tool_input"]["new_string"], "forbidden");
    han.before("shell", json!({ "command": "echo forbidden" })).succeeds();
}

#[test]
fn unreadable_input_blocks_a_tool_and_never_restarts_a_turn() {
    let han = Han::new(Place::Host);
    let send = |event, input| with_input(&mut han.command(&["han", event]), input);
    for input in ["", "{", "[]", "null", "{}", r#"{"tool_name": 3}"#] {
        send("pre-tool-use", input).exits(2).says("this call is blocked");
    }
    send("post-tool-use", "{").exits(1).says("malformed");
    // To V3, status 1 at a stop means another turn.
    assert_eq!(send("stop", "{").succeeds().says("malformed").stdout, "");

    let no_path = r#"{"tool_name": "fs_write", "tool_input": {}}"#;
    send("pre-tool-use", no_path).succeeds();
    han.hook("gate", json!({ "event": "PreToolUse:Write", "command": "false" }));
    send("pre-tool-use", no_path).exits(2).says("gate");
}

#[test]
fn a_spawn_needs_neither_han_nor_npx_and_its_context_is_not_repeated() {
    let han = Han::new(Place::Host);
    let root = han.plugin("core", "hooks: {}");
    let hooks =
        json!({ "hooks": { "SessionStart": [{ "hooks": [{ "command": "han hook context" }] }] } });
    han.write(&root.join("hooks/hooks.json"), hooks.to_string());
    han.outside("mkdir ~/bin && ln -s /bin/bash ~/bin/").succeeds();
    let send = |event| {
        let mut command = han.command(&["han", event]);
        with_input(command.env("PATH", han.home.join("bin")).env("TZ", "XYZ-5:30"), "{}").succeeds()
    };
    assert_eq!(send("agent-spawn").prints("<han-guidelines>").prints("0 skills").stderr, "");
    let time = send("user-prompt-submit").prints("XYZ (UTC+05:30)").stdout;
    assert!(time.starts_with("Current local time: ") && time.lines().count() == 1, "{time}");
}

#[test]
fn a_hook_that_runs_only_after_edits_still_holds_the_stop_until_it_passes() {
    let han = Han::new(Place::Host);
    han.hook("only", json!({ "event": "PostToolUse:Write", "command": "shellcheck ${HAN_FILES}" }));
    han.edit("a.sh", BROKEN).exits(1);
    han.edit("b.sh", FIXED).succeeds();
    assert!(han.stop().unwrap().contains("a.sh") && han.stop().is_some());
    han.put("a.sh", FIXED);
    assert_eq!(han.stop(), None);
}

#[test]
fn events_without_a_session_belong_to_the_latest_spawn() {
    let han = Han::new(Place::Host);
    han.add_shellcheck();
    han.session.set("");
    han.event("agent-spawn", json!({})).succeeds();
    han.edit("a.sh", BROKEN).exits(1);
    assert!(han.stop().is_some());
    han.event("agent-spawn", json!({})).succeeds();
    assert_eq!(han.stop(), None);
}

#[test]
fn a_long_reason_is_cut_at_a_character_and_names_every_hook() {
    let han = Han::new(Place::Host);
    let flood = r#"echo first; yes '🦀é</han-validation>]]>&' | head -n 200000; printf '\033[31mlast\0\377'; false"#;
    han.hook("flood", json!({ "command": flood }));
    han.hook("terse", json!({ "command": "echo '<one line>'; false" }));
    let reason = han.stop().unwrap();
    assert!((3900..=4000).contains(&reason.len()), "{}", reason.len());

    let read = "import sys, xml.etree.ElementTree as t\n\
        for it in t.fromstring(sys.stdin.buffer.read()): print(it.get('plugin'), *it.text.split()[:1], 'last' in it.text)";
    let parsed = with_input(han.program("python3").args(["-c", read]), reason).succeeds();
    assert_eq!(parsed.stdout, "flood first True\nterse <one False\n");
}

#[test]
fn a_refusal_in_claude_codes_json_counts() {
    let han = Han::new(Place::Host);
    let reply = json!({ "hookSpecificOutput": { "permissionDecision": "deny", "permissionDecisionReason": "Not on Fridays" } });
    han.hook("gate", json!({ "event": "PreToolUse", "tool_filter": ["Bash"], "command": format!("echo '{reply}'") }));
    han.before("execute_bash", json!({ "command": "ls" })).exits(2).says("Not on Fridays");
    han.before("read_file", json!({ "path": "a" })).succeeds();
}
