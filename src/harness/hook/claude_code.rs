//! Claude Code's tools.

use super::{HookError, Input};
use crate::policy::{Action, Capability};

pub fn action(tool: &str, input: &Input) -> Result<Option<Action>, HookError> {
    if let Some(name) = tool.strip_prefix("mcp__") {
        return Ok(Some(input.mcp(name.replacen("__", "/", 1))));
    }
    Ok(Some(match tool {
        "Bash" => input.shell()?,
        "Monitor" if input.text("command").is_some() => input.shell()?,
        "PowerShell" => input.powershell()?,
        "Read" | "NotebookRead" => Action::Read { paths: input.paths()? },
        "LS" | "LSP" => input.search(&[])?,
        "Glob" => input.search(&["pattern"])?,
        "Grep" => input.search(&["glob"])?,
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => input.write(input.paths()?)?,
        "WebFetch" => input.fetch()?,
        "WebSearch" => input.uses(Capability::WebSearch, input.required("query")?),
        // Managed hooks also run for a subagent's calls.
        "Agent" | "Task" => Action::Subagent {
            agents: vec![input.text("subagent_type").unwrap_or("general-purpose").into()],
            hooked: true,
            input: input.whole(),
        },
        "Skill" | "SlashCommand" => {
            let name = input.required("skill").or_else(|_| input.required("command"))?;
            input.uses(Capability::Skill, name.trim_start_matches('/'))
        }
        "ListMcpResourcesTool" | "ReadMcpResourceTool" => {
            input.mcp(format!("{}/{tool}", input.text("server").unwrap_or_default()))
        }
        "AskUserQuestion" | "BashOutput" | "EnterPlanMode" | "ExitPlanMode" | "KillShell"
        | "TaskCreate" | "TaskGet" | "TaskList" | "TaskOutput" | "TaskStop" | "TaskUpdate"
        | "TodoRead" | "TodoWrite" | "ToolSearch" => input.uses(Capability::UtilityTool, tool),
        _ => return Ok(None),
    }))
}
