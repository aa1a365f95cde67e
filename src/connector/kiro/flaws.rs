//! What makes Kiro pass over a file that has our entries. It then runs with no hooks at all.

use serde_json::Value;

use super::Trigger;

const LISTS: [&str; 3] = ["tools", "allowedTools", "resources"];
const OBJECTS: [&str; 3] = ["mcpServers", "toolAliases", "toolsSettings"];

/// Kiro's schemas are not published, so this knows only the plain faults. A file that is not JSON is
/// the editor's to report.
pub fn of(bytes: &[u8]) -> Option<String> {
    if bytes.starts_with("\u{feff}".as_bytes()) {
        return Some("it starts with a byte order mark".into());
    }
    let file: Value = serde_json::from_slice(bytes).ok()?;
    // The newest engine also takes `"tools": "*"`.
    let is_not_list =
        |key: &&str| !file[key].is_null() && !file[key].is_array() && file[key] != "*";
    let is_not_object = |key: &&str| !file[key].is_null() && !file[key].is_object();
    let list = LISTS.into_iter().find(is_not_list).map(|key| format!("`{key}` is not a list"));
    let object =
        OBJECTS.into_iter().find(is_not_object).map(|key| format!("`{key}` is not an object"));
    list.or(object).or_else(|| of_hooks(&file["hooks"]))
}

fn of_hooks(hooks: &Value) -> Option<String> {
    if let Some(entries) = hooks.as_array() {
        let is_whole = |entry: &Value| entry["trigger"].is_string() && entry["action"].is_object();
        let place = entries.iter().position(|entry| !is_whole(entry))? + 1;
        return Some(format!("its hook number {place} lacks a `trigger` or an `action`"));
    }
    hooks.as_object()?.iter().find_map(|(trigger, entries)| {
        let has_commands = |list: &Vec<Value>| list.iter().all(|it| it["command"].is_string());
        match trigger.parse::<Trigger>() {
            Ok(_) if entries.as_array().is_some_and(has_commands) => None,
            Ok(_) => Some(format!("a `{trigger}` hook has no `command`")),
            Err(_) => Some(format!("there is no trigger `{trigger}`")),
        }
    })
}
