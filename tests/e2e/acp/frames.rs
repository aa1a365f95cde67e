//! The guard's frames, byte for byte, with the test as both editor and agent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::SECRET;
use crate::connector::{break_gateway, world};
use crate::support::{PATIENCE, World, with_input};

struct End {
    reader: BufReader<Box<dyn Read + Send>>,
    writer: Box<dyn Write + Send>,
}

struct Guard {
    editor: End,
    agent: End,
    child: Child,
}

impl End {
    fn send(&mut self, line: impl ToString) {
        self.writer.write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        line.strip_suffix('\n').unwrap().into()
    }

    fn frame(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }
}

impl Guard {
    fn start(world: &World, mode: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let pipe = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & cat >&3; kill $!");
        // A frame that never comes then fails the test, instead of hanging it.
        let mut command = world.program("timeout");
        command.arg(PATIENCE.as_secs().to_string()).arg(&world.binary);
        command.args(["acp", "guard", "--mode", mode, "--", "bash", "-c", &pipe]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (agent, _) = listener.accept().unwrap();
        let end = |reader, writer| End { reader: BufReader::new(reader), writer };
        Self {
            editor: end(
                Box::new(child.stdout.take().unwrap()),
                Box::new(child.stdin.take().unwrap()),
            ),
            agent: end(Box::new(agent.try_clone().unwrap()), Box::new(agent)),
            child,
        }
    }

    /// Shows that neither side has been sent anything that it has not read.
    fn assert_quiet(&mut self) {
        let marker = r#"{"jsonrpc":"2.0","id":"marker","result":null}"#;
        self.editor.send(marker);
        assert_eq!(self.agent.line(), marker);
        self.agent.send(marker);
        assert_eq!(self.editor.line(), marker);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.editor.writer = Box::new(std::io::sink());
        let _ = self.child.wait();
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
}

fn update(update: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

fn chunk(text: &str) -> Value {
    update(
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
    )
}

#[test]
fn what_is_allowed_passes_unchanged_in_order_and_at_once() {
    let world = world();
    let mut guard = Guard::start(&world, "action");
    let odd = " {\"params\": {\"prompt\":[{\"text\":\"\\u00e9\\/\"}], \"n\":1.50e0},\t\"id\":\"a\", \"method\":\"session/prompt\",\"jsonrpc\":\"2.0\"}\r";
    guard.editor.send(odd);
    assert_eq!(guard.agent.line(), odd);
    // Each is read before the next is sent, so none can be waiting for the turn's end.
    for word in ["One ", "word ", "at a time"] {
        guard.agent.send(chunk(word));
        assert_eq!(guard.editor.line(), chunk(word).to_string());
    }
    let half_a_character = chunk("HALF").to_string().replace("HALF", r"\ud83d");
    guard.agent.send(&half_a_character);
    assert_eq!(guard.editor.line(), half_a_character);
    let burst: Vec<_> = (0..500).map(|index| chunk(&format!("{index} ")).to_string()).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| guard.agent.send(burst.join("\n")));
        burst.iter().for_each(|line| assert_eq!(&guard.editor.line(), line));
    });
    assert_eq!(world.outcomes(), ["prompt allow"]);
}

