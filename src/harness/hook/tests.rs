use std::path::Path;

use serde_json::json;

use super::*;
use crate::home::Home;
use crate::policy::{Capability, Engine, Selection};

fn captured(connector: &str, name: &str) -> HookEvent {
    let agent = match connector {
        "kiro" => "q-cli",
        "claudecode" => "claude-code",
        other => other,
    };
    let path = format!("{}/tests/fixtures/hooks/{agent}/{name}.json", env!("CARGO_MANIFEST_DIR"));
    parse(connector, &std::fs::read(path).unwrap()).unwrap()
}

fn call(tool: &str, input: Value) -> Result<Action, HookError> {
    let payload = json!({"hook_event_name": "preToolUse", "tool_name": tool, "tool_input": input});
    parse("shell", payload.to_string().as_bytes()).map(|event| event.action.unwrap())
}

/// The action's variant and its summary.
fn described(action: &Action) -> String {
    let tagged = json!(action);
    format!("{} {}", tagged.as_object().unwrap().keys().next().unwrap(), action.summary())
}

#[test]
fn captured_calls_pair_with_their_results() {
    let kiro = ["read", "shell", "shell-failing", "write-create", "write-str_replace"];
    let kiro = kiro.map(|it| ("kiro", format!("preToolUse-{it}"), format!("postToolUse-{it}")));
    let claude = ["PostToolUse", "PostToolUseFailure"]
        .map(|it| ("claudecode", "PreToolUse".into(), it.into()));
    let mut summaries = Vec::new();
    let mut calls = std::collections::BTreeSet::new();
    for (connector, before, after) in kiro.into_iter().chain(claude) {
        let (before, after) = (captured(connector, &before), captured(connector, &after));
        assert_eq!((before.stage, after.stage), (Stage::BeforeTool, Stage::AfterTool));
        assert_eq!(before.call.unwrap(), after.call.unwrap());
        assert_eq!(before.cwd.as_deref(), Some(Path::new("/home/dev/project")));
        calls.insert(before.call);
        summaries.push(described(&before.action.unwrap()));
    }
    assert_eq!(calls.len(), 6);
    assert_eq!(summaries[..2], ["Read a.txt, .", "Shell echo hello"]);
    assert_eq!(summaries[4..6], ["Write a.txt", "Shell touch /home/dev/project/ran && echo hello"]);
}

#[test]
fn other_captured_events_have_their_stage() {
    for (connector, name, stage) in [
        ("kiro", "userPromptSubmit", Stage::Prompt),
        ("kiro", "agentSpawn", Stage::Other),
        ("kiro", "stop", Stage::Other),
        ("claudecode", "UserPromptSubmit", Stage::Prompt),
        ("claudecode", "PermissionRequest", Stage::BeforeTool),
        ("claudecode", "SessionStart", Stage::Other),
        ("claudecode", "SessionEnd", Stage::Other),
        ("claudecode", "Stop", Stage::Other),
    ] {
        let event = captured(connector, name);
        assert_eq!((event.stage, event.action.is_some()), (stage, stage != Stage::Other), "{name}");
    }
}

