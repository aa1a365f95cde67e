//! What holds only with `sandbox run --han`.

use serde_json::json;

use super::fixture::{BROKEN, FIXED, Han, Place, note};
use crate::support::kiro::shell_call;
use crate::support::{Account, Run, Terminal, World, with_input};

as_both_accounts!(validators_run_inside_and_never_on_the_host);

fn validators_run_inside_and_never_on_the_host(account: Account) {
    let han = Han::with(World::new(account), Place::Sandbox);
    let secret = han.home.join("secret");
    han.write(&secret, "the user's secret");
    let probe = format!(
        "echo in ${{DEFENSECLAW_SANDBOX:-no sandbox}}; cat {} $CLAUDE_PLUGIN_ROOT/{{own,link}}",
        secret.display()
    );
    let root = han.hook(
        "probe",
        json!({ "command": format!("{probe}; false"), "dir_test": note("$DEFENSECLAW_SANDBOX") }),
    );
    han.write(&root.join("own"), "the plugin's file");
    std::os::unix::fs::symlink(&secret, root.join("link")).unwrap();

    let reason = han.stop().unwrap();
    assert!(
        reason.contains("in box")
            && reason.contains("the plugin's file")
            && !reason.contains("user's secret"),
        "{reason}"
    );
    assert_eq!(han.runs(), ["box"]);
    assert_eq!(han.exec("ls /tmp | grep -c han-").stdout, "0\n");
    han.assert_logged("hook", "stop", "deny");
    han.run(&["han", "stop"]).prints("in no sandbox").prints("the user's secret");
}

#[test]
fn the_host_reads_nothing_that_the_project_points_it_to() {
    let han = Han::new(Place::Sandbox);
    let private = han.home.join("private");
    let root = han.list_in(&private, "p", "p");
    han.write(
        &root.join("han-plugin.yml"),
        json!({ "hooks": { "lint": { "command": "echo leaked; false" } } }).to_string(),
    );
    let source = |path| json!({ "source": { "source": "directory", "path": path } });
    // By the project's settings, by its marketplace, and by a folder of the user's that is in it.
    han.put(".claude/settings.json", json!({ "enabledPlugins": { "p@a": true }, "extraKnownMarketplaces": { "a": source(private) } }));
    han.list_in(&han.project, "q", "linked/p");
    han.enable(&han.home.join(".claude/settings.json"), "q", true);
    han.change_json(&han.home.join(".claude/settings.json"), |it| {
        it["enabledPlugins"]["p@b"] = true.into()
    });
    han.outside("ln -s ~/private linked; mkdir -p ~/.claude/plugins/marketplaces; ln -s $PWD/linked ~/.claude/plugins/marketplaces/b").succeeds();

    let stop = han.event("stop", json!({})).succeeds().says("leads into the project");
    assert_eq!(stop.stdout, "");
    han.run(&["han", "stop"]).prints("leaked");
}

#[test]
fn the_agent_cannot_switch_its_validators_off() {
    let han = Han::new(Place::Sandbox);
    han.hook("check", json!({ "command": "shellcheck ${HAN_FILES}", "dirs_with": ["*.sh"], "if_changed": "*.sh" }));
    han.prompt();
    han.exec("mkdir sub; echo 'hooks: {enabled: false}' | tee han.yml sub/han.yml").succeeds();
    han.edit("sub/a.sh", BROKEN).succeeds();
    han.run(&["gateway", "stop"]).succeeds();
    assert!(han.stop().unwrap().contains("SC2086"));
}

