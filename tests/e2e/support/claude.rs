//! The real Claude Code, with a scripted model on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Run, World};

pub struct Model {
    pub port: u16,
    /// The bodies of the requests so far.
    pub heard: Arc<Mutex<Vec<String>>>,
}

impl Model {
    /// Makes each call, a tool's name and input, in a reply of its own, and then ends the turn.
    pub fn start(calls: Vec<(&'static str, Value)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (heard, calls) = (model.heard.clone(), Arc::new(calls));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (heard, calls) = (heard.clone(), calls.clone());
                std::thread::spawn(move || answer(&stream, &calls, &heard));
            }
        });
        model
    }

    /// The flags of `sandbox run` that lead Claude Code here.
    pub fn flags(&self) -> [String; 3] {
        [
            format!("--host-port={}", self.port),
            format!("--env=ANTHROPIC_BASE_URL=http://127.0.0.1:{}", self.port),
            "--env=ANTHROPIC_API_KEY=placeholder".into(),
        ]
    }

    pub fn was_told(&self, text: &str) -> bool {
        self.heard.lock().unwrap().iter().any(|body| body.contains(text))
    }
}

fn answer(
    mut stream: &TcpStream,
    calls: &[(&str, Value)],
    heard: &Mutex<Vec<String>>,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = String::new();
    reader.take(head.iter().find_map(length).unwrap_or(0)).read_to_string(&mut body).ok()?;
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    heard.lock().unwrap().push(body);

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
    let events = events
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";
    stream.write_all((head.to_owned() + &events.concat()).as_bytes()).ok()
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
