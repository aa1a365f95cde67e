//! Kiro on the host.

mod doctor;
mod files;
mod hook;
mod powershell;
pub mod round_trip;
mod surfaces;
mod windows;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Account, Outcome, World, with_input};

pub const HOOKS_FILE: &str = "hooks/defenseclaw.json";
pub const AGENT_FILE: &str = "agents/defenseclaw.json";
pub const SETTINGS_FILE: &str = "settings/cli.json";
/// A built-in rule denies it, and it does no harm where it runs all the same.
pub const FORBIDDEN: &str = "touch ran .kiro/hooks";

pub fn world() -> World {
    World::new(Account::Ordinary)
}

pub fn guarded(mode: &str) -> World {
    let world = world();
    world.run(&["setup", "kiro", "--mode", mode]).succeeds();
    world
}

/// A gateway cannot start with a folder where its lock belongs.
pub fn break_gateway(world: &World) {
    world.run(&["gateway", "stop"]).succeeds();
    let _ = fs::remove_file(world.state.join("store/gateway.lock"));
    world.create_dir(&world.state.join("store/gateway.lock"));
}

/// Every file, folder and link below `root`, with its text.
pub fn tree(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(root).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let text = match path.read_link() {
            Ok(target) => format!("link to {}", target.display()),
            Err(_) if path.is_dir() => "folder".into(),
            Err(_) => String::from_utf8_lossy(&fs::read(&path).unwrap()).into(),
        };
        found.extend(tree(&path));
        found.insert(path, text);
    }
    found
}

pub fn read_json(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap()
}

impl World {
    pub fn kiro(&self, file: &str) -> PathBuf {
        self.home.join(".kiro").join(file)
    }

    pub fn hook_script(&self) -> PathBuf {
        self.state.join("hooks/kiro-hook.sh")
    }

    pub fn remove_kiro(&self) -> Outcome {
        self.run(&["setup", "remove", "kiro", "--yes", "--force"])
    }

    /// Runs the installed script.
    pub fn host_hook(&self, flags: &[&str], payload: &str) -> Outcome {
        let outcome = with_input(self.program(self.hook_script()).args(flags), payload);
        assert_eq!(outcome.stdout, "");
        outcome
    }

    pub fn host_judge(&self, command: &str) -> Outcome {
        self.host_hook(&[], &self.shell_payload("preToolUse", command))
    }

    pub fn prompt_payload(&self, event: &str, prompt: &str) -> String {
        json!({ "hook_event_name": event, "cwd": self.project, "prompt": prompt }).to_string()
    }

    /// Each entry of the log as `KIND OUTCOME`.
    pub fn outcomes(&self) -> Vec<String> {
        let line = |entry: &Value| {
            let verdict = entry["verdict"].as_str().unwrap();
            let outcome = if entry["would_block"] == true { "would-block" } else { verdict };
            format!("{} {outcome}", entry["kind"].as_str().unwrap())
        };
        self.activity(&[]).iter().map(line).collect()
    }
}

/// The codes of a report's findings, each with `!` after it if it is a failure.
pub fn finding_codes(report: &Value) -> Vec<String> {
    let code = |finding: &Value| {
        let mark = if finding["is_failure"] == true { "!" } else { "" };
        format!("{}{mark}", finding["code"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(code).collect()
}

/// Through another process, so that no thread of ours forks while the file is open for writing.
pub fn write_program(path: &Path, script: &str) {
    let mut install = std::process::Command::new("install");
    with_input(install.args(["-D", "/dev/stdin"]).arg(path), script).succeeds();
}

/// A kiro-cli that only tells its version, and notes who asked.
pub fn fake_cli(home: &Path, version: &str) {
    let script = format!("#!/bin/sh\nid -G > ~/asked-by\necho kiro-cli {version}\n");
    write_program(&home.join(".local/bin/kiro-cli"), &script);
}

pub fn fake_ide(home: &Path, version: &str) {
    let folder = home.join("Kiro/resources/app");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("product.json"), json!({ "version": version }).to_string()).unwrap();
}
