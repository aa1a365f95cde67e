//! What each method of the protocol does, as actions for the policy engine.

use std::path::Path;

use serde_json::Value;

use super::sessions::Background;
use crate::connector::windows;
use crate::harness::hook::{self, HookError, Input};
use crate::policy::{Action, Capability};
use crate::text::quoted;

/// The actions of a method that the agent calls on the editor.
pub fn of_call(method: &str, params: &Value, known: &Background) -> Result<Action, HookError> {
    let input = Input::new(params.clone());
    let path = || Ok::<_, HookError>(vec![input.required("path")?.to_owned()]);
    Ok(match method {
        "fs/read_text_file" => Action::Read { paths: path()? },
        "fs/write_text_file" => {
            Action::Write { paths: path()?, content: input.required("content")?.into() }
        }
        "terminal/create" => terminal(&input, known.workdir.as_deref())?,
        "mcp/message" => editors_mcp(&input, known.mcp_server.as_deref())?,
        "elicitation/create" if input.text("url").is_some() => input.fetch()?,
        "elicitation/create" => input.uses(Capability::UtilityTool, method),
        _ if is_routine(method) => input.uses(Capability::UtilityTool, method),
        _ => input.unknown(method),
    })
}

/// Methods that only follow up on one that has been judged.
pub fn is_routine(method: &str) -> bool {
    matches!(
        method,
        "terminal/output"
            | "terminal/wait_for_exit"
            | "terminal/kill"
            | "terminal/release"
            | "elicitation/complete"
    )
}

/// The editor's own extension calls name no command or file of the agent's choosing.
pub fn of_editor_extension(method: &str, params: &Value) -> Action {
    Action::Unknown { tool: method.into(), input: text_in(params), resembles: Vec::new() }
}

/// A tool call that the agent asks permission for: what it says it is, and then each file it shows.
pub fn of_tool_call(call: &Value) -> Result<Action, HookError> {
    let items = |list: &str| call[list].as_array().into_iter().flatten();
    let text = |item: &Value, field: &str| item[field].as_str().map(str::to_owned);
    let input = Input::new(call["rawInput"].clone());
    let kind = call["kind"].as_str().unwrap_or_default();
    let places: Vec<_> = items("locations").filter_map(|place| text(place, "path")).collect();
    let on_files = |paths: Vec<String>| match kind {
        "delete" => Ok(Action::Delete { paths }),
        "edit" | "move" => input.write(paths),
        _ => Ok(Action::Read { paths }),
    };

    let mut shown: Vec<_> = items("content")
        .filter_map(|diff| Some((text(diff, "path")?, text(diff, "newText").unwrap_or_default())))
        .map(|(path, content)| Action::Write { paths: vec![path], content })
        .collect();
    if !places.is_empty() {
        shown.push(on_files(places)?);
    }

    let kiro = &call["_meta"]["kiro"];
    let name = kiro["toolName"].as_str().or(call["name"].as_str());
    let title = call["title"].as_str().unwrap_or_default();
    let running = title.strip_prefix("Running: ");
    let named = match (kiro["mcpServerName"].as_str(), name, running) {
        (Some(server), Some(tool), _) => Some(input.mcp(format!("{server}/{tool}"))),
        (_, None, Some(tool)) if tool.starts_with('@') && kind != "execute" => {
            Some(input.mcp(&tool[1..]))
        }
        (_, Some(tool), _) if !call["rawInput"].is_null() => hook::kiro_action(tool, &input)?,
        _ => None,
    };
    let main = match (named, kind, running) {
        (Some(action), ..) => Some(action),
        (_, "execute" | "", Some(command)) if input.get("command").is_null() => {
            Some(Action::new(Capability::Shell, command))
        }
        (_, "execute", _) | (_, "", Some(_)) => Some(terminal(&input, None)?),
        (_, "fetch", _) if input.text("url").is_some() => Some(input.fetch()?),
        (_, "search", _) => Some(input.search(&[])?),
        (_, "read" | "edit" | "move" | "delete", _) => match input.paths() {
            Err(_) if !shown.is_empty() => None,
            paths => Some(on_files(paths?)?),
        },
        (_, "think" | "switch_mode", _) => Some(input.uses(Capability::UtilityTool, kind)),
        _ => Some(input.unknown(name.unwrap_or(title))),
    };
    // The first is often all that there is to it, said twice.
    shown.retain(|action| Some(action) != main.as_ref());
    Ok(Action::Several(main.into_iter().chain(shown).collect()))
}

/// Every string in `value`, a line each, but for encoded pictures and sounds.
pub fn text_in(value: &Value) -> String {
    fn gather(value: &Value, text: &mut String) {
        match value {
            Value::String(string) => text.extend([string, "\n"]),
            Value::Array(items) => items.iter().for_each(|item| gather(item, text)),
            Value::Object(fields) => {
                let is_media = matches!(value["type"].as_str(), Some("image" | "audio"));
                let is_skipped =
                    |key: &str| matches!((key, is_media), ("type" | "blob", _) | ("data", true));
                fields.iter().filter(|it| !is_skipped(it.0)).for_each(|it| gather(it.1, text));
            }
            _ => {}
        }
    }
    let mut text = String::new();
    gather(value, &mut text);
    text.pop();
    text
}

/// A message for an MCP server that the editor provides.
fn editors_mcp(input: &Input, server: Option<&str>) -> Result<Action, HookError> {
    let server = server.map_or_else(|| input.required("serverId"), Ok)?;
    let name = match input.required("method")? {
        "tools/call" => input.get("params")["name"].as_str().ok_or(HookError::Field("name"))?,
        method @ ("resources/read" | "prompts/get") => method,
        method => return Ok(input.uses(Capability::UtilityTool, method)),
    };
    Ok(input.mcp(format!("{server}/{name}")))
}

/// Editors hand `command` to a shell as it is, and quote `args`.
fn terminal(input: &Input, workdir: Option<&str>) -> Result<Action, HookError> {
    let list = |field: &'static str| match input.get(field) {
        Value::Null => Ok(&[][..]),
        value => value.as_array().map(Vec::as_slice).ok_or(HookError::Field(field)),
    };
    let quoted =
        |word: &str| if cfg!(windows) { windows::quoted(word) } else { quoted(word).into() };
    let mut line = String::new();
    for variable in list("env")? {
        let pair = variable["name"].as_str().zip(variable["value"].as_str());
        let (name, value) = pair.ok_or(HookError::Field("env"))?;
        let name = if cfg!(windows) { format!("$env:{name}") } else { quoted(name) };
        line += &format!("{name}={}; ", quoted(value));
    }
    let command = input.required("command")?;
    let is_program = Path::new(command).is_absolute()
        && Path::new(command).is_file()
        && !command.contains([';', '|', '&', '$', '`', '\n', '<', '>']);
    line += if is_program && cfg!(windows) { "& " } else { "" };
    line += &if is_program { quoted(command) } else { command.into() };
    for argument in list("args")? {
        line.extend([" ", &quoted(argument.as_str().ok_or(HookError::Field("args"))?)]);
    }
    let folder = input.text("cwd").or(input.text("working_dir")).or(workdir).map(String::from);
    Ok(Action::in_system_shell(line, folder))
}
