//! The hook on the host, and the delay that the ACP guard adds to a frame.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::timing::{Contender, race};

const FRAMES: usize = 2000;

pub fn run() {
    let bench = Bench::new();
    bench.run(&["setup", "kiro", "--mode", "action"]);
    hook(&bench);

    let chunk = json!({ "type": "text", "text": "and then the next few words " });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": chunk });
    let write = |bytes: usize| json!({ "path": bench.project.join("a.rs"), "content": "let a = 1;\n".repeat(bytes / 12) });
    println!(
        "One ACP frame from agent to editor\n  {:24}{:>12}{:>12}{:>12}",
        "", "direct", "added", "added p99"
    );
    for (name, method, params, rounds) in [
        ("streamed text", "session/update", json!({ "sessionId": "s", "update": update }), FRAMES),
        ("a command", "terminal/create", json!({ "command": "cargo", "args": ["test"] }), FRAMES),
        ("writing 10 KiB", "fs/write_text_file", write(10 << 10), FRAMES),
        ("writing 1 MiB", "fs/write_text_file", write(1 << 20), 50),
        ("writing 10 MiB", "fs/write_text_file", write(10 << 20), 10),
    ] {
        let frame = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        let [direct, guarded] = delays(&bench, &frame, rounds);
        let [median, p99] =
            [50, 99].map(|percent| guarded[rounds * percent / 100] - direct[rounds / 2]);
        println!("  {name:24}{:9.2} ms{median:9.2} ms{p99:9.2} ms", direct[rounds / 2]);
    }
    println!();
}

fn hook(bench: &Bench) {
    let payload = json!({
        "hook_event_name": "preToolUse",
        "cwd": bench.project,
        "tool_name": "shell",
        "tool_input": { "command": "cargo test --workspace 2>&1 | tail -n 20 > target/summary.txt" },
    });
    let script = bench.project.with_file_name(".defenseclaw/hooks/kiro-hook.sh");
    let mut managed = bench.program(&script);
    managed.arg("--enterprise-managed");
    let contenders = [
        ("kiro-hook.sh", bench.program(script)),
        ("a managed hook", managed),
        ("defenseclaw hook", bench.command(&["hook", "--connector", "kiro"])),
        ("/bin/true", bench.program("/bin/true")),
    ];
    let fed = |(name, command)| Contender::new(name, command).with_input(payload.to_string());
    race("One hook on the host, from process start to verdict", 2000, contenders.map(fed).into());
}

/// The sorted milliseconds that the frame takes to come back from `cat`, without and with the
/// guard. With it the frame is read in both directions, and judged on its way back.
fn delays(bench: &Bench, frame: &Value, rounds: usize) -> [Vec<f64>; 2] {
    let start = |mut command: Command| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (BufReader::new(child.stdout.take().unwrap()), child, Vec::new())
    };
    let mut echoes =
        [bench.program("cat"), bench.command(&["acp", "guard", "--", "cat"])].map(start);
    let line = format!("{frame}\n");
    for _ in 0..rounds {
        for (output, child, times) in &mut echoes {
            times.push(round_trip(child, output, &line));
        }
    }
    echoes.map(|(_, mut child, mut times)| {
        assert!(child.wait().unwrap().success());
        times.sort_by(f64::total_cmp);
        times
    })
}

fn round_trip(child: &mut Child, output: &mut BufReader<ChildStdout>, line: &str) -> f64 {
    let (input, mut echoed) = (child.stdin.as_mut().unwrap(), String::with_capacity(line.len()));
    let mut send = || input.write_all(line.as_bytes()).unwrap();
    let started = Instant::now();
    std::thread::scope(|scope| {
        // More than the pipes hold must be read while it is written.
        if line.len() > 32 << 10 {
            drop(scope.spawn(send))
        } else {
            send()
        }
        output.read_line(&mut echoed).unwrap();
    });
    let elapsed = started.elapsed();
    assert!(echoed == line, "the frame was changed");
    elapsed.as_secs_f64() * 1000.0
}
