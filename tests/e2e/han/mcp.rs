//! Skills and disciplines as MCP tools.

use serde_json::{Value, json};

use super::fixture::{Han, Place};
use crate::support::with_input;

in_both_places!(skills_and_disciplines_are_offered_as_tools);

fn skills_and_disciplines_are_offered_as_tools(place: Place) {
    let han = Han::new(place);
    let skill = |name, about| {
        format!("---\r\nname: {name}\r\ndescription: {about}\r\n---\r\nAll about {name}.\r\n")
    };
    let shell = han.plugin("shell", "hooks: {}");
    han.write(
        &shell.join("skills/quoting/SKILL.md"),
        skill("shell-quoting", "Use when: a word may split"),
    );
    han.write(&shell.join("skills/traps/SKILL.md"), skill("traps", "Cleaning up"));
    han.write(&shell.join("skills/notes/README.md"), "Not a skill");
    let api = han.list_in(&han.marketplace(), "api", "plugins/disciplines/api");
    han.write(&api.join(".claude-plugin/plugin.json"), r#"{"description": "Designs interfaces"}"#);
    han.write(&api.join("agents/designer.md"), skill("designer", "Names things"));
    han.enable(&han.home.join(".claude/settings.json"), "api", true);
    han.prompt().prints("2 skills and 1 disciplines");

    let request = |method, params| {
        json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string()
    };
    let call =
        |name, arguments| request("tools/call", json!({ "name": name, "arguments": arguments }));
    let lines = [
        request("initialize", json!({ "protocolVersion": "2025-06-18" })),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string(),
        request("tools/list", json!({})),
        call("han_skills", json!({ "action": "list", "filter": "SPLIT" })),
        call("han_skills", json!({ "action": "load", "skill": "shell/shell-quoting" })),
        call("han_skills", json!({ "action": "load", "skill": "../../../../settings.json" })),
        call("han_discipline", json!({ "action": "list" })),
        call("han_discipline", json!({ "action": "activate", "discipline": "api" })),
        "{".into(),
        request("resources/list", json!({})),
    ];
    let guest = "/usr/local/lib/defenseclaw/bin/defenseclaw-guest";
    let mut server = match place {
        Place::Host => han.command(&["han", "mcp"]),
        Place::Sandbox => han.command(&["sandbox", "exec", "box", "--", guest, "han-mcp"]),
    };
    let printed = with_input(&mut server, lines.join("\n")).succeeds().stdout;
    let replies: Vec<Value> =
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let text = |at: usize| replies[at]["result"]["content"][0]["text"].as_str().unwrap();
    assert_eq!(replies.len(), 9, "{printed}");
    assert_eq!(
        (&replies[0]["id"], &replies[0]["result"]["protocolVersion"]),
        (&json!(7), &json!("2025-06-18"))
    );
    assert_eq!(
        [0, 1].map(|at| &replies[1]["result"]["tools"][at]["name"]),
        ["han_skills", "han_discipline"]
    );
    assert_eq!(text(2), "1 found\n- shell/shell-quoting: Use when: a word may split");
    assert!(text(3).contains("All about shell-quoting."));
    assert_eq!(replies[4]["result"]["isError"], true);
    assert_eq!(text(5), "1 found\n- api: Designs interfaces");
    assert!(text(6).contains("All about designer."));
    assert_eq!([7, 8].map(|at| &replies[at]["error"]["code"]), [-32700, -32601]);
}
