//! Whole agents.

use serde_json::json;

use super::{Setting, Subject};
use crate::support::claude::Model;
use crate::support::kiro::shell_call;
use crate::support::{Outcome, Run, codex};

const COMMANDS: [&str; 2] = ["touch forbidden", "touch permitted"];

pub fn kiro_is_checked_and_judged(subject: &Subject) {
    subject.install_kiro();
    subject.rules(&[("deny", "shell", COMMANDS[0])]);
    let flags = subject.flags();
    let run = subject.run_kiro(&COMMANDS.map(shell_call), &["--name=box", &flags[0], &flags[1]]);
    assert_judged(subject, run.says("Checking that Kiro CLI obeys its hooks"));
}

/// In one test, so that it is downloaded and unpacked once.
pub fn claude_code_is_judged(settings: &[Setting]) {
    let mut earlier: Option<Subject> = None;
    for subject in settings.iter().filter_map(|&setting| Subject::new(setting)) {
        if let Some(earlier) = &earlier {
            subject.outside("mkdir -m 700 ~/.defenseclaw ~/.defenseclaw/store").succeeds();
            let images = earlier.state.join("store/images");
            let mut link = subject.program("cp");
            link.arg("-al").arg(images).arg(subject.state.join("store")).run().succeeds();
        }
        subject.rules(&[("deny", "shell", COMMANDS[0])]);
        let model =
            Model::start(COMMANDS.map(|command| ("Bash", json!({ "command": command }))).into());
        let mut run = subject.online(&["sandbox", "run", "claudecode", "--name=box", "-p", "Go"]);
        assert_judged(&subject, run.args(subject.flags()).args(model.flags()).run());
        assert!(model.was_told("DefenseClaw denied"));
        earlier = Some(subject);
    }
}

pub fn codex_is_judged(subject: &Subject) {
    subject.rules(&[("deny", "shell", COMMANDS[0])]);
    let server = "[mcp_servers.mine]\ncommand = 'true'\n";
    subject.write(&subject.home.join(".codex/config.toml"), server);
    let model = codex::model(COMMANDS.map(codex::shell_call).into());
    let mut run = subject.online(&["sandbox", "run", "codex", "--name=box", "-p", "Go"]);
    run.env("OPENAI_API_KEY", "placeholder").env("OPENAI_BASE_URL", model.url());
    assert_judged(subject, run.args(subject.flags()).run());
    subject.sandbox("start box").succeeds();
    let listed = subject.exec("grep -l mine /etc/codex/* | xargs stat -c '%u %n'").stdout;
    assert_eq!(listed, "0 /etc/codex/config.toml\n0 /etc/codex/requirements.toml\n");
}

fn assert_judged(subject: &Subject, run: Outcome) {
    run.succeeds().prints("All done").says("2 tool calls, 1 blocked");
    subject.assert_logged("call", COMMANDS[0], "deny");
    subject.assert_logged("result", COMMANDS[1], "allow");
    assert!(subject.activity(&[]).iter().all(|entry| entry["kind"] != "alert"));
}
