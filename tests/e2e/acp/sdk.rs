//! The official SDK as both the editor and the agent.

use std::process::Command;

use serde_json::{Value, json};

use super::SECRET;
use crate::connector::world;
use crate::support::{Run, with_input};

const PACKAGES: [&str; 2] = ["@agentclientprotocol/sdk@2.14.0", "zod@4"];

fn chunk(text: &str) -> Value {
    let content = json!({ "type": "text", "text": text });
    json!(["session/update", { "update": { "sessionUpdate": "agent_message_chunk", "content": content } }])
}

fn permission(command: &str) -> Value {
    let option = |id, kind| json!({ "optionId": id, "name": id, "kind": kind });
    let options = [
        option("yes", "allow_once"),
        option("never", "reject_always"),
        option("no", "reject_once"),
    ];
    let call =
        json!({ "toolCallId": command, "kind": "execute", "rawInput": { "command": command } });
    json!(["session/request_permission", { "toolCall": call, "options": options }])
}

fn elicit(url: &str) -> Value {
    json!(["elicitation/create", { "mode": "url", "elicitationId": "e", "message": "Open", "url": url }])
}

#[test]
fn the_sdk_accepts_every_veto_and_sees_no_other_difference() {
    let world = world();
    let folder = world.folder.path().join("sdk");
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"]);
    npm.arg(&folder).args(PACKAGES).run().succeeds();
    let peer = folder.join("peer.mjs");
    std::fs::write(&peer, include_str!("../../standins/acp/peer.mjs")).unwrap();
    let node = Command::new("node").args(["-p", "process.execPath"]).run().succeeds().stdout;
    let converse = |mode: Option<&str>, prompts: &[String]| {
        let mut editor = world.program(node.trim());
        editor.arg(&peer).arg("editor");
        if let Some(mode) = mode {
            editor.arg(&world.binary).args(["acp", "guard", "--mode", mode, "--"]);
        }
        editor.arg(node.trim()).arg(&peer).arg("agent");
        let outcome = with_input(&mut editor, json!(prompts).to_string()).succeeds();
        // The SDK complains there of any frame that breaks the schema.
        assert_eq!(outcome.stderr, "");
        outcome.json()
    };
    world.rules(&[("deny", "web_fetch", "bad.example")]);
    let (file, key) = (world.project.join("a.txt"), world.home.join(".ssh/id_rsa"));
    let harmless = json!([
        chunk("Hello"),
        ["fs/read_text_file", { "path": file }],
        ["fs/write_text_file", { "path": file, "content": "é" }],
        ["terminal/create", { "command": "git", "args": ["commit", "-m", "rm -rf /"] }],
        ["terminal/output", { "terminalId": "t" }],
        permission("cargo test"),
        elicit("https://good.example/"),
        ["_example/run", { "command": "ls" }],
    ]);
    let harmful = json!([
        ["fs/read_text_file", { "path": key }],
        ["fs/write_text_file", { "path": world.home.join(".bashrc"), "content": "" }],
        ["terminal/create", { "command": "sh", "args": ["-c", "rm -rf $D"], "env": [{ "name": "D", "value": "/" }] }],
        ["terminal/create", { "command": "git push --force" }],
        ["_example/run", { "command": "rm -rf /" }],
        permission("rm -rf ~"),
        elicit("https://bad.example/"),
        chunk(SECRET[0]),
        chunk(SECRET[1]),
        chunk("and more"),
    ]);
    let secret_prompt = json!([chunk(&SECRET.concat())]);
    let prompts = [&harmful, &secret_prompt, &harmless].map(Value::to_string);

    let direct = converse(None, &prompts);
    assert_eq!(direct["calls"].as_array().unwrap().len(), 14);
    assert_eq!(converse(Some("observe"), &prompts), direct);
    let would_block = world.outcomes().iter().filter(|it| it.ends_with("would-block")).count();
    assert_eq!(would_block, 10, "{:#?}", world.activity(&[]));

    let guarded = converse(Some("action"), &prompts);
    let endings = guarded["turns"][0]["_meta"]["endings"].as_array().unwrap();
    for ending in &endings[..5] {
        assert_eq!(ending["code"], -32050, "{ending}");
        assert!(ending["message"].as_str().unwrap().starts_with("DefenseClaw "), "{ending}");
    }
    assert_eq!(endings[5], json!({ "outcome": { "outcome": "selected", "optionId": "no" } }));
    assert_eq!(endings[6], json!({ "action": "decline" }));
    assert_eq!(guarded["turns"][1], json!({ "stopReason": "end_turn" }));
    assert_eq!(guarded["turns"][2], direct["turns"][2]);
    assert_eq!(guarded["calls"].as_array().unwrap(), &direct["calls"].as_array().unwrap()[7..]);
    let shown = guarded["updates"].to_string();
    for expected in ["read-credentials", "secret-in-output", "secret-in-prompt", "Hello"] {
        assert!(shown.contains(expected), "{shown}");
    }
    assert!(!shown.contains(SECRET[1]) && !shown.contains("and more"), "{shown}");
    assert!(!json!(world.activity(&["acp"])).to_string().contains(&SECRET.concat()));
}
