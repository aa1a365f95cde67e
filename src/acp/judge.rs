//! Decides what becomes of one frame: it passes, or valid frames of ours take its place.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use launchers::wire::host::HostReply;
use serde_json::{Value, json};

use super::actions;
use super::frame::{self, Frame, INVALID_REQUEST, PROTOCOL_VERSION, Remains, VETOED};
use super::sessions::Sessions;
use crate::connector::settings::Mode;
use crate::gateway::host::client::Link;
use crate::gateway::host::{Question, Weight};
use crate::policy::Action;

/// So that a stream does not start a gateway that cannot run once for every word.
const RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Editor,
    Agent,
}

/// The frames to send instead of the one that was stopped.
#[derive(Default)]
pub struct Veto {
    pub to_sender: Vec<Value>,
    pub to_receiver: Vec<Value>,
}

/// Judges the frames that one side sends.
pub struct Judge {
    sender: Side,
    mode: Mode,
    link: Link,
    sessions: Arc<Mutex<Sessions>>,
    outage: Option<(Instant, String)>,
}

impl Judge {
    pub fn new(sender: Side, mode: Mode, link: Link, sessions: Arc<Mutex<Sessions>>) -> Self {
        Self { sender, mode, link, sessions, outage: None }
    }

    pub fn judge(&mut self, line: &[u8]) -> Option<Veto> {
        if line.len() <= frame::MAX_BYTES && line.trim_ascii().is_empty() {
            return None;
        }
        let frame = match Frame::parse(line) {
            Ok(frame) => frame,
            Err(cause) => return Some(self.refuse(line, cause)),
        };
        match self.sender {
            Side::Editor => self.sessions().hear_editor(&frame),
            Side::Agent => {
                let unasked = self.sessions().hear_agent(&frame);
                if let Some(action) = unasked.and_then(|call| actions::of_tool_call(&call).ok()) {
                    self.ask(&frame, Ok(action), Weight::Past);
                }
            }
        }
        let Some(method) = frame.method.as_deref() else { return self.response(&frame) };
        match (self.sender, method) {
            (Side::Editor, "initialize") if frame.names_later_protocol() => Some(lowered(&frame)),
            (Side::Editor, "session/prompt") => self.prompt(&frame),
            (Side::Editor, _) if method.starts_with('_') => {
                let action = actions::of_editor_extension(method, &frame.body);
                let reason = self.objection(&frame, Ok(action), Weight::Call)?;
                Some(Veto { to_sender: failure(&frame, &reason), ..Veto::default() })
            }
            (Side::Editor, _)
            | (_, "$/cancel_request" | "auth/status_update" | "quota/status_update") => None,
            (Side::Agent, "session/update") => self.output(&frame),
            (Side::Agent, "session/request_permission") => self.permission(&frame),
            (Side::Agent, _) => self.call(&frame, method),
        }
    }

    fn response(&mut self, frame: &Frame) -> Option<Veto> {
        if self.sender == Side::Editor {
            return None;
        }
        if !self.sessions().is_output(frame) {
            return frame.names_later_protocol().then(|| {
                let reason = format!(
                    "DefenseClaw guards version {PROTOCOL_VERSION} of the protocol, which this agent does not speak."
                );
                Veto { to_receiver: failure(frame, &reason), ..Veto::default() }
            });
        }
        let action = Action::Output { text: actions::text_in(&frame.body) };
        let reason = self.objection(frame, Ok(action), Weight::Chatter)?;
        Some(Veto { to_receiver: failure(frame, &reason), ..Veto::default() })
    }

    fn prompt(&mut self, frame: &Frame) -> Option<Veto> {
        let text = actions::text_in(&frame.body["prompt"]);
        let reason = self.objection(frame, Ok(Action::Prompt { text }), Weight::Call)?;
        let mut to_sender = vec![frame::notice(frame.session(), &reason)];
        to_sender.extend(reply(frame, json!({ "stopReason": "end_turn" })));
        Some(Veto { to_sender, ..Veto::default() })
    }

    fn output(&mut self, frame: &Frame) -> Option<Veto> {
        let update = &frame.body["update"];
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        let is_streamed = kind.ends_with("_chunk") && kind != "user_message_chunk";
        let chunk = update["content"]["text"].as_str().filter(|_| is_streamed);
        let text = match chunk {
            Some(_) if self.sessions().get(frame.session()).is_muted => {
                return Some(Veto::default());
            }
            Some(chunk) => self.sessions().get(frame.session()).extend(chunk),
            None => actions::text_in(update),
        };
        let HostReply { status, message } =
            self.ask(frame, Ok(Action::Output { text }), Weight::Chatter);
        if chunk.is_some() && !message.is_empty() {
            let mut sessions = self.sessions();
            let session = sessions.get(frame.session());
            (session.tail, session.is_muted) = (String::new(), status != 0);
        }
        if status == 0 {
            return None;
        }
        let mut to_receiver = vec![frame::notice(frame.session(), &message)];
        if matches!(kind, "tool_call" | "tool_call_update") {
            // The editor must still learn that the call began or ended.
            let mut bare = json!({ "title": "Withheld by DefenseClaw" });
            for field in ["sessionUpdate", "toolCallId", "status"] {
                update.get(field).inspect(|value| bare[field] = (*value).clone());
            }
            to_receiver.push(frame::update(frame.session(), bare));
        }
        Some(Veto { to_receiver, ..Veto::default() })
    }

