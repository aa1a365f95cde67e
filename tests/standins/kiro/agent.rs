//! Finds an agent, and runs its hooks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde::Deserialize;
use serde_json::Value;

use crate::{has_fault, home, listed};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Agent {
    name: String,
    hooks: BTreeMap<Event, Vec<Hook>>,
    /// What the hooks of the last event printed, if they succeeded.
    #[serde(skip)]
    pub printed: RefCell<String>,
    #[serde(rename = "description")]
    _description: String,
    #[serde(rename = "tools")]
    _tools: Vec<String>,
    #[serde(rename = "includeMcpJson")]
    _include_mcp_json: bool,
    #[serde(rename = "mcpServers")]
    _mcp_servers: BTreeMap<String, Value>,
    #[serde(rename = "resources")]
    _resources: Vec<String>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
enum Event {
    AgentSpawn,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hook {
    command: String,
    matcher: Option<String>,
    timeout_ms: Option<u64>,
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Kiro caches a success whatever the tool's input.
    #[serde(default)]
    cache_ttl_seconds: u64,
    #[serde(skip)]
    has_succeeded: std::cell::Cell<bool>,
}

impl Agent {
    /// The agent of that name, or else the default one, with the hooks that the engine would run.
    pub fn load(name: Option<&str>, is_v2: bool) -> Self {
        let settings = fs::read(home().join(".kiro/settings/cli.json")).unwrap_or_default();
        let settings: Value = serde_json::from_slice(&settings).unwrap_or_default();
        let agent = name.or(settings["chat.defaultAgent"].as_str()).and_then(Self::find);
        let agent = agent.unwrap_or(serde_json::json!({ "hooks": {} }));
        serde_json::from_value(if is_v2 { agent } else { listed::for_v3(agent) }).unwrap()
    }

    fn find(name: &str) -> Option<Value> {
        let user = env::var_os("KIRO_HOME").map_or(home().join(".kiro"), PathBuf::from);
        let folders = match env::var_os("KIRO_AGENT_CONFIG_DIR") {
            Some(only) if !has_fault("reads-planted-agents") => vec![only.into()],
            _ => vec![PathBuf::from(".kiro/agents"), user.join("agents")],
        };
        let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let agents =
            files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok());
        agents.map(listed::for_v2).find(|it| Self::deserialize(it).is_ok_and(|it| it.name == name))
    }

    /// Gives the reason if a hook exits with 2.
    pub fn fire(&self, event: &str, mut payload: Value) -> Option<String> {
        payload["hook_event_name"] = event.into();
        payload["cwd"] = env::current_dir().unwrap().to_str().into();
        payload["session_id"] = "standin".into();
        self.printed.take();
        let hooks = self.hooks.get(&serde_json::from_value(event.into()).unwrap())?;
        let applies = |hook: &&Hook| match (&hook.matcher, payload["tool_name"].as_str()) {
            (Some(glob), Some(tool)) => {
                globset::Glob::new(glob).unwrap().compile_matcher().is_match(tool)
            }
            _ => true,
        };
        let reasons = hooks.iter().filter(applies).map(|hook| hook.run(&payload, &self.printed));
        reasons.fold(None, Option::or)
    }
}

impl Hook {
    fn run(&self, payload: &Value, printed: &RefCell<String>) -> Option<String> {
        if self.cache_ttl_seconds > 0 && self.has_succeeded.get() {
            return None;
        }
        let seconds = (self.timeout_ms.unwrap_or(10_000) as f64 / 1000.0).to_string();
        let mut command = Command::new("timeout");
        command.args(["--foreground", "-s", "KILL", &seconds, "bash", "-c", &self.command]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(payload.to_string().as_bytes());
        let output = child.wait_with_output().unwrap();
        self.has_succeeded.set(output.status.success());
        if output.status.success() {
            printed.borrow_mut().push_str(&String::from_utf8_lossy(&output.stdout));
        }
        (output.status.code() == Some(2)).then(|| String::from_utf8_lossy(&output.stderr).into())
    }
}
