//! Times our commands beside their floor and peers: `cargo bench [GROUP]…`.
//!
//! `bwrap`, `codex` and `srt` are taken from PATH, and a peer that is missing is named and left out.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout)]

mod bench;
mod drivers;
mod growth;
mod han;
mod host;
mod payloads;
mod peers;
mod projects;
mod proxy;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../e2e/network/site.rs"]
mod site;
mod timing;
#[path = "../e2e/support"]
mod support {
    #[expect(dead_code, reason = "the tests use the rest")]
    pub mod archive;
}

use std::process::Command;

use bench::{Bench, find};
use launchers::layout::{BIN_DIR, HOOK_NAME};
use timing::{Contender, race};

/// The argument with which this program runs itself inside the sandbox.
const INSIDE: &str = "hooks-inside";

/// Each can be run alone, by its name.
const GROUPS: &[(&str, fn())] = &[
    // Start, exec and hook.
    ("sandbox", sandbox),
    ("peers", peers::run),
    ("projects", projects::run),
    ("han", han::run),
    // The hook on the host, and the ACP guard.
    ("host", host::run),
    ("growth", growth::run),
    ("proxy", proxy::run),
    ("drivers", drivers::run),
];

fn main() {
    if std::env::args().any(|arg| arg == INSIDE) {
        return hooks_inside();
    }
    let args: Vec<_> = std::env::args().collect();
    if let [_, proxy::CLIENT, job @ ..] = &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        return proxy::client(job);
    }
    if std::env::args().any(|arg| arg == drivers::INSIDE) {
        return drivers::hooks_inside();
    }
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, group) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|arg| arg == name) {
            group();
        }
    }
}

fn sandbox() {
    let bench = Bench::new();
    bench.run(&["sandbox", "run", "shell", "--name", "bench", "-d"]);
    println!("As user {}\n", rustix::process::geteuid().as_raw());
    start(&bench);
    exec(&bench);

    std::fs::copy(std::env::current_exe().unwrap(), bench.project.join("benchmark")).unwrap();
    let hooks = ["sandbox", "exec", "bench", "./benchmark", INSIDE];
    println!("With the built-in rules\n{}", bench.run(&hooks));
    bench.add_rules(1000);
    println!("With 1,000 more rules\n{}", bench.run(&hooks));
}

fn start(bench: &Bench) {
    let ours = bench.command(&["sandbox", "run", "shell", "--rm", "--", "true"]);
    let mut contenders = vec![Contender::new("defenseclaw", ours)];
    if let Some(bwrap) = find("bwrap") {
        let mut command = bench.program(bwrap);
        command.args("--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split(' '));
        command.arg("--bind").args([&bench.project, &bench.project]).arg("true");
        contenders.push(Contender::new("bubblewrap", command));
    }
    if let Some(codex) = find("codex") {
        let mut command = bench.program(codex);
        command.args(["sandbox", "-c", "sandbox_mode=workspace-write", "--", "true"]);
        contenders.push(Contender::new("codex sandbox", command));
    }
    race("Start a sandbox, run `true`, remove it (200-file git project)", 100, contenders);
}

fn exec(bench: &Bench) {
    let ours = Contender::new("defenseclaw", bench.command(&["sandbox", "exec", "bench", "true"]));
    let floor = Contender::new("/bin/true", bench.program("/bin/true"));
    race("Run `true` in a running sandbox", 300, vec![ours, floor]);
}

fn hooks_inside() {
    let payload = serde_json::json!({
        "hook_event_name": "preToolUse",
        "cwd": std::env::current_dir().unwrap(),
        "tool_name": "shell",
        "tool_input": { "command": "cargo test --workspace 2>&1 | tail -n 20 > target/summary.txt" },
    });
    let mut hook = Command::new(format!("{BIN_DIR}/{HOOK_NAME}"));
    hook.args(["--connector", "kiro"]);
    let contenders = [("defenseclaw", hook), ("/bin/true", Command::new("/bin/true"))];
    let fed = |(name, command)| Contender::new(name, command).with_input(payload.to_string());
    race("One hook, from process start to verdict", 2000, contenders.map(fed).into());
    payloads::run();
}
