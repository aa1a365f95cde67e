//! Shorthands for tests that run sandboxes.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::world::share;
use super::{Outcome, World};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const HOOK: &str = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook";

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// One of the programs in `tests/standins`.
pub fn standin(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_defenseclaw")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --examples`", path.display());
    path
}

pub fn with_input(command: &mut Command, input: impl AsRef<[u8]> + Send) -> Outcome {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_ref()));
        child.wait_with_output().unwrap().into()
    })
}

impl World {
    /// `defenseclaw sandbox WORDS…`
    pub fn sandbox(&self, words: &str) -> Outcome {
        self.run(&["sandbox"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
    }

    /// Runs a script in a new sandbox that is deleted afterwards.
    pub fn inside(&self, flags: &[&str], script: &str) -> Outcome {
        self.run(
            &[&["sandbox", "run", "shell", "--rm"], flags, &["--", "bash", "-c", script]].concat(),
        )
    }

    /// Runs the same script with no sandbox.
    pub fn outside(&self, script: &str) -> Outcome {
        self.program("bash").args(["-c", script]).output().unwrap().into()
    }

    /// Starts a sandbox named `box` that keeps running.
    pub fn start_box(&self, flags: &[&str]) {
        self.run(&[&["sandbox", "run", "shell", "--name", "box", "-d"], flags].concat()).succeeds();
    }

    pub fn exec(&self, script: &str) -> Outcome {
        self.run(&["sandbox", "exec", "box", "--", "bash", "-c", script])
    }

    pub fn hook_command(&self) -> Command {
        self.command(&["sandbox", "exec", "box", "--", HOOK, "--connector", "kiro"])
    }

    /// Kiro's payload for a shell call in the project.
    pub fn shell_payload(&self, event: &str, command: &str) -> String {
        let input = json!({ "command": command });
        json!({ "hook_event_name": event, "cwd": self.project, "tool_name": "shell", "tool_input": input }).to_string()
    }

    /// Asks, from inside `box`, whether a command may run.
    pub fn judge(&self, command: &str) -> Outcome {
        with_input(&mut self.hook_command(), self.shell_payload("preToolUse", command))
    }

    /// Writes the user's rules: each an effect, a capability and a pattern.
    pub fn rules(&self, rules: &[(&str, &str, &str)]) {
        let rule = |(effect, capability, pattern): &(_, _, _)| json!({ "effect": effect, "capability": capability, "match": [pattern] });
        let rules = json!({ "rules": rules.iter().map(rule).collect::<Vec<_>>() });
        self.write(&self.home.join(".kiro/settings/permissions.yaml"), rules.to_string());
    }

    /// The audit log's entries that pass the filter flags.
    pub fn activity(&self, filters: &[&str]) -> Vec<Value> {
        let outcome = self.run(&[&["sandbox", "activity", "--json"], filters].concat()).succeeds();
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_logged(&self, kind: &str, subject: &str, verdict: &str) {
        let entries = self.activity(&[]);
        let is_it =
            |e: &Value| e["kind"] == kind && e["subject"] == subject && e["verdict"] == verdict;
        assert!(entries.iter().any(is_it), "no {verdict} {kind} {subject} in {entries:#?}");
    }

    /// Each sandbox as `NAME STATE`.
    pub fn listing(&self) -> Vec<String> {
        let list = self.sandbox("list --json").succeeds().json();
        let line =
            |s: &Value| format!("{} {}", s["name"].as_str().unwrap(), s["state"].as_str().unwrap());
        list.as_array().unwrap().iter().map(line).collect()
    }

    /// Puts the probe in the project, as `./probe`.
    pub fn add_probe(&self) {
        share(&standin("probe"), &self.project.join("probe"));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let sandboxes = std::fs::read_dir(self.state.join("store/sandboxes"));
        if sandboxes.is_err() && !self.state.join("store/host.sock").exists() {
            return;
        }
        for sandbox in sandboxes.into_iter().flatten().flatten() {
            let _ = self.command(&["sandbox", "stop"]).arg(sandbox.file_name()).output();
        }
        let _ = self.command(&["gateway", "stop"]).output();
    }
}
