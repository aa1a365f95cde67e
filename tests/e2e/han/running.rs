//! Which hooks run, where, on what, and in which order.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::fixture::{Han, Place, await_file, note};
use crate::support::eventually;

in_both_places!(
    a_file_name_is_one_argument_and_never_code,
    hooks_run_in_the_folders_that_have_their_markers,
    phases_and_dependencies_order_hooks_that_otherwise_run_together,
    a_timeout_ends_the_whole_process_group,
    validators_end_when_the_agent_stops_waiting,
);

/// Holds a lock for as long as any of its processes lives.
const LINGERER: &str =
    "exec 9> lock; flock 9; (trap '' TERM HUP; sleep 600) & echo waiting; touch started; wait";

fn await_end_of_lingerer(han: &Han) {
    eventually("the hook's processes end", || han.outside("flock -n lock true").code == Some(0));
}

fn a_file_name_is_one_argument_and_never_code(place: Place) {
    let han = Han::new(place);
    let commands = [
        ("bare", "printf '[%s]' ${HAN_FILES}; false"),
        ("nested", r#"bash -c "printf '[%s]' ${HAN_FILES}"; false"#),
        ("quoted", r#"printf '[%s]' "${HAN_FILES}"; false"#),
        ("single", "printf '[%s]' $HAN_FILE; false"),
    ];
    for (plugin, command) in commands {
        han.hook(plugin, json!({ "event": "PostToolUse", "command": command }));
    }
    for (name, argument) in [
        ("two words.sh", "two words.sh"),
        ("a$(touch ran)`touch ran`;touch ran", "a$(touch ran)`touch ran`;touch ran"),
        ("it's \"*\" é", "it's \"*\" é"),
        ("--fix", "./--fix"),
    ] {
        let printed = han.edit(name, "").exits(1).stdout;
        assert_eq!(printed.matches(&format!("\n[{argument}]\n")).count(), 4, "{printed}");
    }
    han.edit("a\ntouch ran", "").exits(1).prints("[a\ntouch ran]");
    assert!(!han.project.join("ran").exists());
}

#[test]
fn a_refusal_with_a_very_long_reason_still_refuses() {
    let han = Han::new(Place::Host);
    han.hook("gate", json!({ "event": "PreToolUse", "command": "cat reply.json" }));
    let reason = "no ".repeat(100_000);
    for (decision, status) in [("deny", 2), ("allow", 0)] {
        let reply = json!({ "permissionDecision": decision, "permissionDecisionReason": reason });
        han.put("reply.json", json!({ "hookSpecificOutput": reply }));
        han.before("shell", json!({ "command": "ls" })).exits(status);
    }
}

#[test]
fn a_stop_checks_every_failed_file_again_however_many_there_are() {
    let han = Han::new(Place::Host);
    let command = "! grep -l broken ${HAN_FILES}";
    han.hook("check", json!({ "event": "PostToolUse", "command": command }));
    for index in 0..70 {
        let file = format!("{index}.txt");
        han.put(&file, "broken");
        han.after("write", json!({ "command": "create", "path": file, "content": "" })).exits(1);
    }
    (1..70).for_each(|index| han.put(&format!("{index}.txt"), "mended"));
    assert!(han.stop().unwrap().contains("\n0.txt\n"));
}

#[test]
fn every_engines_tools_match_claude_codes_names() {
    let han = Han::new(Place::Host);
    for tool in [
        "Bash",
        "Read",
        "Write",
        "Edit",
        "Glob",
        "Grep",
        "NotebookEdit",
        "WebFetch",
        "mcp__git_hub__.*",
    ] {
        let hook =
            json!({ "event": format!("PreToolUse:{tool}"), "command": note(&format!("'{tool}'")) });
        han.hook(&tool.to_lowercase(), hook);
    }
    let input = json!({ "path": "a", "command": "create", "url": "https://example.com" });
    for (tools, expected) in [
        (&["shell", "execute_bash", "run_command", "Bash"][..], &["Bash"][..]),
        (&["read", "fs_read", "read_file"], &["Read"]),
        (&["write", "fs_write", "fs_append", "str_replace"], &["Edit", "Write"]),
        (&["glob", "file_search"], &["Glob"]),
        (&["grep", "grep_search"], &["Grep"]),
        (&["notebook_edit"], &["NotebookEdit"]),
        (&["web_fetch"], &["WebFetch"]),
        (&["@git_hub/issues", "mcp_git_hub_issues"], &["mcp__git_hub__.*"]),
        (&["thinking", "@other/issues"], &[]),
    ] {
        for tool in tools {
            han.before(tool, input.clone()).succeeds();
            assert_eq!(han.sorted_runs(), expected, "{tool}");
        }
    }
}

#[test]
fn the_captured_payloads_of_q_are_validated() {
    let han = Han::new(Place::Host);
    han.hook(
        "any",
        json!({ "event": "PostToolUse:Edit|Write", "command": "echo saw ${HAN_FILES}; false" }),
    );
    han.put("a.txt", "");
    for name in ["write-create", "write-str_replace"] {
        let file = format!(
            "{}/tests/fixtures/hooks/q-cli/postToolUse-{name}.json",
            env!("CARGO_MANIFEST_DIR")
        );
        let mut payload: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        payload["cwd"] = json!(han.project);
        payload["tool_input"]["path"] = json!(han.project.join("a.txt"));
        han.event("post-tool-use", payload).exits(1).prints("saw a.txt");
    }
}

fn hooks_run_in_the_folders_that_have_their_markers(place: Place) {
    let han = Han::new(place);
    let hook = |command: String| {
        json!({
            "event": ["PostToolUse", "Stop"],
            "dirs_with": ["*.proj", ".ci/jobs"],
            "dir_test": "! grep -qs off *.proj",
            "if_changed": ["src/**/*.{c,h}", "**/*.x", "!**/generated.c"],
            "command": command,
        })
    };
    han.hook("files", hook(note("files ${PWD##*/} ${HAN_FILES}")));
    han.hook("whole", hook(note("whole ${PWD##*/}")));
    for (file, text) in
        [("top.proj", ""), ("app/a.proj", ""), ("off/a.proj", "off"), ("ci/.ci/jobs/a", "")]
    {
        han.put(file, text);
    }
    han.put("han.yml", "hooks: {cache: false}");
    for (file, expected) in [
        ("app/src/deep/a.c", &["files app src/deep/a.c", "whole app"][..]),
        ("ci/src/a.h", &["files ci src/a.h", "whole ci"]),
        ("app/a.x", &["files app a.x", "whole app"]),
        ("app/src/generated.c", &[]),
        ("app/docs/a.c", &[]),
        ("off/src/a.c", &[]),
    ] {
        han.edit(file, "").succeeds();
        assert_eq!(han.sorted_runs(), expected, "{file}");
    }
    assert_eq!(han.stop(), None);
    let at_stop = [
        "files app a.x src/deep/a.c",
        "files ci src/a.h",
        "whole app",
        "whole ci",
        "whole project",
    ];
    assert_eq!(han.sorted_runs(), at_stop);
}

#[test]
fn only_files_within_the_project_are_validated() {
    let han = Han::new(Place::Host);
    han.hook("any", json!({ "event": "PostToolUse", "command": note("${HAN_FILES}") }));
    han.outside("mkdir ../projectx sub; touch ../projectx/a sub/b; ln -s ../projectx out; ln -s project ../alias").succeeds();
    let beside = han.home.join("projectx/a");
    for path in
        [beside.to_str().unwrap(), "../projectx/a", "sub/../../projectx/a", "out/a", "missing"]
    {
        han.after("write", json!({ "path": path })).succeeds();
        assert_eq!(han.runs(), [""; 0], "{path}");
    }
    han.after("write", json!({ "path": "~/alias/sub/../sub/b" })).succeeds();
    assert_eq!(han.runs(), ["sub/b"]);
}

fn phases_and_dependencies_order_hooks_that_otherwise_run_together(place: Place) {
    let han = Han::new(place);
    let slowly = |name| format!("sleep 0.1; {}", note(name));
    // Neither linter can end unless the other runs at the same time.
    let meet = |own, other| json!({ "command": format!("{}; touch {own}; {}", note("lint"), await_file(other)) });
    let needs = |hook| json!([{ "plugin": "b", "hook": hook }, { "plugin": "absent", "hook": "x", "optional": true }]);
    han.plugin(
        "a",
        json!({ "hooks": {
        "advisory": { "command": note("advisory") },
        "lint": meet("a", "b"),
        "check": { "command": note("after-test"), "depends_on": needs("test-all") },
        "advisory_more": { "command": note("never"), "depends_on": needs("typecheck") },
    } }),
    );
    han.plugin("b", json!({ "hooks": {
        "lint": meet("b", "a"),
        "test-all": { "command": slowly("test") },
        "typecheck": { "command": format!("{}; echo out; echo err >&2; false", slowly("typecheck")) },
    } }));
    han.plugin("c", json!({ "hooks": { "format_code": { "command": slowly("format") } } }));

    assert!(han.stop().unwrap().contains("\nout\nerr\n"));
    assert_eq!(
        han.runs(),
        ["format", "lint", "lint", "typecheck", "test", "after-test", "advisory"]
    );
}

fn a_timeout_ends_the_whole_process_group(place: Place) {
    let han = Han::new(place);
    han.hook("slow", json!({ "command": LINGERER, "timeout": 2000 }));
    han.hook("quiet", json!({ "command": "sleep 600", "idle_timeout": 0.2 }));
    han.hook("daemon", json!({ "command": "sleep 20 & echo left one behind; false" }));
    let reason = han.stop().unwrap();
    for part in
        [r#"plugin="slow" hook="lint" status="timeout""#, "0.2 s of silence", "left one behind"]
    {
        assert!(reason.contains(part), "{reason}");
    }
    await_end_of_lingerer(&han);
}

fn validators_end_when_the_agent_stops_waiting(place: Place) {
    let han = Han::new(place);
    han.hook("slow", json!({ "command": LINGERER }));
    let (mut command, payload) = han.call("stop", json!({}));
    let mut hook = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(payload.as_bytes()).unwrap();
    eventually("the hook starts", || han.project.join("started").exists());
    han.outside("flock -n lock true").exits(1);

    kill_process(Pid::from_child(&hook), Signal::TERM).unwrap();
    hook.wait().unwrap();
    await_end_of_lingerer(&han);
}

#[test]
fn a_hook_is_ended_before_the_agent_would_give_up() {
    let han = Han::new(Place::Host);
    han.hook(
        "slow",
        json!({ "event": "UserPromptSubmit", "command": "sleep 600", "timeout": 600_000 }),
    );
    let said = han.prompt().prints("Current local time").says("slow/lint failed").stderr;
    // The agent waits five seconds. On a machine that is busy enough, the hook never starts.
    let limit = said.split_once("ended after ").map_or(0.0, |(_, rest)| rest[..3].parse().unwrap());
    assert!(limit <= 4.0, "{said}");
}

#[test]
fn thousands_of_changed_files_are_all_checked() {
    let han = Han::new(Place::Host);
    han.hook(
        "count",
        json!({ "command": r#"printf '%s\n' ${HAN_FILES} >> runs.log"#, "if_changed": "*.txt" }),
    );
    han.prompt();
    han.outside("seq -f '%0100g.txt' 2000 | xargs touch").succeeds();
    assert_eq!((han.stop(), han.runs().len()), (None, 2000));
}