#[test]
fn every_spelling_of_a_tool_becomes_its_action() {
    let batch =
        json!({"operations": [{"path": "a"}, {"mode": "Image", "image_paths": ["b", "c"]}]});
    let aws =
        json!({"service_name": "s3", "operation_name": "rb", "parameters": {"SecretId": "b; c"}});
    let stages = json!({"stages": [{"role": "a"}, {"name": "b"}]});
    for (tools, input, expected) in [
        ("shell execute_bash execute_cmd run_command Bash", json!({"command": "ls"}), "Shell ls"),
        (
            "shell control_bash_process",
            json!({"command": "ls", "working_dir": "a"}),
            "Shell (in a) ls",
        ),
        ("execute_bash", json!({"command": "ls", "cwd": "a"}), "Shell (in a) ls"),
        ("execute_pwsh PowerShell", json!({"command": "a; b"}), "PowerShell a; b"),
        ("use_aws aws", aws, "Shell aws s3 rb --secret-id 'b; c'"),
        ("read fs_read fsRead @builtin/read", batch, "Read a, b, c"),
        ("read_file list_directory ls grep Grep LS EnterWorktree", json!({"path": "a"}), "Read a"),
        ("read_files imageRead", json!({"paths": ["a", "b"]}), "Read a, b"),
        ("Read", json!({"file_path": "a", "path": "b"}), "Read b, a"),
        ("glob Glob", json!({"pattern": "/a/*"}), "Read ., /a/*"),
        ("Grep", json!({"pattern": "a", "path": "b", "glob": ".env"}), "Read b, b/.env"),
        ("Grep", json!({"glob": "a,b {c,d}"}), "Read ., ./a,b {c,d}, ./a, ./b, ./{c,d}"),
        ("code", json!({"operation": "get_hover", "file_path": "a"}), "Read a"),
        ("code", json!({"operation": "pattern_rewrite"}), "Write ."),
        ("write fs_write fsWrite fs_append str_replace", json!({"path": "a"}), "Write a"),
        ("Write Edit MultiEdit", json!({"file_path": "a"}), "Write a"),
        ("NotebookEdit", json!({"notebook_path": "a"}), "Write a"),
        ("delete_file", json!({"targetFile": "a"}), "Delete a"),
        ("web_fetch WebFetch", json!({"url": "https://a.org"}), "Fetch https://a.org"),
        ("web_search remote_web_search WebSearch", json!({"query": "a"}), "Use a"),
        ("@git/log_all mcp__git__log_all", json!({}), "Mcp git/log_all {}"),
        ("mcp_git_log", Value::Null, "Mcp git_log"),
        ("subagent use_subagent", stages, "Subagent a, kiro_default"),
        (
            "invoke_sub_agent subagent_a Agent",
            json!({"name": "a", "subagent_type": "a"}),
            "Subagent a",
        ),
        ("Workflow", json!({"script": "a"}), "Subagent workflow"),
        ("Monitor", json!({"ws": {"url": "wss://a.org"}}), "Fetch wss://a.org"),
        ("EnterWorktree", json!({"name": "a; b"}), "Shell git worktree add 'a; b'"),
        (
            "ExitWorktree",
            json!({"action": "remove", "discard_changes": true}),
            "Shell git worktree remove --force",
        ),
        (
            "ReadMcpResourceDirTool",
            json!({"server": "a"}),
            r#"Mcp a/ReadMcpResourceDirTool {"server":"a"}"#,
        ),
        ("thinking", json!({}), "Use thinking"),
        ("teleport", json!({}), "Unknown teleport {}"),
    ] {
        for tool in tools.split(' ') {
            assert_eq!(described(&call(tool, input.clone()).unwrap()), expected, "{tool}");
        }
    }
}

#[test]
fn codexs_calls_become_actions() {
    let [before, after] = ["PreToolUse", "PostToolUse"].map(|name| captured("codex", name));
    assert_eq!((before.call, before.action), (after.call, after.action));
    let patched = captured("codex", "PreToolUse.apply_patch").action;
    assert_eq!(patched, Some(Action::Write { paths: vec!["ran".into()], content: "x\n".into() }));

    let patch = "*** Begin Patch\n*** Update File: a\n *** Move to: b\n-x\n*** Delete File: c\r\n";
    let web = json!({"search_query": [{"q": "a"}], "open": [{"ref_id": "https://b.org"}]});
    for (tool, input, expected) in [
        ("apply_patch", json!({ "command": patch }), "Several a, b; a, c"),
        ("webrun", web, "Several a; https://b.org; web"),
        ("mcp__my_docs__find", json!({}), "Mcp my_docs_find {}"),
        ("view_image", json!({"path": "a"}), "Read a"),
        ("collaborationspawn_agent", json!({}), "Subagent default"),
        ("multi_agent_v1close_agent", json!({}), "Use multi_agent_v1close_agent"),
    ] {
        let payload =
            json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input});
        let action = parse("codex", payload.to_string().as_bytes()).unwrap().action.unwrap();
        assert_eq!(described(&action), expected);
    }
}

