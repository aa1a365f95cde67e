//! `setup han` and `setup remove han`.

use serde_json::{Value, json};

use super::fixture::{BROKEN, FIXED, Han, Place, note};
use crate::connector::{AGENT_FILE, HOOKS_FILE, SETTINGS_FILE, read_json, tree};
use crate::support::{Account, Run, World, standin, with_input};

const OWN_FILE: &str = "hooks/defenseclaw-han.json";
const SERVERS_FILE: &str = "settings/mcp.json";

#[test]
fn kiro_on_the_host_is_told_and_made_to_go_on_beside_the_guard() {
    let han = Han::with(World::with_names(Account::Ordinary, "it's home", "project"), Place::Host);
    han.add_shellcheck();
    han.run(&["setup", "kiro", "--mode", "action"]).succeeds();
    han.run(&["setup", "han"]).succeeds().prints("1 plugin");
    let write = |text| json!([{ "name": "write", "args": { "path": "a.sh", "content": text } }]);
    han.put("replies.json", json!([write(BROKEN), ["Done"], write(FIXED), ["Really done"]]));
    let program = han.folder.path().join("kiro-cli-chat");
    std::process::Command::new("cp").arg(standin("kiro-standin")).arg(&program).run().succeeds();

    let mut kiro = han.program(program);
    kiro.args("chat --v2 --agent defenseclaw -a --no-interactive Go".split(' '));
    kiro.env("KIRO_API_KEY", "placeholder").env("KIRO_MOCK_CHAT_RESPONSE", "replies.json");
    let run =
        kiro.run().succeeds().prints("<han-guidelines>").prints("SC2086").prints("Really done");
    assert_eq!(run.stdout.matches("> <han-validation-summary>").count(), 1);
    han.assert_logged("call", "a.sh", "allow");
}

#[test]
fn every_entry_runs_this_program_and_waits_longer_than_its_hooks() {
    let han = Han::new(Place::Host);
    let state = han.home.join("other state");
    han.command(&["setup", "han"]).env("DEFENSECLAW_HOME", &state).run().succeeds();
    let start = format!("DEFENSECLAW_HOME='{}' {} han", state.display(), han.binary.display());
    let (agent, file) = (read_json(&han.kiro(AGENT_FILE)), read_json(&han.kiro(OWN_FILE)));
    for (index, (trigger, event, seconds)) in [
        ("agentSpawn", "agent-spawn", 15),
        ("userPromptSubmit", "user-prompt-submit", 5),
        ("preToolUse", "pre-tool-use", 30),
        ("postToolUse", "post-tool-use", 60),
        ("stop", "stop", 120),
    ]
    .into_iter()
    .enumerate()
    {
        let (in_agent, in_file) = (&agent["hooks"][trigger][0], &file["hooks"][index]);
        assert_eq!(in_agent["command"], format!("{start} {event} --from-agent"));
        assert_eq!(in_file["action"]["command"], format!("{start} {event}"));
        assert_eq!([&in_agent["timeout_ms"], &in_file["timeout"]], [seconds * 1000, seconds]);
    }
    let server = json!({ "command": han.binary, "args": ["han", "mcp"], "env": { "DEFENSECLAW_HOME": state } });
    assert_eq!(read_json(&han.kiro(SERVERS_FILE))["mcpServers"]["defenseclaw-han"], server);
}

#[test]
fn an_event_that_v3_sends_to_both_surfaces_runs_once() {
    let han = Han::new(Place::Host);
    han.hook("count", json!({ "command": note("ran") }));
    han.run(&["setup", "han"]).succeeds();
    let (agent, file) = (read_json(&han.kiro(AGENT_FILE)), read_json(&han.kiro(OWN_FILE)));
    let (in_agent, in_file) =
        (&agent["hooks"]["stop"][0]["command"], &file["hooks"][4]["action"]["command"]);
    let runs = |command: &Value, session| {
        let mut shell = han.program("sh");
        shell.args(["-c", command.as_str().unwrap()]);
        with_input(&mut shell, json!({ "session_id": session }).to_string()).succeeds();
        han.runs().len()
    };
    assert_eq!(
        [runs(in_agent, "v2"), runs(in_agent, "sess_v3"), runs(in_file, "sess_v3")],
        [1, 0, 1]
    );
    std::fs::remove_file(han.kiro(OWN_FILE)).unwrap();
    assert_eq!(runs(in_agent, "sess_v3"), 1);
}

#[test]
fn removal_gives_back_the_users_files_and_leaves_the_guard() {
    let han = Han::new(Place::Host);
    han.write(&han.kiro(SETTINGS_FILE), "{\"chat.defaultAgent\":\t\"mine\"}");
    han.write(
        &han.kiro("agents/mine.json"),
        "{\r\n \"name\": \"mine\", \"hooks\": {\"stop\": [{\"command\": \"say\"}]}\r\n}",
    );
    han.write(
        &han.kiro(SERVERS_FILE),
        "{ \"mcpServers\": {\"git\": {\"command\": \"git-mcp\"}} }\n",
    );
    let files = || tree(&han.kiro(""));
    let original = files();
    let remove = || han.run(&["setup", "remove", "han", "--yes"]).succeeds();

    han.run(&["setup", "han"]).succeeds();
    let installed = files();
    assert!(installed[&han.kiro("agents/mine.json")].contains("han stop"));
    han.run(&["setup", "han"]).succeeds();
    assert_eq!(files(), installed);
    remove();
    assert_eq!(files(), original);

    han.run(&["setup", "kiro"]).succeeds();
    let guarded = files();
    han.run(&["setup", "han"]).succeeds();
    remove();
    assert_eq!(files(), guarded);

    han.run(&["setup", "han"]).succeeds();
    han.remove_kiro().succeeds();
    assert!(!han.kiro(HOOKS_FILE).exists() && files()[&han.kiro(AGENT_FILE)].contains("han stop"));
    remove();
    assert_eq!(files(), original);
}

#[test]
fn hans_own_bridge_and_a_file_that_cannot_be_read_are_named() {
    let han = Han::new(Place::Host);
    han.write(&han.kiro(SERVERS_FILE), "{ oops");
    han.write(&han.kiro(SETTINGS_FILE), r#"{"chat.defaultAgent": "han"}"#);
    let bridge = json!({ "name": "han", "hooks": { "stop": [{ "command": "npx -y kiro-plugin-han stop" }] } });
    han.write(&han.kiro("agents/han.json"), bridge.to_string());
    han.run(&["setup", "han"]).exits(1).says("mcp.json was left alone").says("kiro-plugin-han");
    assert!(han.kiro(OWN_FILE).exists());
}
