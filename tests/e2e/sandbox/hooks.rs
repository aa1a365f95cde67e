//! The hook's exit status, and what it records.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::kiro::shell_call;
use crate::support::{Account, HOOK, World, with_input};

as_both_accounts!(denials_hold_with_awkward_paths);

fn started() -> World {
    let world = World::new(Account::Ordinary);
    world.rules(&[("deny", "shell", "touch forbidden*")]);
    world.start_box(&[]);
    world
}

#[test]
fn a_block_is_status_2_with_the_reason_and_nothing_on_standard_output() {
    let world = started();
    let allowed = world.judge("touch permitted").succeeds();
    let blocked = world.judge("touch forbidden").exits(2).says("permissions.yaml");
    assert_eq!([allowed.stdout, allowed.stderr, blocked.stdout], ["", "", ""]);
}

#[test]
fn every_failure_is_a_block() {
    let world = started();
    let nested = format!(
        r#"{{"hook_event_name":"preToolUse","tool_name":"x","tool_input":{}"#,
        "[".repeat(100_000)
    );
    for payload in ["", "{", "[]", r#"{"hook_event_name":"preToolUse"}"#, &nested] {
        with_input(&mut world.hook_command(), payload).exits(2).says("DefenseClaw");
    }
    with_input(&mut world.hook_command(), vec![b' '; (32 << 20) + 1])
        .exits(2)
        .says("larger than 32 MiB");
    world.write(&world.project.join("call"), world.shell_payload("preToolUse", "ls"));
    world.exec(&format!("{HOOK} <call")).exits(2).says("usage");
    world.exec(&format!("{HOOK} --connector other <call")).exits(2).says("other");
    for signal in ["TERM", "SEGV", "ABRT", "ALRM"] {
        // It is waiting for input by the time that it sleeps.
        let script = format!(
            "{HOOK} --connector kiro < <(sleep 60) & until grep -q pipe_read /proc/$!/wchan; do :; done; kill -{signal} $!; wait $!"
        );
        world.exec(&script).exits(2).says("DefenseClaw blocked");
    }
    world.judge("ls").succeeds();
}

#[test]
fn a_whole_written_file_is_judged() {
    let world = started();
    let input = json!({ "command": "create", "path": "big.txt", "content": "0123456789abcde ".repeat((2 << 20) - 100) });
    let payload = json!({ "hook_event_name": "preToolUse", "cwd": world.project, "tool_name": "write", "tool_input": input });
    with_input(&mut world.hook_command(), payload.to_string()).succeeds();
}

fn denials_hold_with_awkward_paths(account: Account) {
    let world = World::with_names(account, ".ho me's \"é\":,\\", ".my \"pro'ject\" 項目 $(x),:");
    world.install_kiro();
    world.rules(&[("deny", "shell", "touch forbidden*"), ("deny", "fs_write", "**/sé cret's/**")]);
    world.create_dir(&world.project.join("sé cret's"));
    let write = |path: &str| {
        let args = json!({ "command": "create", "path": world.project.join(path), "content": "x" });
        json!({ "tool_use_id": "1", "name": "write", "args": args })
    };

    let calls = [shell_call("touch forbidden"), write("sé cret's/a"), write("permitted")];
    world.run_kiro(&calls, &[]).succeeds().says("3 tool calls, 2 blocked");

    let exists = |path| world.project.join(path).exists();
    assert_eq!(["forbidden", "sé cret's/a", "permitted"].map(exists), [false, false, true]);
}

#[test]
fn activity_follows_filters_and_shows_the_agents_text_as_text() {
    let world = started();
    let mut follower =
        world.command(&["sandbox", "activity", "-f"]).stdout(Stdio::piped()).spawn().unwrap();
    world.judge("echo '\x1b[2J\u{9b}\n'; DROP TABLE events").succeeds();
    let mut line = String::new();
    BufReader::new(follower.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert!(line.contains(r"echo '\u{1b}[2J\u{9b}\n'; DROP TABLE events"), "{line}");
    assert!(!world.sandbox("activity --json").stdout.contains(['\x1b', '\u{9b}']));

    let key = format!("ghp_{}", "a1B2c3D4e5".repeat(4).split_at(36).0);
    world.judge(&format!("touch forbidden {key}")).exits(2);
    let denied = world.activity(&["--verdict", "deny", "--sandbox", "box", "--since", "1h"]);
    assert_eq!(denied.len(), 1);
    assert!(!denied[0].to_string().contains(&key), "{denied:?}");
    assert!(world.activity(&["other"]).is_empty() && world.activity(&["--until", "1h"]).is_empty());
}