    fn permission(&mut self, frame: &Frame) -> Option<Veto> {
        let news = frame.body.get("toolCall").ok_or("it names no tool call".to_owned());
        let action = news.and_then(|news| {
            let call = self.sessions().merged_call(frame, news).clone();
            actions::of_tool_call(&call).map_err(|error| error.to_string())
        });
        let reason = self.objection(frame, action, Weight::Permission)?;
        let mut options = frame.body["options"].as_array().into_iter().flatten();
        let outcome = match options.find(|option| option["kind"] == "reject_once") {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
        Some(Veto {
            to_sender: reply(frame, json!({ "outcome": outcome })),
            to_receiver: vec![frame::notice(frame.session(), &reason)],
        })
    }

    fn call(&mut self, frame: &Frame, method: &str) -> Option<Veto> {
        let known = self.sessions().background(frame);
        let action = actions::of_call(method, &frame.body, &known).map_err(|it| it.to_string());
        let is_chatter =
            actions::is_routine(method) || (frame.id.is_none() && method.starts_with('_'));
        let weight = if is_chatter { Weight::Chatter } else { Weight::Call };
        let reason = self.objection(frame, action, weight)?;
        let to_sender = match method {
            "elicitation/create" => reply(frame, json!({ "action": "decline" })),
            _ => failure(frame, &reason),
        };
        let is_news = !is_chatter && !frame.session().is_empty();
        let notice = is_news.then(|| frame::notice(frame.session(), &reason));
        Some(Veto { to_sender, to_receiver: notice.into_iter().collect() })
    }

    /// In every mode, because we could not even say truthfully what passed.
    fn refuse(&mut self, line: &[u8], cause: String) -> Veto {
        let reason = format!("DefenseClaw refused a message, because {cause}.");
        let (mode, method, action) = (Mode::Action, "unreadable".into(), Err(cause));
        self.put(&Question { mode, method, cwd: None, action, weight: Weight::Call });
        let Remains { id, is_response, .. } = Remains::of(line);
        // To answer a stray line of text could draw another, for ever.
        let is_json = matches!(line.trim_ascii_start().first(), Some(b'{' | b'['));
        let error =
            is_json.then(|| frame::error(&id.unwrap_or_default(), INVALID_REQUEST, &reason));
        let error = error.into_iter().collect();
        // Whoever waits for a response gets the error in its place.
        match is_response {
            true => Veto { to_receiver: error, ..Veto::default() },
            false => Veto { to_sender: error, ..Veto::default() },
        }
    }

    fn objection(
        &mut self,
        frame: &Frame,
        action: Result<Action, String>,
        weight: Weight,
    ) -> Option<String> {
        let reply = self.ask(frame, action, weight);
        (reply.status != 0).then_some(reply.message)
    }

    fn ask(&mut self, frame: &Frame, action: Result<Action, String>, weight: Weight) -> HostReply {
        let cwd = self.sessions().folder_of(frame.session());
        let cwd = cwd.or_else(|| std::env::current_dir().ok());
        let method = frame.method.as_deref().unwrap_or("response").into();
        self.put(&Question { mode: self.mode, method, cwd, action, weight })
    }

    fn put(&mut self, question: &Question) -> HostReply {
        let message = match self.outage.take().filter(|it| it.0.elapsed() < RETRY_DELAY) {
            Some(outage) => self.outage.insert(outage).1.clone(),
            None => match self.link.ask(question) {
                Ok(reply) => return reply,
                Err(error) => {
                    let message = format!("DefenseClaw could not judge this: {error}.");
                    launchers::report(&message);
                    self.outage.insert((Instant::now(), message)).1.clone()
                }
            },
        };
        HostReply { status: u8::from(self.mode == Mode::Action), message }
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The editor's `initialize` with our version, so that the two settle on a protocol that we can judge.
fn lowered(initialize: &Frame) -> Veto {
    let mut params = initialize.body.clone();
    params["protocolVersion"] = PROTOCOL_VERSION.into();
    let request =
        json!({ "jsonrpc": "2.0", "id": initialize.id, "method": "initialize", "params": params });
    Veto { to_receiver: vec![request], ..Veto::default() }
}

/// Nothing for a notification.
fn reply(frame: &Frame, result: Value) -> Vec<Value> {
    frame.id.as_ref().map(|id| frame::result(id, result)).into_iter().collect()
}

fn failure(frame: &Frame, reason: &str) -> Vec<Value> {
    frame.id.iter().map(|id| frame::error(id, VETOED, reason)).collect()
}
