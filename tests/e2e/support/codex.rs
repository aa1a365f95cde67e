//! A scripted model for the real Codex.

use serde_json::json;

use super::endpoint::{Answer, Endpoint};

/// Runs each script through Codex's JavaScript tool, in a reply of its own, and then ends the turn.
pub fn model(scripts: Vec<String>) -> Endpoint {
    Endpoint::start(move |request| {
        let items = request["input"].as_array().into_iter().flatten();
        let done = items.filter(|item| item["type"] == "custom_tool_call_output").count();
        let item = match scripts.get(done) {
            Some(script) => {
                json!({"type": "custom_tool_call", "call_id": format!("call_{done}"), "name": "exec", "input": script})
            }
            None => {
                let content = json!([{ "type": "output_text", "text": "All done" }]);
                json!({ "type": "message", "id": "last", "role": "assistant", "content": content })
            }
        };
        Answer::Events(vec![
            json!({ "type": "response.created", "response": { "id": "response" } }),
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": { "id": "response" } }),
        ])
    })
}

pub fn shell_call(command: &str) -> String {
    format!("text(await tools.exec_command({}))", json!({ "cmd": command }))
}
