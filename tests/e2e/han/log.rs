//! Han's event log and its coordinator.

use std::fs;

use serde_json::{Value, json};

use super::fixture::{BROKEN, FIXED, Han, Place, SESSION};
use crate::support::{Account, World, eventually, with_input};

in_both_places!(events_are_logged_at_hans_path_with_its_fields);

fn events_are_logged_at_hans_path_with_its_fields(place: Place) {
    let han = Han::with(World::with_names(Account::Ordinary, "home", "my.project"), place);
    han.add_shellcheck();
    for text in [BROKEN, FIXED, FIXED] {
        han.edit("a.sh", text);
    }
    let slug = han.project.to_str().unwrap().replace(['/', '.'], "-");
    let log =
        fs::read_to_string(han.home.join(format!(".han/kiro/projects/{slug}/{SESSION}-han.jsonl")));
    let mut events: Vec<Value> =
        log.unwrap().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["hook_file_change", "hook_run", "hook_result"].repeat(3));
    for event in &events {
        assert_eq!(
            [&event["sessionId"], &event["harness"], &event["cwd"]],
            [SESSION, "kiro", han.project.to_str().unwrap()]
        );
        assert_eq!(event["uuid"].as_str().unwrap().len(), 36);
        event["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    let change = json!({ "session_id": SESSION, "tool_name": "Write", "file_path": han.project.join("a.sh") });
    assert_eq!(events[0]["data"], change);
    let mut run = json!({
        "plugin": "shellcheck", "hook": "lint", "hook_type": "PostToolUse", "directory": han.project, "cached": false,
        "command": "\"${CLAUDE_PLUGIN_ROOT}/scripts/lint.sh\" ${HAN_FILES}\n",
    });
    assert_eq!(events[1]["data"], run);
    assert_eq!(events[2]["hookRunId"], events[1]["uuid"]);
    let result = events[2]["data"].as_object_mut().unwrap();
    assert!(result.remove("duration_ms").unwrap().is_u64());
    assert!(result.remove("output").unwrap().as_str().unwrap().contains("SC2086"));
    (run["exit_code"], run["success"]) = (1.into(), false.into());
    assert_eq!(events[2]["data"], run);
    assert_eq!([&events[8]["data"]["cached"], &events[8]["data"]["success"]], [true, true]);
}

#[test]
fn a_session_id_cannot_steer_the_path_and_v3s_becomes_one_that_the_viewer_reads() {
    let han = Han::new(Place::Host);
    han.add_shellcheck();
    for session in
        ["../../../../escaped", "/etc/x", "sess_0b6f2c1e-5d0a-4c57-9d1b-7a3e8f4c2d10", "sess_short"]
    {
        han.session.set(session);
        han.edit("a.txt", "").succeeds();
    }
    let found = han.outside(
        "cd; find . -name '*escaped*' -o -name '*.jsonl' | sed 's,^./.han/kiro/projects/[^/]*/,,'",
    );
    let is_uuid =
        |id: &str| id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let logs =
        found.stdout.lines().map(|name| name.strip_suffix("-han.jsonl").is_some_and(is_uuid));
    assert_eq!(logs.collect::<Vec<_>>(), [true; 4], "{found:?}");
    found.prints(SESSION);
}

#[test]
fn a_log_that_cannot_be_written_does_not_stop_validation() {
    let han = Han::new(Place::Host);
    han.add_shellcheck();
    han.write(&han.home.join(".han"), "in the way");
    han.edit("a.sh", BROKEN).prints("SC2086").says("events are not logged");
}

#[test]
fn the_coordinator_is_started_if_the_user_has_installed_han() {
    let han = Han::new(Place::Host);
    let (theirs, planted) = (han.home.join("bin"), han.project.join("node_modules/.bin"));
    han.script(
        &theirs.join("han"),
        "#!/bin/sh\necho \"$* $HAN_PROVIDER $HAN_SESSION_ID\" > ~/started\n",
    );
    han.script(&planted.join("han"), "#!/bin/sh\necho planted > ~/started\n");
    let mut spawn = han.command(&["han", "agent-spawn"]);
    spawn
        .env("PATH", std::env::join_paths([planted, theirs]).unwrap())
        .env("HAN_SESSION_ID", SESSION);
    with_input(&mut spawn, "{}").succeeds();
    let started = || fs::read_to_string(han.home.join("started")).unwrap_or_default();
    eventually("the coordinator starts", || !started().is_empty());
    assert_eq!(started(), format!("coordinator ensure --background kiro {SESSION}\n"));
}
