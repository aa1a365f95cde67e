//! Reads an agent's hook payload into an event with a typed action.

mod claude_code;
mod codex;
mod input;
mod json;
mod kiro;

use std::path::PathBuf;

use launchers::wire::MAX_PAYLOAD_BYTES;
use miette::Diagnostic;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::input::Input;
pub use self::json::{StrictValue, from_javascript};
pub use self::kiro::action as kiro_action;
use crate::policy::Action;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum HookError {
    #[error("unknown connector `{0}`")]
    #[diagnostic(help("use kiro, claudecode, codex or shell"))]
    UnknownConnector(String),
    #[error("the hook payload is larger than {} MiB", MAX_PAYLOAD_BYTES >> 20)]
    #[diagnostic(help("split the call into smaller ones"))]
    TooLarge,
    #[error("the hook payload is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the hook payload is not a JSON object")]
    NotAnObject,
    #[error("the hook payload names no tool")]
    NoTool,
    #[error("the call has no usable `{0}`")]
    Field(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Prompt,
    BeforeTool,
    AfterTool,
    Other,
}

#[derive(Debug)]
pub struct HookEvent {
    /// As the agent sent it.
    pub name: String,
    pub stage: Stage,
    pub tool: Option<String>,
    pub session: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Present at every stage but [`Stage::Other`].
    pub action: Option<Action>,
    /// Equal for the events before and after one tool call.
    pub call: Option<[u8; 32]>,
}

/// Other fields, such as a tool's result, are skipped without being stored.
#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    session_id: Option<String>,
    cwd: Option<PathBuf>,
    prompt: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<StrictValue>,
    tool_use_id: Option<String>,
}

/// Gives the action of a tool that it knows.
type Adapter = fn(&str, &Input) -> Result<Option<Action>, HookError>;

pub fn parse(connector: &str, payload: &[u8]) -> Result<HookEvent, HookError> {
    let adapters: &[Adapter] = match connector {
        "kiro" => &[kiro::action],
        "claudecode" => &[claude_code::action],
        "codex" => &[codex::action],
        "shell" => &[claude_code::action, kiro::action],
        _ => return Err(HookError::UnknownConnector(connector.to_owned())),
    };
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(HookError::TooLarge);
    }
    let payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
    // Serde would also fill a struct from an array.
    if !payload.trim_ascii_start().starts_with(b"{") {
        return Err(HookError::NotAnObject);
    }
    let payload: Payload = from_javascript(payload)?;
    let stage = payload.stage();
    let (action, call) = match stage {
        Stage::Other => (None, None),
        Stage::Prompt => (Some(Action::Prompt { text: payload.prompt.unwrap_or_default() }), None),
        Stage::BeforeTool | Stage::AfterTool => {
            let tool = payload.tool_name.as_deref().filter(|name| !name.is_empty());
            let tool = tool.ok_or(HookError::NoTool)?;
            let input = Input::new(payload.tool_input.map_or(Value::Null, |input| input.0));
            let known = adapters.iter().find_map(|adapter| adapter(tool, &input).transpose());
            let action = match known {
                // The tool has run by now, and a result with no allowed call must still be noticed.
                Some(Err(_)) if stage == Stage::AfterTool => input.unknown(tool),
                known => known.transpose()?.unwrap_or_else(|| input.unknown(tool)),
            };
            let call = match payload.tool_use_id {
                Some(id) => Sha256::digest(id).into(),
                None => action.fingerprint(),
            };
            (Some(action), Some(call))
        }
    };
    let Payload { hook_event_name: name, tool_name: tool, session_id: session, cwd, .. } = payload;
    Ok(HookEvent { name, stage, tool, session, cwd, action, call })
}

impl Payload {
    fn stage(&self) -> Stage {
        let is = |name: &str| self.hook_event_name.eq_ignore_ascii_case(name);
        if is("PostToolUse") || is("PostToolUseFailure") {
            Stage::AfterTool
        } else if is("PreToolUse") || self.tool_name.is_some() || self.tool_input.is_some() {
            Stage::BeforeTool
        } else if is("UserPromptSubmit") {
            Stage::Prompt
        } else {
            Stage::Other
        }
    }
}

#[cfg(test)]
mod tests;
