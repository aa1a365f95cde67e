//! A server on loopback that answers JSON requests: a scripted model, or an MCP server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub struct Endpoint {
    pub port: u16,
    /// The requests so far, each with its headers.
    heard: Arc<Mutex<Vec<String>>>,
}

pub enum Answer {
    Json(Value),
    /// Server-sent events, each named by its `type`.
    Events(Vec<Value>),
    Nothing,
}

impl Endpoint {
    pub fn start(reply: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (heard, reply) = (endpoint.heard.clone(), Arc::new(reply));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (heard, reply) = (heard.clone(), reply.clone());
                std::thread::spawn(move || converse(&stream, &*reply, &heard));
            }
        });
        endpoint
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn was_told(&self, text: &str) -> bool {
        self.heard.lock().unwrap().iter().any(|request| request.contains(text))
    }

    /// Everything that it has heard since the last call.
    pub fn take_heard(&self) -> String {
        std::mem::take(&mut *self.heard.lock().unwrap()).concat()
    }
}

fn converse(
    mut stream: &TcpStream,
    reply: &dyn Fn(&Value) -> Answer,
    heard: &Mutex<Vec<String>>,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = String::new();
    reader.take(head.iter().find_map(length).unwrap_or(0)).read_to_string(&mut body).ok()?;
    heard.lock().unwrap().push(format!("{}\n\n{body}", head.join("\n")));

    let event = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    let (status, kind, body) = match serde_json::from_str(&body).map(|request| reply(&request)) {
        Ok(Answer::Json(value)) => (200, "application/json", value.to_string()),
        Ok(Answer::Events(events)) => {
            (200, "text/event-stream", events.iter().map(event).collect())
        }
        Ok(Answer::Nothing) => (202, "text/plain", String::new()),
        Err(_) => (405, "text/plain", String::new()),
    };
    let head = format!("HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nConnection: close\r\n\r\n");
    stream.write_all((head + &body).as_bytes()).ok()
}
