//! The tools of Kiro's three engines, under every name that they go by.

use heck::ToKebabCase;
use serde_json::Value;

use super::{HookError, Input};
use crate::policy::{Action, Capability};
use crate::text::quoted;

/// A subagent runs the hooks of its own agent file, and only this one has ours.
const HOOKED_AGENT: &str = "defenseclaw";
const DEFAULT_AGENT: &str = "kiro_default";

/// The operations of the `code` tool that change nothing. Any other may rewrite files.
const CODE_QUERIES: [&str; 13] = [
    "find_references",
    "generate_codebase_overview",
    "get_completions",
    "get_diagnostics",
    "get_document_symbols",
    "get_hover",
    "goto_definition",
    "initialize_workspace",
    "lookup_symbols",
    "pattern_search",
    "search_codebase_map",
    "search_symbols",
    "workspace_symbols",
];

pub fn action(tool: &str, input: &Input) -> Result<Option<Action>, HookError> {
    let tool = tool.strip_prefix("@builtin/").unwrap_or(tool);
    if let Some(name) = tool.strip_prefix('@').or_else(|| tool.strip_prefix("mcp_")) {
        return Ok(Some(input.mcp(name)));
    }
    Ok(Some(match tool {
        "shell" | "execute_cmd" | "executeCmd" | "run_command" => {
            input.command(Action::in_system_shell)?
        }
        "execute_bash" | "executeBash" => input.shell()?,
        "control_bash_process" | "controlBashProcess" if !input.get("command").is_null() => {
            input.shell()?
        }
        "execute_pwsh" | "executePwsh" => input.powershell()?,
        "use_aws" | "aws" => aws(input)?,

        "read" | "fs_read" | "fsRead" | "read_file" | "readFile" | "read_files"
        | "readMultipleFiles" | "imageRead" => Action::Read { paths: input.paths()? },
        "ls" | "list_directory" | "listDirectory" | "file_search" | "fileSearch" => {
            input.search(&[])?
        }
        "glob" => input.search(&["pattern"])?,
        "grep" | "grep_search" | "grepSearch" => input.search(&["include", "includePattern"])?,
        "code" if input.text("operation").is_some_and(|it| CODE_QUERIES.contains(&it)) => {
            input.search(&[])?
        }
        "code" => input.write(input.paths_or_here()?)?,
        "knowledge" if input.text("command") == Some("add") && input.text("value").is_some() => {
            Action::new(Capability::FsRead, input.required("value")?)
        }
        "knowledge" if input.text("path").is_some() => input.search(&[])?,

        "write" | "fs_write" | "fsWrite" | "fs_append" | "fsAppend" | "str_replace"
        | "strReplace" | "notebook_edit" => input.write(input.paths()?)?,
        "delete_file" | "deleteFile" => Action::Delete { paths: input.paths()? },
        "createHook" => Action::Write { paths: vec![".kiro/hooks".into()], content: input.whole() },

        "web_fetch" | "webFetch" => input.fetch()?,
        "web_search" | "webSearch" | "remote_web_search" => {
            input.uses(Capability::WebSearch, input.text("query").unwrap_or_default())
        }

        "subagent" | "use_subagent" if input.text("command") == Some("ListAgents") => {
            input.uses(Capability::UtilityTool, tool)
        }
        "delegate" if matches!(input.text("operation"), Some("status" | "list")) => {
            input.uses(Capability::UtilityTool, tool)
        }
        "subagent" | "use_subagent" => subagents(input, stage_agents(input)),
        "delegate" => subagents(input, vec![input.text("agent")]),
        "invoke_sub_agent" | "invokeSubAgent" => subagents(input, vec![input.text("name")]),
        _ if tool.starts_with("subagent_") => {
            subagents(input, vec![tool.strip_prefix("subagent_")])
        }

        "kiro_powers" | "kiroPowers" => {
            input.uses(Capability::Power, input.text("powerName").unwrap_or_default())
        }
        "disclose_context" | "discloseContext" => {
            input.uses(Capability::Skill, input.text("name").unwrap_or_default())
        }
        "get_diagnostics" | "getDiagnostics" => input.uses(Capability::Diagnostics, tool),
        "knowledge" | "introspect" => input.uses(Capability::Context, tool),
        "control_bash_process"
        | "controlBashProcess"
        | "goal"
        | "report"
        | "report_issue"
        | "session"
        | "summary"
        | "task"
        | "thinking"
        | "todo"
        | "todo_list"
        | "tool_load"
        | "tool_search" => input.uses(Capability::UtilityTool, tool),
        _ => return Ok(None),
    }))
}

fn stage_agents(input: &Input) -> Vec<Option<&str>> {
    let lists = [(input.get("stages"), "role"), (&input.get("content")["subagents"], "agent_name")];
    let agents = lists.into_iter().flat_map(|(list, field)| {
        list.as_array().into_iter().flatten().map(move |stage| stage[field].as_str())
    });
    Some(agents.collect::<Vec<_>>()).filter(|it| !it.is_empty()).unwrap_or(vec![None])
}

fn subagents(input: &Input, named: Vec<Option<&str>>) -> Action {
    let agents: Vec<_> = named.iter().map(|it| it.unwrap_or(DEFAULT_AGENT).to_owned()).collect();
    let hooked = agents.iter().all(|agent| agent == HOOKED_AGENT);
    Action::Subagent { agents, hooked, input: input.whole() }
}

/// The tool runs the AWS CLI, so rules on `aws *` cover it. It makes `--secret-id` of `SecretId`.
fn aws(input: &Input) -> Result<Action, HookError> {
    let (service, operation) = (input.required("service_name")?, input.required("operation_name")?);
    let mut words = vec!["aws".to_owned(), service.into(), operation.into()];
    let parameters = input.get("parameters").as_object().into_iter().flatten();
    let settings = [("region", input.get("region")), ("profile", input.get("profile_name"))];
    let settings = settings.into_iter().filter(|(_, value)| !value.is_null());
    for (name, value) in parameters.map(|(name, value)| (name.as_str(), value)).chain(settings) {
        words.push(format!("--{}", name.to_kebab_case()));
        match value {
            Value::String(text) if text.is_empty() => {}
            Value::String(text) => words.push(text.clone()),
            other => words.push(other.to_string()),
        }
    }
    let command = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    Ok(Action::Shell { command, folder: None })
}
