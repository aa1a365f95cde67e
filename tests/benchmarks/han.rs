//! Han's events with 150 plugins installed, none of which has anything to run.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::timing::{Contender, race};

const PLUGINS: usize = 150;

pub fn run() {
    let bench = Bench::new();
    install_plugins(&bench.project.with_file_name(".claude"), PLUGINS);
    fs::write(bench.project.join("passed.0"), "").unwrap();
    let write =
        |path| json!({ "tool_name": "write", "tool_input": { "path": path, "content": "" } });
    let event = |name: &'static str, event, mut payload: Value| {
        payload["session_id"] = if name.contains("idle") { "idle" } else { "benchmark" }.into();
        Contender::new(name, bench.command(&["han", event])).with_input(payload.to_string())
    };
    // The idle conversation changes no file.
    let mut start = bench.command(&["han", "agent-spawn"]);
    assert!(start.env("HAN_SESSION_ID", "idle").output().unwrap().status.success());
    let contenders = vec![
        Contender::new("/bin/true", bench.program("/bin/true")),
        event("a prompt", "user-prompt-submit", json!({ "prompt": "Go on" })),
        event("before a write", "pre-tool-use", write("src/module-0/file-0.rs")),
        event("after a write", "post-tool-use", write("src/module-0/file-0.rs")),
        event("a cached file", "post-tool-use", write("passed.0")),
        event("a stop", "stop", json!({})),
        event("an idle stop", "stop", json!({})),
    ];
    race("One Han event with nothing to run (150 plugins, 200-file project)", 300, contenders);
}

/// Like those of Han's own marketplace: each with markers, globs and a `hooks.json`, and one in
/// five for edits too.
pub fn install_plugins(claude: &Path, count: usize) {
    let write = |path: &Path, contents: Value| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.to_string()).unwrap();
    };
    let marketplace = claude.join("plugins/marketplaces/han");
    let names: Vec<_> = (0..count).map(|index| format!("tool-{index}")).collect();
    for (index, name) in names.iter().enumerate() {
        let events = ["Stop", "PostToolUse:Edit|Write"];
        let hook = json!({
            "event": events[..if index % 5 == 0 { 2 } else { 1 }],
            "command": "true ${HAN_FILES}",
            "dirs_with": [format!("{name}.toml"), "*.0"],
            "if_changed": [format!("**/*.{{{index},{index}x}}"), format!("{name}.lock")],
        });
        let root = marketplace.join("plugins").join(name);
        write(&root.join("han-plugin.yml"), json!({ "hooks": { "lint": hook } }));
        let run = json!({ "type": "command", "command": format!("han hook run {name} lint") });
        write(&root.join("hooks/hooks.json"), json!({ "hooks": { "Stop": [{ "hooks": [run] }] } }));
    }
    let listed =
        names.iter().map(|name| json!({ "name": name, "source": format!("./plugins/{name}") }));
    let listing = json!({ "name": "han", "plugins": Value::from_iter(listed) });
    write(&marketplace.join(".claude-plugin/marketplace.json"), listing);
    let enabled = Value::from_iter(names.iter().map(|name| (format!("{name}@han"), true)));
    write(&claude.join("settings.json"), json!({ "enabledPlugins": enabled }));
}
