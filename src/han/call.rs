//! One hook call, read from any engine's payload.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use launchers::wire::MAX_PAYLOAD_BYTES;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Event;
use super::tool::Tool;
use crate::harness::hook::{self, HookError};
use crate::policy::Action;

/// The fields of Claude Code's tools, which plugins read, and what Kiro's engines call them.
const RENAMED: [(&str, &[&str]); 3] = [
    ("content", &["file_text", "text"]),
    ("old_string", &["oldStr", "old_str"]),
    ("new_string", &["newStr", "new_str"]),
];

pub const V3_SESSION_PREFIX: &str = "sess_";

type Fields = BTreeMap<String, Box<RawValue>>;

pub struct Call {
    pub event: Event,
    pub session: Option<String>,
    pub cwd: Option<PathBuf>,
    pub prompt: String,
    pub tool: Tool,
    fields: Fields,
}

impl Call {
    /// The payload need not name its event.
    pub fn parse(connector: &str, event: Event, payload: &[u8]) -> Result<Self, HookError> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(HookError::TooLarge);
        }
        let payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
        let is_blank = !event.has_tool() && payload.trim_ascii().is_empty();
        let mut fields = if is_blank { Fields::new() } else { serde_json::from_slice(payload)? };
        fields.insert("hook_event_name".into(), to_raw_value(event.in_han())?);

        let text = |name: &str| serde_json::from_str::<String>(fields.get(name)?.get()).ok();
        let (session, cwd) = (text("session_id"), text("cwd"));
        let (mut prompt, mut tool) = (String::new(), Tool::default());
        match hook::parse(connector, &serde_json::to_vec(&fields)?) {
            Ok(hook) => match (hook.action, hook.tool) {
                (Some(Action::Prompt { text }), _) => prompt = text,
                (Some(action), Some(name)) => tool = Tool::new(&name, &action, replaces(&fields)),
                _ => {}
            },
            Err(HookError::Field(_)) => {}
            Err(error) => return Err(error),
        }
        let [session, cwd] = [session, cwd].map(|text| text.filter(|text| !text.is_empty()));
        Ok(Self { event, session, cwd: cwd.map(Into::into), prompt, tool, fields })
    }

    pub fn is_from_v3(&self) -> bool {
        self.session.as_ref().is_some_and(|id| id.starts_with(V3_SESSION_PREFIX))
    }

    /// What a hook reads: the payload, with the names and fields that Claude Code would have sent.
    pub fn for_hooks(
        &self,
        event: Event,
        session: &str,
        cwd: &Path,
        file: Option<&Path>,
    ) -> Vec<u8> {
        let mut added = json!({ "hook_event_name": event.in_han(), "session_id": session });
        added["cwd"] = cwd.to_string_lossy().into();
        let input = self.fields.get("tool_input").map(|input| serde_json::from_str(input.get()));
        if let Some(Ok(Value::Object(mut input))) = input {
            for (name, others) in RENAMED {
                if let Some(value) = others.iter().find_map(|&other| input.get(other)).cloned() {
                    input.entry(name).or_insert(value);
                }
            }
            input.extend(file.map(|file| ("file_path".into(), file.to_string_lossy().into())));
            added["tool_input"] = input.into();
        }
        if !self.tool.name().is_empty() {
            added["tool_name"] = self.tool.name().into();
        }
        let mut fields = self.fields.clone();
        fields.extend(serde_json::from_str::<Fields>(&added.to_string()).unwrap_or_default());
        serde_json::to_vec(&fields).unwrap_or_default()
    }
}

fn replaces(fields: &Fields) -> bool {
    let input = fields.get("tool_input").map(|input| serde_json::from_str(input.get()));
    let input: BTreeMap<String, &RawValue> = input.and_then(Result::ok).unwrap_or_default();
    RENAMED[1].1.iter().any(|&name| input.contains_key(name))
}