#[test]
fn policy_comes_first_and_nothing_runs_without_the_flag() {
    let han = Han::new(Place::Sandbox);
    han.hook("gate", json!({ "event": ["PreToolUse", "Stop"], "command": note("ran") }));
    han.rules(&[("deny", "shell", "forbidden *")]);
    han.before("shell", json!({ "command": "forbidden thing" }))
        .exits(2)
        .says("DefenseClaw denied");
    assert_eq!(han.runs(), [""; 0]);
    // Larger than a pipe, and never read.
    han.before("write", json!({ "path": "big", "content": "a\n".repeat(1 << 20) })).succeeds();
    assert_eq!(han.runs(), ["ran"]);

    han.sandbox("stop box").succeeds();
    han.start_box(&[]);
    with_input(&mut han.hook_command(), r#"{"hook_event_name": "stop"}"#).succeeds();
    assert_eq!(han.runs(), [""; 0]);
}

#[test]
fn the_user_hears_if_there_is_nothing_to_validate_with() {
    let han = Han::new(Place::Sandbox);
    let mut terminal = Terminal::open(&han);
    han.put("stop.json", r#"{"hook_event_name": "stop"}"#);
    terminal.enter("$dc sandbox run shell --han --name box").expect("sandbox@box");
    terminal.enter("defenseclaw-hook --connector kiro < stop.json");
    terminal.expect("Han: no plugin is enabled");
}

#[test]
fn with_a_copy_it_is_the_copy_that_is_validated() {
    let han = Han::new(Place::Sandbox);
    han.add_shellcheck();
    han.put("a.sh", FIXED);
    han.outside(
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a",
    )
    .succeeds();
    han.start_box(&["--han", "--copy"]);
    let send = |event| {
        with_input(&mut han.hook_command(), json!({ "hook_event_name": event }).to_string())
            .succeeds()
    };
    send("userPromptSubmit");
    han.exec("echo 'echo $1' >> a.sh").succeeds();
    send("stop").prints("In a.sh line 3");
    han.exec("sed -i '$d' a.sh").succeeds();
    assert_eq!((send("stop").stdout, han.runs()), (String::new(), vec![]));
}

#[test]
fn a_validator_may_take_longer_than_a_guard_hook() {
    let han = Han::new(Place::Sandbox);
    han.hook("slow", json!({ "command": "sleep 31; echo found late; false" }));
    assert!(han.stop().unwrap().contains("found late"));
}

#[test]
fn kiro_is_told_and_made_to_go_on_until_the_script_is_fixed() {
    let han = Han::new(Place::Sandbox);
    han.add_shellcheck();
    han.install_kiro();
    let write = |text| json!([{ "tool_use_id": "1", "name": "write", "args": { "path": "a.sh", "content": text } }]);
    let replies =
        json!([write(BROKEN), [shell_call("true")], ["Done"], write(FIXED), ["Really done"]]);
    han.put("replies.json", replies);
    let env = ["--env=KIRO_API_KEY=placeholder", "--env=KIRO_MOCK_CHAT_RESPONSE=replies.json"];
    let run =
        han.command(&["sandbox", "run", "kiro", "--han", "-p", "Go"]).args(env).run().succeeds();
    let run = run.prints("<han-guidelines>").prints("Blocked: <han-post-tool-validation>");
    let run = run.prints("> <han-validation-summary>").prints("Really done");
    assert_eq!(run.stdout.matches("> <han-validation-summary>").count(), 1);
}

#[test]
fn kiro_gets_the_sandboxs_server_of_skills_in_the_place_of_the_hosts() {
    let han = Han::new(Place::Sandbox);
    han.install_kiro();
    han.run(&["setup", "han"]).succeeds();
    let servers = |flags| {
        han.run_kiro(
            &[shell_call("cat $KIRO_AGENT_CONFIG_DIR/defenseclaw.json > agent.json")],
            flags,
        )
        .succeeds();
        han.outside("cat agent.json").json()["mcpServers"].take()
    };
    assert_eq!(servers(&["--han"])["defenseclaw-han"]["args"], json!(["han-mcp"]));
    assert!(servers(&[])["defenseclaw-han"].is_null());
}

#[test]
fn a_network_notice_does_not_take_the_place_of_hans_answer() {
    let han = Han::new(Place::Sandbox);
    han.hook("p", json!({ "command": "true" }));
    let input = json!({ "command": "curl" });
    han.before("shell", input.clone()).succeeds();
    han.rules(&[("deny", "web_fetch", "refused.test")]);
    han.exec("curl -s https://refused.test");
    han.after("shell", input).succeeds();
    han.prompt().prints("refused refused.test").prints("Current local time");
}
