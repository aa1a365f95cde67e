//! Shows that a hook's time grows no faster than its payload. It runs inside the sandbox.

use std::process::Command;

use launchers::layout::{BIN_DIR, HOOK_NAME};

use crate::timing::{Contender, race};

pub fn run() {
    let sizes = [("300 KiB", 300 << 10), ("3 MiB", 3 << 20), ("30 MiB", 30 << 20)];
    let hook = |(name, bytes): (&'static str, usize)| {
        let line = "let token = next_key(input);\n";
        let payload = serde_json::json!({
            "hook_event_name": "preToolUse",
            "tool_name": "write",
            "tool_input": { "path": "src/main.rs", "content": line.repeat(bytes / (line.len() + 1)) },
        });
        let file = format!("/tmp/payload-{bytes}");
        std::fs::write(&file, payload.to_string()).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec {BIN_DIR}/{HOOK_NAME} --connector kiro < {file}")]);
        Contender::new(name, command)
    };
    race("One hook that writes a whole file", 10, sizes.map(hook).into());
}
