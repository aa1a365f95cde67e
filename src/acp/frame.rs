//! One line of JSON-RPC, accepted only if editor, agent and guard must all read it the same way.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufRead, Read};

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::harness::hook::{StrictValue, from_javascript};

/// Room for a pasted screenshot.
pub const MAX_BYTES: usize = 16 << 20;
const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
/// The objects whose fields decide a verdict.
const JUDGED: [&str; 4] = ["", "/params", "/params/toolCall", "/params/update"];

/// The next one has batches, and other forms of a permission request and of a turn's end.
pub const PROTOCOL_VERSION: u8 = 1;

pub const INVALID_REQUEST: i32 = -32600;
/// In the range for servers' own errors, and not one that the protocol gives a meaning.
pub const VETOED: i32 = -32050;

pub struct Frame {
    pub id: Option<Value>,
    /// `None` for a response.
    pub method: Option<String>,
    /// The parameters, the result or the error.
    pub body: Value,
    pub is_error: bool,
}

/// What can be made out of a frame that was refused.
#[derive(Default)]
pub struct Remains {
    pub id: Option<Value>,
    pub is_response: bool,
    has_method: bool,
}

/// Reads a line, but keeps no more than one byte past the limit. False at the end of the input.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    line.shrink_to(64 << 10);
    input.take(MAX_BYTES as u64 + 1).read_until(b'\n', line)?;
    if line.len() > MAX_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

impl Frame {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        if line.len() > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        // A reader that also ends lines there would see other frames than we do.
        if memchr::memchr(b'\r', line.trim_ascii()).is_some() {
            return Err("it has a carriage return inside it".into());
        }
        let StrictValue(mut frame) = from_javascript(line).map_err(|it| it.to_string())?;
        for object in JUDGED.iter().filter_map(|pointer| frame.pointer(pointer)?.as_object()) {
            let mut seen = HashSet::new();
            if let Some(key) = object.keys().find(|key| !seen.insert(folded(key))) {
                return Err(format!("the key `{key}` appears twice but for its case"));
            }
        }
        let fields = frame.as_object_mut().ok_or("it is a batch, or not a JSON object")?;
        let is_miscased = |key: &&String| ENVELOPE.iter().any(|it| it != key && *it == folded(key));
        if let Some(key) = fields.keys().find(is_miscased) {
            return Err(format!("the key `{key}` is in the wrong case"));
        }
        if fields.get("jsonrpc").is_none_or(|version| version != "2.0") {
            return Err("it is not JSON-RPC 2.0".into());
        }
        let id = fields.remove("id");
        if id.as_ref().is_some_and(|id| !is_id(id) && !id.is_null()) {
            return Err("its id is neither a string nor a number".into());
        }
        let [method, params, result, error] =
            ["method", "params", "result", "error"].map(|key| fields.remove(key));
        match (method, result, error) {
            (Some(Value::String(method)), None, None) => Ok(Self {
                id,
                method: Some(method),
                body: params.unwrap_or_default(),
                is_error: false,
            }),
            (None, result, error) if id.is_some() && result.is_some() != error.is_some() => {
                let is_error = error.is_some();
                Ok(Self { id, method: None, body: result.or(error).unwrap_or_default(), is_error })
            }
            _ => Err("it is not clearly a request, a notification or a response".into()),
        }
    }

    /// For `initialize` and its response.
    pub fn names_later_protocol(&self) -> bool {
        self.body["protocolVersion"].as_f64().is_some_and(|it| it > PROTOCOL_VERSION.into())
    }

    pub fn session(&self) -> &str {
        self.body["sessionId"].as_str().unwrap_or_default()
    }
}

impl Remains {
    pub fn of(line: &[u8]) -> Self {
        let mut remains = Self::default();
        // It is expected to fail, having seen what it could.
        let _ = serde_json::Deserializer::from_slice(line).deserialize_map(&mut remains);
        Self { is_response: remains.is_response && !remains.has_method, ..remains }
    }
}

impl<'de> Visitor<'de> for &mut Remains {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            self.has_method |= key == "method";
            self.is_response |= key == "result" || key == "error";
            if key == "id" && self.id.is_none() {
                self.id = Some(fields.next_value::<StrictValue>()?.0).filter(is_id);
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

pub fn result(id: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

pub fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

pub fn update(session: &str, update: Value) -> Value {
    let params = json!({ "sessionId": session, "update": update });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": params })
}

/// Tells the user something, in the conversation. The editor renders Markdown, and the text may
/// quote the agent, so it goes in an indented code block.
pub fn notice(session: &str, text: &str) -> Value {
    let text = format!("\n\n    {}\n\n", crate::text::printable(text));
    let content = json!({ "type": "text", "text": text });
    update(session, json!({ "sessionUpdate": "agent_message_chunk", "content": content }))
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

/// Both ways, because Go's decoder also takes the long s for an `s`.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed() {
        let seeds = [
            r#"{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file","params":{"sessionId":"s","path":"/a"}}"#,
            r#"{"jsonrpc":"2.0","id":"x","result":{"outcome":{"optionId":"a"}}}"#,
        ];
        crate::fuzzing::fuzz(&seeds, |line| drop((Frame::parse(line), Remains::of(line))));
    }
}
