//! An MCP server with two tools, `han_skills` and `han_discipline`. It keeps no state, so each
//! line of JSON-RPC is answered by itself.

use std::io::{self, BufRead};

use launchers::wire::MAX_PAYLOAD_BYTES;
use serde_json::{Value, json};

use super::Bridge;
use super::skills::{self, Page};
use crate::text::{closest, shortened};

/// The newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_DESCRIPTION_BYTES: usize = 300;
/// Past this many, a list has names alone.
const MAX_DESCRIBED: usize = 60;

/// `None` at the end of the input.
pub fn read_line(input: impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take(MAX_PAYLOAD_BYTES as u64 + 1).read_until(b'\n', &mut line)? > MAX_PAYLOAD_BYTES {
        let cause = format!("a message is larger than {} MiB", MAX_PAYLOAD_BYTES >> 20);
        return Err(io::Error::other(cause));
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}

/// The reply to one line, unless that needs none.
pub fn answer(bridge: &Bridge, line: &[u8]) -> Option<String> {
    let reply = match serde_json::from_slice(line) {
        _ if line.trim_ascii().is_empty() => None,
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let replies: Vec<_> = batch.iter().filter_map(|it| reply(bridge, it)).collect();
            (!replies.is_empty()).then(|| replies.into())
        }
        Ok(request) => reply(bridge, &request),
        Err(cause) => Some(error(&Value::Null, -32700, &cause.to_string())),
    };
    reply.map(|reply| format!("{reply}\n"))
}

fn reply(bridge: &Bridge, request: &Value) -> Option<Value> {
    let Some(method) = request["method"].as_str() else {
        let is_reply = request.get("result").or(request.get("error")).is_some();
        return (!is_reply).then(|| error(&request["id"], -32600, "the request has no method"));
    };
    let (id, parameters) = (request.get("id")?, &request["params"]);
    let result = match method {
        "initialize" => {
            let version =
                VERSIONS.iter().find(|&&version| parameters["protocolVersion"] == version);
            json!({
                "protocolVersion": version.unwrap_or(&VERSIONS[0]),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "defenseclaw-han", "version": env!("CARGO_PKG_VERSION") },
            })
        }
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools() }),
        "tools/call" => {
            let text = match parameters["name"].as_str() {
                Some("han_skills") => skills_tool(bridge, &parameters["arguments"]),
                Some("han_discipline") => discipline_tool(bridge, &parameters["arguments"]),
                _ => return Some(error(id, -32602, "the tools are han_skills and han_discipline")),
            };
            let is_error = text.is_err();
            let text = text.unwrap_or_else(|cause| cause);
            json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
        }
        _ => return Some(error(id, -32601, "there is no such method")),
    };
    Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

fn tools() -> [Value; 2] {
    let text = |description| json!({ "type": "string", "description": description });
    let tool = |name, description, properties| {
        let schema = json!({ "type": "object", "properties": properties, "required": ["action"] });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": true } })
    };
    [
        tool(
            "han_skills",
            "Lists the skills of the installed Han plugins, or loads one skill's guidance.",
            json!({
                "action": { "type": "string", "enum": ["list", "load"] },
                "filter": text("For list: words that a skill's name, plugin or description must have"),
                "skill": text("For load: the skill's name, or plugin/name"),
            }),
        ),
        tool(
            "han_discipline",
            "Lists the installed Han disciplines, or takes one on and works as its specialist.",
            json!({
                "action": { "type": "string", "enum": ["list", "activate"] },
                "discipline": text("For activate: the discipline's name"),
                "specialist": text("For activate: which of its specialists, if it has several"),
            }),
        ),
    ]
}

fn skills_tool(bridge: &Bridge, arguments: &Value) -> Result<String, String> {
    let skills = skills::all(bridge);
    match arguments["action"].as_str() {
        Some("list") => {
            Ok(listing(bridge, &skills, arguments["filter"].as_str().unwrap_or_default()))
        }
        Some("load") => {
            pick(bridge, &skills, arguments["skill"].as_str().ok_or("name the skill")?)?
                .text(bridge)
        }
        _ => Err("the action is list or load".into()),
    }
}

fn discipline_tool(bridge: &Bridge, arguments: &Value) -> Result<String, String> {
    let mut disciplines = skills::disciplines(bridge);
    match arguments["action"].as_str() {
        Some("list") => {
            let lines: Vec<_> = disciplines
                .map(|it| format!("- {}: {}", it.name(), skills::description_of(bridge, it)))
                .collect();
            Ok(format!("{} found\n{}", lines.len(), lines.join("\n")))
        }
        Some("activate") => {
            let name = arguments["discipline"].as_str().ok_or("name the discipline")?;
            let plugin = disciplines.find(|plugin| plugin.is(name));
            let plugin = plugin
                .ok_or_else(|| unknown(name, skills::disciplines(bridge).map(|it| it.name())))?;
            let specialists = skills::specialists(bridge, plugin);
            let role = match (arguments["specialist"].as_str(), &specialists[..]) {
                (Some(name), _) => pick(bridge, &specialists, name)?.text(bridge)?,
                (None, [only]) => only.text(bridge)?,
                (None, _) => format!("Its specialists: {}", listing(bridge, &specialists, "")),
            };
            let (name, description) = (plugin.name(), skills::description_of(bridge, plugin));
            let own = listing(bridge, &skills::of(bridge, plugin), "");
            Ok(format!(
                "Work as a specialist in {name}. {description}\n\n{role}\n\nIts skills: {own}"
            ))
        }
        _ => Err("the action is list or activate".into()),
    }
}

fn listing(bridge: &Bridge, pages: &[Page], filter: &str) -> String {
    let filter = filter.to_lowercase();
    let found = pages.iter().filter_map(|page| {
        let (name, description) = page.heading(bridge);
        let name = format!("{}/{name}", page.plugin.name());
        let all = format!("{name} {description}").to_lowercase();
        filter.split_whitespace().all(|word| all.contains(word)).then_some((name, description))
    });
    let found: Vec<_> = found.collect();
    let lines = found.iter().map(|(name, description)| match found.len() <= MAX_DESCRIBED {
        true => format!("\n- {name}: {}", shortened(description, MAX_DESCRIPTION_BYTES)),
        false => format!("\n- {name}"),
    });
    format!("{} found{}", found.len(), lines.collect::<String>())
}

/// A page goes by its file's name and by the one in its front matter.
fn pick<'p>(bridge: &Bridge, pages: &'p [Page<'p>], wanted: &str) -> Result<&'p Page<'p>, String> {
    let is = |page: &Page, name: &str| {
        wanted == name || wanted == format!("{}/{name}", page.plugin.name())
    };
    let named =
        pages.iter().filter(|page| is(page, &page.name) || is(page, &page.heading(bridge).0));
    match named.collect::<Vec<_>>()[..] {
        [] => Err(unknown(wanted, pages.iter().map(|page| page.name.as_str()))),
        [only] => Ok(only),
        ref several => {
            let names: Vec<_> =
                several.iter().map(|it| format!("{}/{}", it.plugin.name(), it.name)).collect();
            Err(format!("several have that name: {}", names.join(", ")))
        }
    }
}

fn unknown<'n>(name: &str, names: impl Iterator<Item = &'n str>) -> String {
    let name = shortened(name, MAX_DESCRIPTION_BYTES);
    let guess = closest(&name, names).map(|near| format!("; did you mean `{near}`?"));
    format!("there is no `{name}`{}", guess.unwrap_or_default())
}
