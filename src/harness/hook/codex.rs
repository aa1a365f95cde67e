//! Codex's tools. A hook names one that lies in a namespace by both, with nothing between them.

use serde_json::Value;

use super::{HookError, Input};
use crate::policy::{Action, Capability};

const SEARCHES: [&str; 3] = ["search_query", "image_query", "literature_search_query"];
const VISITS: [&str; 3] = ["open", "find", "screenshot"];
/// Of the tools that talk to subagents. The model decides which one Codex offers.
const AGENT_NAMESPACES: [&str; 2] = ["collaboration", "multi_agent_v1"];

pub fn action(tool: &str, input: &Input) -> Result<Option<Action>, HookError> {
    if let Some(name) = tool.strip_prefix("mcp__") {
        // Codex has turned the server's hyphens into underscores, as rules do for a joined name.
        return Ok(Some(input.mcp(name.replacen("__", "_", 1))));
    }
    Ok(Some(match tool {
        "Bash" => input.shell()?,
        "apply_patch" => patch(input.required("command")?)?,
        "view_image" => Action::Read { paths: input.paths()? },
        "webrun" => web(input),
        // Managed hooks also run for a subagent's calls.
        "spawn_agent" | "collaborationspawn_agent" => {
            input.subagent(input.text("agent_type").unwrap_or("default"), true)
        }
        "read_mcp_resource" => input.mcp(format!("{}/{tool}", input.required("server")?)),
        "clockcurr_time"
        | "clocksleep"
        | "create_goal"
        | "get_goal"
        | "update_goal"
        | "update_plan"
        | "list_agent_models"
        | "list_mcp_resources"
        | "list_mcp_resource_templates"
        | "request_user_input"
        | "request_user_input_async"
        | "send_message_to_user_async"
        | "wait" => input.uses(Capability::UtilityTool, tool),
        _ if AGENT_NAMESPACES.iter().any(|namespace| tool.starts_with(namespace)) => {
            input.uses(Capability::UtilityTool, tool)
        }
        _ => return Ok(None),
    }))
}

fn patch(text: &str) -> Result<Action, HookError> {
    let (mut written, mut removed, mut content) = (Vec::new(), Vec::new(), String::new());
    for line in text.lines() {
        // Codex trims a line before it looks for these.
        match line.trim().strip_prefix("*** ").and_then(|header| header.split_once(": ")) {
            Some(("Add File" | "Update File", path)) => written.push(path.to_owned()),
            Some(("Delete File", path)) => removed.push(path.to_owned()),
            Some(("Move to", path)) => {
                removed.extend(written.last().cloned());
                written.push(path.to_owned());
            }
            _ => content.extend(line.strip_prefix('+').into_iter().flat_map(|added| [added, "\n"])),
        }
    }
    Ok(match (written.is_empty(), removed.is_empty()) {
        (true, true) => return Err(HookError::Field("path")),
        (true, false) => Action::Delete { paths: removed },
        (false, true) => Action::Write { paths: written, content },
        (false, false) => Action::Several(vec![
            Action::Write { paths: written, content },
            Action::Delete { paths: removed },
        ]),
    })
}

/// One call can search and open pages at once. A page that is named by an earlier result has no
/// address that we could judge, so only a rule on every host covers it.
fn web(input: &Input) -> Action {
    let texts = |lists: [&'static str; 3], field: &'static str| {
        let items = lists.into_iter().filter_map(|list| input.get(list).as_array()).flatten();
        items.filter_map(move |item| item.get(field).and_then(Value::as_str))
    };
    let searches = texts(SEARCHES, "q").map(|query| Action::new(Capability::WebSearch, query));
    let clicks = input.get("click").as_array().map(|_| "a-search-result");
    let visits =
        texts(VISITS, "ref_id").chain(clicks).map(|page| Action::new(Capability::WebFetch, page));
    let whole = input.uses(Capability::UtilityTool, "web");
    Action::Several(searches.chain(visits).chain([whole]).collect())
}
