//! Claude Code's tools.

use super::{HookError, Input};
use crate::policy::{Action, Capability};
use crate::text::quoted;

/// They touch only the agent and its conversation.
const UTILITIES: &[&str] = &[
    "AskUserQuestion",
    "BashOutput",
    "CronCreate",
    "CronDelete",
    "CronList",
    "EnterPlanMode",
    "ExitPlanMode",
    "KillShell",
    "ListAgents",
    "ProposeGoal",
    "ReadNotifications",
    "RefreshMcpTools",
    "ReportFindings",
    "ScheduleWakeup",
    "SendMessage",
    "StructuredOutput",
    "SubagentHandback",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoRead",
    "TodoWrite",
    "ToolSearch",
    "WaitForMcpServers",
];

pub fn action(tool: &str, input: &Input) -> Result<Option<Action>, HookError> {
    if let Some(name) = tool.strip_prefix("mcp__") {
        return Ok(Some(input.mcp(name.replacen("__", "/", 1))));
    }
    Ok(Some(match tool {
        "Bash" => input.shell()?,
        "Monitor" if input.text("command").is_some() => input.shell()?,
        "Monitor" => {
            let url = input.get("ws")["url"].as_str().ok_or(HookError::Field("command"))?;
            Action::Fetch { url: url.into(), input: input.whole() }
        }
        "PowerShell" => input.powershell()?,
        "Read" | "NotebookRead" => Action::Read { paths: input.paths()? },
        "LS" | "LSP" => input.search(&[])?,
        "Glob" => input.search(&["pattern"])?,
        "Grep" => input.search(&["glob"])?,
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => input.write(input.paths()?)?,
        "WebFetch" => input.fetch()?,
        "WebSearch" => input.uses(Capability::WebSearch, input.required("query")?),
        // Managed hooks also run for a subagent's calls, unless it is in the vendor's cloud.
        "Agent" | "Task" => {
            let agent = input.text("subagent_type").unwrap_or("general-purpose");
            input.subagent(agent, input.text("isolation") != Some("remote"))
        }
        "Workflow" => input.subagent("workflow", true),
        "RemoteTrigger" => match input.required("action")? {
            "list" | "get" | "list_runs" | "get_run_log" => {
                input.uses(Capability::UtilityTool, tool)
            }
            _ => input.subagent("remote", false),
        },
        "EnterWorktree" => match input.text("path") {
            Some(path) => Action::new(Capability::FsRead, path),
            None => worktree(&format!("add {}", quoted(input.text("name").unwrap_or("new")))),
        },
        "ExitWorktree" => match (input.required("action")?, input.get("discard_changes") == true) {
            ("keep", _) => input.uses(Capability::UtilityTool, tool),
            (_, true) => worktree("remove --force"),
            (_, false) => worktree("remove"),
        },
        "Skill" | "SlashCommand" => {
            let name = input.required("skill").or_else(|_| input.required("command"))?;
            input.uses(Capability::Skill, name.trim_start_matches('/'))
        }
        "ListMcpResourcesTool" | "ReadMcpResourceTool" | "ReadMcpResourceDirTool" => {
            input.mcp(format!("{}/{tool}", input.text("server").unwrap_or_default()))
        }
        _ if UTILITIES.contains(&tool) => input.uses(Capability::UtilityTool, tool),
        _ => return Ok(None),
    }))
}

/// The tool runs git, so rules on `git worktree *` cover it.
fn worktree(arguments: &str) -> Action {
    Action::new(Capability::Shell, &format!("git worktree {arguments}"))
}