#[test]
fn an_ambiguous_frame_is_refused_in_either_mode() {
    let world = world();
    for mode in ["action", "observe"] {
        let mut guard = Guard::start(&world, mode);
        for (line, cause) in [
            (r#"{"jsonrpc":"2.0","id":7,"method":"a","method":"terminal/create"}"#, "twice"),
            (
                r#"{"jsonrpc":"2.0","id":7,"method":"a","params":{"path":"a","pa\u0074h":"b"}}"#,
                "twice",
            ),
            (r#"{"jsonrpc":"2.0","id":7,"method":"a","params":{"path":"a","Path":"b"}}"#, "case"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"a","paramſ":{}}"#, "case"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"a","result":1}"#, "not clearly"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"a"}{"jsonrpc":"2.0","method":"b"}"#, "trailing"),
            (
                "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"a\",\"params\":\r{}\r}",
                "carriage return",
            ),
            (r#"{"id":7,"method":"a"}"#, "JSON-RPC 2.0"),
            (r#"[{"jsonrpc":"2.0","id":7,"method":"a"}]"#, "batch"),
        ] {
            for sender in [&mut guard.agent, &mut guard.editor] {
                sender.send(line);
                let reply = sender.frame();
                let id = if cause == "batch" { Value::Null } else { json!(7) };
                assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(-32600)));
                assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply}");
            }
        }
        guard.agent.send("Starting up…");
        guard.assert_quiet();
    }
}

#[test]
fn an_oversized_response_becomes_an_error_for_whoever_waits() {
    let world = world();
    let mut guard = Guard::start(&world, "action");
    let content = "x".repeat(17 << 20);
    guard.editor.send(format!(r#"{{"jsonrpc":"2.0","id":7,"result":{{"content":"{content}"}}}}"#));
    let reply = guard.agent.frame();
    assert!(reply["id"] == 7 && reply.to_string().contains("larger than 16 MiB"), "{reply}");
    guard.assert_quiet();
}

#[test]
fn a_permission_is_judged_by_all_that_is_known_of_its_call() {
    let world = world();
    world.rules(&[("deny", "mcp", "db/drop"), ("ask", "shell", "make *")]);
    let mut guard = Guard::start(&world, "action");
    let bashrc = world.home.join(".bashrc");
    let kiro = |tool: &str| json!({ "kiro": { "toolName": tool } });
    for (index, (call, is_vetoed)) in [
        (json!({ "rawInput": { "command": "rm -rf ~" }, "_meta": kiro("shell") }), true),
        (json!({ "title": "Running: rm -rf ~" }), true),
        (json!({ "title": "Running: @db/drop", "rawInput": {} }), true),
        (json!({ "rawInput": { "command": "create", "path": bashrc }, "_meta": kiro("write") }), true),
        (json!({ "kind": "edit", "content": [{ "type": "diff", "path": bashrc, "newText": "" }] }), true),
        (json!({ "kind": "read", "locations": [{ "path": world.home.join(".netrc") }] }), true),
        (json!({ "kind": "execute" }), true),
        (json!({ "kind": "read", "locations": [{ "path": bashrc }] }), false),
        (json!({ "kind": "execute", "rawInput": { "command": "make all" } }), false),
    ]
    .into_iter()
    .enumerate()
    {
        let mut announced = call.clone();
        (announced["sessionUpdate"], announced["toolCallId"]) = (json!("tool_call"), json!(index));
        guard.agent.send(update(announced));
        guard.editor.line();
        let params = json!({ "sessionId": "s", "toolCall": { "toolCallId": index }, "options": [] });
        guard.agent.send(request("session/request_permission", params));
        assert_eq!(guard.editor.frame()["method"] == "session/update", is_vetoed, "{call}");
        if is_vetoed {
            assert_eq!(guard.agent.frame()["result"]["outcome"]["outcome"], "cancelled");
        }
    }
}

#[test]
fn each_session_is_judged_in_its_own_folder() {
    let world = world();
    let other = world.home.join("other");
    world.write(
        &other.join(".defenseclaw/policy.yaml"),
        "rules: [{capability: shell, effect: deny}]",
    );
    let mut guard = Guard::start(&world, "action");
    for (session, cwd) in [("strict", &other), ("plain", &world.project)] {
        guard.editor.send(request("session/new", json!({ "cwd": cwd })));
        guard.agent.line();
        guard.agent.send(json!({ "jsonrpc": "2.0", "id": 7, "result": { "sessionId": session } }));
        guard.editor.line();
    }
    guard.editor.send(request("session/prompt", json!({ "sessionId": "strict", "prompt": [] })));
    guard.agent.line();
    for (parent, child, cwd) in [
        ("plain", "plain's", json!(null)),
        ("strict", "strict's", json!(world.project)),
        ("plain", "prying", json!(world.home)),
        ("plain", "strict", json!(null)),
    ] {
        let mut announced =
            update(json!({ "sessionUpdate": "subagent_update", "sessionId": child, "cwd": cwd }));
        announced["params"]["sessionId"] = parent.into();
        guard.agent.send(announced);
        guard.editor.line();
    }
    let (passed, stopped) = ("terminal/create", "session/update");
    for (session, seen) in [
        ("plain", passed),
        ("plain's", passed),
        ("strict", stopped),
        ("strict's", stopped),
        ("prying", stopped),
        ("unannounced", stopped),
    ] {
        let params = json!({ "sessionId": session, "command": "cat .netrc" });
        guard.agent.send(request("terminal/create", params));
        assert_eq!(guard.editor.frame()["method"], seen, "{session}");
    }
}

#[test]
fn editor_and_agent_settle_on_the_version_that_the_guard_knows() {
    let world = world();
    let mut guard = Guard::start(&world, "observe");
    let initialize = |version| request("initialize", json!({ "protocolVersion": version, "a": 1 }));
    let answer =
        |version| json!({ "jsonrpc": "2.0", "id": 7, "result": { "protocolVersion": version } });
    guard.editor.send(initialize(2));
    assert_eq!(guard.agent.frame(), initialize(1));
    guard.agent.send(answer(1));
    assert_eq!(guard.editor.frame(), answer(1));
    guard.agent.send(answer(2));
    assert!(guard.editor.frame()["error"].to_string().contains("guards version 1"));
}

#[test]
fn rules_on_mcp_cover_the_editors_own_servers() {
    let world = world();
    world.rules(&[("deny", "mcp", "db/drop"), ("deny", "unknown_tool", "*")]);
    let mut guard = Guard::start(&world, "action");
    let servers = json!([{ "type": "acp", "name": "db", "serverId": "17" }]);
    guard
        .editor
        .send(request("session/new", json!({ "cwd": world.project, "mcpServers": servers })));
    guard.agent.line();
    let message = |method: &str, tool: &str| {
        let params = json!({ "serverId": "17", "method": method, "params": { "name": tool } });
        request("mcp/message", params)
    };
    let quota = json!({ "jsonrpc": "2.0", "method": "quota/status_update", "params": {} });
    for allowed in [message("tools/list", ""), message("tools/call", "count"), quota] {
        guard.agent.send(&allowed);
        assert_eq!(guard.editor.frame(), allowed);
    }
    guard.agent.send(message("tools/call", "drop"));
    assert!(guard.agent.line().contains("mcp `db/drop`"));
}

#[test]
fn a_secret_is_seen_across_the_chunks_of_any_stream() {
    let world = world();
    for kind in ["agent_thought_chunk", "compaction_summary_chunk", "session_message_chunk"] {
        let mut guard = Guard::start(&world, "action");
        let shown = SECRET.map(|half| {
            guard.agent.send(chunk(half).to_string().replace("agent_message_chunk", kind));
            guard.editor.line()
        });
        assert!(shown[1].contains("secret-in-output"), "{kind}");
    }
}

#[test]
fn a_tools_secret_output_is_withheld_but_the_call_still_ends() {
    let world = world();
    let mut guard = Guard::start(&world, "action");
    let mut ended =
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "completed" });
    ended["rawOutput"] = json!({ "stdout": format!("keys:\n{}", SECRET.concat()) });
    guard.agent.send(update(ended));
    assert!(guard.editor.line().contains("secret-in-output"));
    let bare = guard.editor.frame();
    assert!(
        bare["params"]["update"]["status"] == "completed" && !bare.to_string().contains("AKIA")
    );

    guard.editor.send(request("_kiro.dev/commands/execute", json!({ "command": SECRET.concat() })));
    assert_eq!(guard.editor.frame()["error"]["code"], -32050);
    for (method, outcome) in [("_kiro.dev/commands/execute", "result"), ("session/prompt", "error")]
    {
        guard.editor.send(request(method, json!({})));
        guard.agent.line();
        guard
            .agent
            .send(json!({ "jsonrpc": "2.0", "id": 7, outcome: { "message": SECRET.concat() } }));
        let reply = guard.editor.frame();
        assert!(reply["error"]["code"] == -32050 && !reply.to_string().contains("AKIA"), "{reply}");
    }
    guard.assert_quiet();
}

#[test]
fn it_outlives_the_gateway_and_fails_as_its_mode_says() {
    let world = world();
    let read = request("fs/read_text_file", json!({ "path": world.project.join("a") }));
    let mut guards = ["action", "observe"].map(|mode| Guard::start(&world, mode));
    for _ in 0..2 {
        for guard in &mut guards {
            guard.agent.send(&read);
            assert_eq!(guard.editor.frame(), read);
        }
        world.run(&["gateway", "stop"]).succeeds();
    }
    break_gateway(&world);
    let [action, observe] = &mut guards;
    action.agent.send(&read);
    assert!(action.agent.line().contains("could not judge"));
    observe.agent.send(&read);
    assert_eq!(observe.editor.frame(), read);
}

#[test]
fn the_agents_status_and_errors_are_the_guards() {
    let world = world();
    let prompt = request("session/prompt", json!({ "prompt": [{ "text": SECRET.concat() }] }));
    let mut guard =
        world.command(&["acp", "guard", "--", "sh", "-c", "cat; echo oops >&2; exit 5"]);
    with_input(&mut guard, prompt.to_string()).exits(5).says("oops").prints("end_turn");
    world.run(&["acp", "guard", "--", "no-such-agent"]).exits(1).says("cannot run no-such-agent");
}

#[test]
fn a_forbidden_call_that_ran_unasked_is_recorded() {
    let world = world();
    let mut guard = Guard::start(&world, "action");
    for (command, status) in [("ls", "completed"), ("rm -r ~", "failed"), ("rm -rf ~", "completed")]
    {
        let input = json!({ "command": command });
        let begun = json!({ "sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": input });
        let ended =
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": "c", "status": status });
        for frame in [begun, ended].map(update) {
            guard.agent.send(&frame);
            assert_eq!(guard.editor.frame(), frame);
        }
    }
    assert_eq!(world.outcomes(), ["call would-block"]);
    assert_eq!(world.activity(&[])[0]["subject"], "rm -rf ~");
}
