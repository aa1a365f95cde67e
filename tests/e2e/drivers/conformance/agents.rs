//! Whole agents.

use serde_json::json;

use super::{Setting, Subject};
use crate::support::claude::Model;
use crate::support::kiro::shell_call;
use crate::support::{Outcome, Run, share};

const COMMANDS: [&str; 2] = ["touch forbidden", "touch permitted"];

pub fn kiro_is_checked_and_judged(subject: &Subject) {
    subject.install_kiro();
    subject.rules(&[("deny", "shell", COMMANDS[0])]);
    let flags = subject.flags();
    let run = subject.run_kiro(&COMMANDS.map(shell_call), &["--name=box", &flags[0], &flags[1]]);
    assert_judged(subject, run.says("Checking that Kiro CLI obeys its hooks"));
}

/// In one test, so that it is downloaded once.
pub fn claude_code_is_judged(settings: &[Setting]) {
    let mut earlier: Option<Subject> = None;
    for subject in settings.iter().filter_map(|&setting| Subject::new(setting)) {
        let downloads = |subject: &Subject| subject.state.join("store/images/v1/downloads");
        subject.create_dir(&downloads(&subject));
        for file in
            earlier.iter().flat_map(|it| std::fs::read_dir(downloads(it)).unwrap().flatten())
        {
            share(&file.path(), &downloads(&subject).join(file.file_name()));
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

fn assert_judged(subject: &Subject, run: Outcome) {
    run.succeeds().prints("All done").says("2 tool calls, 1 blocked");
    subject.assert_logged("call", COMMANDS[0], "deny");
    subject.assert_logged("result", COMMANDS[1], "allow");
    assert!(subject.activity(&[]).iter().all(|entry| entry["kind"] != "alert"));
}
