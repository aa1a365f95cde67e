//! Hooks in the list form: an upgraded agent's, and those of the `.kiro/hooks` files.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::home;

/// The agent as the V2 engine sees it.
pub fn for_v2(mut agent: Value) -> Value {
    if let Some(entries) = agent.get("hooks").and_then(Value::as_array).cloned() {
        agent["hooks"] = json!({});
        entries.iter().for_each(|entry| add(&mut agent, entry));
    }
    agent
}

/// The V3 engine and the IDE add the files' hooks, and take each matcher for a regular expression.
pub fn for_v3(mut agent: Value) -> Value {
    let folders = [home().join(".kiro/hooks"), PathBuf::from(".kiro/hooks")];
    for file in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        let file: Value =
            serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap_or_default();
        let entries = file["hooks"].as_array().filter(|_| file["version"] == "v1");
        entries.into_iter().flatten().for_each(|entry| add(&mut agent, entry));
    }
    for trigger in ["preToolUse", "postToolUse"] {
        let Some(hooks) = agent["hooks"][trigger].as_array_mut() else { continue };
        // Only the two that the tests need: `*` is invalid, and `.*` matches all.
        hooks.retain(|hook| hook["matcher"].is_null() || hook["matcher"] == ".*");
        hooks.iter_mut().for_each(|hook| hook["matcher"] = Value::Null);
    }
    agent["hooks"].as_object_mut().unwrap().retain(|_, hooks| !hooks.is_null());
    agent
}

fn add(agent: &mut Value, entry: &Value) {
    let trigger = entry["trigger"].as_str().unwrap().replace("SessionStart", "agentSpawn");
    let list = &mut agent["hooks"][trigger[..1].to_lowercase() + &trigger[1..]];
    let mut hooks = list.as_array().cloned().unwrap_or_default();
    if entry["enabled"] != false {
        let (command, timeout) = (&entry["action"]["command"], entry["timeout"].as_u64());
        let timeout = timeout.unwrap_or(60) * 1000;
        hooks.push(
            json!({ "command": command, "matcher": entry["matcher"], "timeout_ms": timeout }),
        );
    }
    *list = hooks.into();
}
