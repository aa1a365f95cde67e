//! The real Claude Code, with a scripted model on loopback.

use std::process::Command;

use serde_json::{Value, json};

use super::endpoint::{Answer, Endpoint};
use super::{Run, World};

pub struct Model(Endpoint);

impl From<Model> for Endpoint {
    fn from(model: Model) -> Self {
        model.0
    }
}

impl std::ops::Deref for Model {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.0
    }
}

impl Model {
    /// Makes each call, a tool's name and input, in a reply of its own, and then ends the turn.
    pub fn start(calls: Vec<(&'static str, Value)>) -> Self {
        Self(Endpoint::start(move |request| answer(request, &calls)))
    }

    /// The flags of `sandbox run` that lead Claude Code here.
    pub fn flags(&self) -> [String; 3] {
        [
            format!("--host-port={}", self.port),
            format!("--env=ANTHROPIC_BASE_URL=http://127.0.0.1:{}", self.port),
            "--env=ANTHROPIC_API_KEY=placeholder".into(),
        ]
    }
}

fn answer(request: &Value, calls: &[(&str, Value)]) -> Answer {
    let blocks =
        request["messages"].as_array().into_iter().flatten().flat_map(|m| m["content"].as_array());
    let results = blocks.flatten().filter(|block| block["type"] == "tool_result").count();
    let has_tools = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    let (block, delta, stop_reason) = match calls.get(results).filter(|_| has_tools) {
        Some((tool, input)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{results}"), "name": tool, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": "All done" }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{results}"), "type": "message", "role": "assistant",
        "model": request["model"], "content": [], "usage": usage,
    });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    Answer::Events(events.into())
}

impl World {
    /// A command that may download packages, with this machine's registry, proxy and roots.
    pub fn online(&self, args: &[&str]) -> Command {
        let registry = Command::new("npm").args(["config", "get", "registry"]).run().succeeds();
        let mut command = self.command(args);
        command.env("npm_config_registry", registry.stdout.trim());
        let is_network =
            |name: &str| name.starts_with("SSL_CERT_") || name.to_lowercase().ends_with("_proxy");
        command.envs(std::env::vars().filter(|(name, _)| is_network(name)));
        command
    }
}