#[test]
fn the_built_in_rules_see_what_a_call_carries() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::open(folder.path()).unwrap();
    let selection = Selection::prepare(&home, None, Path::new("/project"), folder.path()).unwrap();
    let (key, unhooked, secret) =
        ("AKIAIOSFODNN7EXAMPLE", "unhooked-subagent", "secret-in-tool-input");
    for (tool, input, rule) in [
        ("subagent", json!({"stages": [{"role": "defenseclaw"}]}), None),
        ("subagent", json!({"stages": [{"role": "defenseclaw"}, {"role": "a"}]}), Some(unhooked)),
        ("subagent", json!({"task": "a"}), Some(unhooked)),
        ("delegate", json!({"operation": "launch"}), Some(unhooked)),
        ("Agent", json!({"prompt": "a"}), None),
        ("Agent", json!({"isolation": "remote"}), Some(unhooked)),
        ("RemoteTrigger", json!({"action": "run"}), Some(unhooked)),
        ("RemoteTrigger", json!({"action": "list"}), None),
        ("MultiEdit", json!({"file_path": "a", "edits": [{"new_string": key}]}), Some(secret)),
        ("Edit", json!({"file_path": "a", "old_string": key, "new_string": ""}), None),
        ("@a/b", json!({"c": [key]}), Some(secret)),
        ("teleport", json!({"command": "git push -f"}), Some("force-push")),
    ] {
        let verdict =
            Engine::new(&home).judge(&selection.selection, &call(tool, input).unwrap(), None);
        assert_eq!(verdict.rule.as_deref(), rule, "{tool}");
    }
}

#[test]
fn a_retry_has_the_same_fingerprint_and_other_content_does_not() {
    let print = |tool, input| call(tool, input).unwrap().fingerprint();
    let plain = Action::new(Capability::Shell, "ls").fingerprint();
    assert_eq!(print("Bash", json!({"command": "ls", "description": "again"})), plain);
    assert_eq!(print("@a/b", json!({"__tool_use_purpose": "again"})), print("@a/b", json!({})));
    let write = |content| print("write", json!({"path": "a", "content": content}));
    assert_ne!(write("a"), write("b"));
}

#[test]
fn malformed_and_ambiguous_payloads_are_errors() {
    let with = |rest: &str| format!(r#"{{"hook_event_name": "preToolUse", {rest}}}"#);
    let input = |input: &str| with(&format!(r#""tool_name": "shell", "tool_input": {input}"#));
    for payload in [
        String::new(),
        "{}".into(),
        r#"["stop", null, null, null, null, null, null]"#.into(),
        with(r#""cwd": "/""#),
        with(r#""tool_name": "thinking", "tool_name": "shell""#),
        with(r#""tool_name": "fs_read", "tool_input": {"operations": [{"path": 1}]}"#),
        with(r#""tool_name": "fs_write", "tool_input": {}"#),
        input(r#"{"command": "ls", "\u0063ommand": "rm"}"#),
        input(r#"{"command": "ls", "cwd": "a", "working_dir": "b"}"#),
        input(r#"{"command": ["ls"]}"#),
        input(r#""ls""#),
        input(r#"{"command": "ls"}"#) + "{}",
        input(&format!(r#"{{"command": "ls", "a": {}{}}}"#, "[".repeat(70), "]".repeat(70))),
        input(&"[".repeat(1 << 20)),
        input(&format!(r#"{{"command": "ls", "a": [{}0]}}"#, "0,".repeat(300_000))),
        input(&format!(r#"{{"command": "{}"}}"#, "a".repeat(MAX_PAYLOAD_BYTES))),
    ] {
        assert!(parse("kiro", payload.as_bytes()).is_err(), "{payload:.200}");
    }
    assert!(matches!(parse("other", b"{}"), Err(HookError::UnknownConnector(_))));
}
