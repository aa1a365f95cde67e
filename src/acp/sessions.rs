//! What earlier frames said that later verdicts depend on. Each list forgets its oldest entries.

use std::collections::VecDeque;
use std::path::PathBuf;

use serde_json::Value;

use super::frame::Frame;

const MAX_REMEMBERED: usize = 256;
/// Longer than any secret needs to be before it is recognised.
const TAIL_BYTES: usize = 256;
/// Our own mark on a call.
const ASKED: &str = "asked";
const CALL_FIELDS: [&str; 7] =
    ["title", "name", "kind", "rawInput", "locations", "content", "_meta"];

#[derive(Default)]
pub struct Sessions {
    /// The folders of the sessions that the editor has asked for, by request id.
    opening: Recent<PathBuf>,
    /// The ids of the editor's extension requests that have no answer yet.
    extensions: Recent<()>,
    sessions: Recent<Session>,
    /// The folder of the session that was last given a prompt.
    active: Option<PathBuf>,
    /// A request for permission may give only the id of a call that was announced before.
    calls: Recent<Value>,
    /// The names of the MCP servers that the editor provides, by their ids.
    mcp_servers: Recent<String>,
}

/// What a call of the agent's means without saying it.
pub struct Background {
    pub workdir: Option<String>,
    pub mcp_server: Option<String>,
}

#[derive(Default)]
pub struct Session {
    cwd: Option<PathBuf>,
    is_subagent: bool,
    /// Where the agent has put a subagent. Its terminals start there, but its policy is its parent's.
    workdir: Option<String>,
    /// The end of the text streamed so far, in which a secret may have begun.
    pub tail: String,
    /// A secret has been stopped in mid-stream, and what follows may be the rest of it.
    pub is_muted: bool,
}

struct Recent<T>(VecDeque<(String, T)>);

impl Sessions {
    pub fn get(&mut self, id: &str) -> &mut Session {
        self.sessions.entry(id)
    }

    /// The folder whose policy applies. A session that nobody announced is taken for a subagent's.
    pub fn folder_of(&mut self, id: &str) -> Option<PathBuf> {
        self.get(id).cwd.clone().or_else(|| self.active.clone())
    }

    pub fn background(&mut self, call: &Frame) -> Background {
        let server = call.body["serverId"].as_str().and_then(|id| self.mcp_servers.get(id));
        Background {
            mcp_server: server.cloned(),
            workdir: self.get(call.session()).workdir.clone(),
        }
    }

    /// Whether the editor may show this response of the agent's.
    pub fn is_output(&mut self, response: &Frame) -> bool {
        let request = response.id.as_ref().and_then(|id| self.extensions.take(&id.to_string()));
        request.is_some() || response.is_error
    }

    pub fn hear_editor(&mut self, frame: &Frame) {
        for server in frame.body["mcpServers"].as_array().into_iter().flatten() {
            if let Some((id, name)) = server["serverId"].as_str().zip(server["name"].as_str()) {
                *self.mcp_servers.entry(id) = name.into();
            }
        }
        let cwd = frame.body["cwd"].as_str().map(PathBuf::from);
        match (frame.method.as_deref(), &frame.id, cwd) {
            (Some("session/new" | "session/fork"), Some(id), Some(cwd)) => {
                *self.opening.entry(&id.to_string()) = cwd;
            }
            (Some("session/load" | "session/resume"), _, cwd) => {
                self.get(frame.session()).cwd = cwd
            }
            (Some("session/prompt"), ..) => {
                self.active = self.folder_of(frame.session());
                self.get(frame.session()).start_turn();
            }
            (Some(method), Some(id), _) if method.starts_with('_') => {
                self.extensions.entry(&id.to_string());
            }
            _ => {}
        }
    }

    /// Gives a tool call that has now run, if the agent never asked permission for it.
    pub fn hear_agent(&mut self, frame: &Frame) -> Option<Value> {
        let update = &frame.body["update"];
        match (frame.method.as_deref(), &frame.id, update["sessionUpdate"].as_str()) {
            (None, Some(id), _) => {
                if let Some(cwd) = self.opening.take(&id.to_string()).filter(|_| !frame.is_error) {
                    self.get(frame.session()).cwd = Some(cwd);
                }
            }
            // A loaded session replays its turns.
            (Some("session/update"), _, Some("user_message_chunk")) => {
                self.get(frame.session()).start_turn();
            }
            (Some("session/update"), _, Some("subagent_update")) => {
                self.adopt(frame.session(), update["sessionId"].as_str()?, update.get("cwd"));
            }
            (Some("session/update"), _, Some("tool_call" | "tool_call_update")) => {
                self.merged_call(frame, update);
                if matches!(update["status"].as_str(), Some("completed" | "failed")) {
                    let call = self.calls.take(&call_key(frame, update))?;
                    return (update["status"] == "completed" && call[ASKED].is_null())
                        .then_some(call);
                }
            }
            (Some("session/request_permission"), ..) => {
                self.calls.entry(&call_key(frame, &frame.body["toolCall"]))[ASKED] = true.into();
            }
            _ => {}
        }
        None
    }

    /// `stated` is the child's folder, null for its parent's, or `None` for no change.
    fn adopt(&mut self, parent: &str, child: &str, stated: Option<&Value>) {
        let (cwd, inherited) = (self.folder_of(parent), self.get(parent).workdir.clone());
        let child = self.get(child);
        if child.cwd.is_none() {
            (child.cwd, child.is_subagent) = (cwd, true);
        }
        if child.is_subagent {
            let own = stated.map_or(child.workdir.take(), |it| it.as_str().map(String::from));
            child.workdir = own.or(inherited);
        }
    }

    /// All that is known of a tool call, with `news` applied.
    pub fn merged_call(&mut self, frame: &Frame, news: &Value) -> &Value {
        let call = self.calls.entry(&call_key(frame, news));
        for field in CALL_FIELDS.into_iter().filter(|field| !news[field].is_null()) {
            call[field] = news[field].clone();
        }
        call
    }
}

impl Session {
    fn start_turn(&mut self) {
        (self.tail, self.is_muted) = Default::default();
    }

    /// The streamed text that ends with `chunk`.
    pub fn extend(&mut self, chunk: &str) -> String {
        let text = std::mem::take(&mut self.tail) + chunk;
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..];
        // Half a word could look like the start of a key.
        let whole_words = tail.trim_start_matches(|it: char| it.is_ascii_alphanumeric());
        self.tail = if tail.len() < text.len() { whole_words } else { tail }.into();
        text
    }
}

fn call_key(frame: &Frame, call: &Value) -> String {
    format!("{} {}", frame.session(), call["toolCallId"])
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Default> Recent<T> {
    fn get(&self, key: &str) -> Option<&T> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    fn take(&mut self, key: &str) -> Option<T> {
        Some(self.0.remove(self.0.iter().position(|(known, _)| known == key)?)?.1)
    }

    fn entry(&mut self, key: &str) -> &mut T {
        let value = self.take(key).unwrap_or_default();
        self.0.truncate(MAX_REMEMBERED - 1);
        self.0.push_front((key.into(), value));
        &mut self.0[0].1
    }
}
