//! Times the gateway's work for one hook, from payload to verdict, with the built-in rules and
//! 1,000 more.

#![allow(clippy::print_stdout)]

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use defenseclaw::harness::hook;
use defenseclaw::home::Home;
use defenseclaw::policy::{Engine, Selection, redact};
use serde_json::{Value, json};

const COMMAND: &str = "cd web && npm run build 2>&1 | tail -n 20 > /tmp/build.log";

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let home = Home::open(&scratch.path().join("state"))?;
    let project = scratch.path().join("project");
    let prepare = || Selection::prepare(&home, None, &project, scratch.path());
    report("prepare, no rules of the user's", 100, || drop(prepare()));
    let selection = prepare()?.selection;
    let engine = Engine::new(&home);
    let call = |payload: &[u8]| {
        let action = hook::parse("claudecode", payload).ok().and_then(|event| event.action);
        black_box(action.map(|action| engine.judge(&selection, &action, None)));
    };
    let simple = payload("Bash", json!({"command": "cargo test --workspace"}));
    report("first call, built-in rules", 1, || call(&simple));

    std::fs::write(home.config_file(), rules(1000))?;
    std::thread::sleep(Duration::from_millis(50));
    report("prepare, 1,000 rules", 10, || drop(prepare()));
    report("first call after an edit, 1,000 rules", 1, || call(&simple));
    report("one command", 10_000, || call(&simple));
    let pipeline = payload("Bash", json!({"command": COMMAND}));
    report("three commands and a redirection", 10_000, || call(&pipeline));
    let write = |bytes: usize| {
        let content = "let token = next_key(input);\n".repeat(bytes / 30);
        payload("Write", json!({"file_path": "src/policy/main.rs", "content": content}))
    };
    for (size, bytes, runs) in
        [("2 KiB", 2 << 10, 10_000), ("3 MiB", 3 << 20, 9), ("30 MiB", 30 << 20, 3)]
    {
        let payload = write(bytes);
        report(&format!("write {size}"), runs, || call(&payload));
    }
    report("redact one command", 10_000, || drop(black_box(redact(COMMAND))));
    Ok(())
}

fn payload(tool: &str, input: Value) -> Vec<u8> {
    let event = json!({
        "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input, "tool_use_id": "1",
    });
    event.to_string().into_bytes()
}

fn rules(count: usize) -> String {
    let rule = |number: usize| match number % 5 {
        0 => ("shell", format!("tool{number} *")),
        1 => ("shell", format!("* --flag{number} *")),
        2 => ("fs_write", format!("**/folder{number}/*.key")),
        3 => ("filesystem", format!("~/private{number}/**")),
        _ => ("web_fetch", format!("*.host{number}.example")),
    };
    let rules = (0..count).map(rule).map(|(capability, pattern)| {
        format!("  - {{capability: {capability}, match: ['{pattern}'], effect: deny}}\n")
    });
    format!("rules:\n{}", rules.collect::<String>())
}

fn report(what: &str, runs: usize, mut work: impl FnMut()) {
    let timed = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let mut times: Vec<_> = (0..runs).map(timed).collect();
    times.sort();
    println!("{what:40} median {:>9.1?}  p99 {:>9.1?}", times[runs / 2], times[runs * 99 / 100]);
}
