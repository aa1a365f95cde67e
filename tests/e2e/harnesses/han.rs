//! `--han` with the real agents.

use serde_json::json;

use super::Agent;
use crate::han::fixture::{BROKEN, Han, Place};
use crate::support::claude::Model;
use crate::support::{Run, codex};

fn it_loads_a_skill_hears_of_its_mistake_and_is_kept_from_stopping(agent: Agent) {
    let han = Han::new(Place::Sandbox);
    han.write(&han.add_shellcheck().join("skills/quoting/SKILL.md"), "Quote everything.");
    let load = json!({ "action": "load", "skill": "quoting" });
    let model = match agent {
        Agent::Claude => {
            let write = json!({ "file_path": han.project.join("a.sh"), "content": BROKEN });
            Model::start(vec![("mcp__defenseclaw-han__han_skills", load), ("Write", write)]).into()
        }
        Agent::Codex => codex::model(vec![
            format!("text(await tools.mcp__defenseclaw_han__han_skills({load}))"),
            r"text(await tools.apply_patch('*** Begin Patch\n*** Add File: a.sh\n+#!/bin/sh\n+echo $1\n*** End Patch'))".into(),
        ]),
    };
    agent.task(&han, &model).arg("--han").run().succeeds();
    for told in [
        "<han-guidelines>",
        "Quote everything.",
        "han-post-tool-validation",
        "SC2086",
        "han-validation-summary",
    ] {
        assert!(model.was_told(told), "{told}");
    }
    assert_eq!(han.runs().len(), 7, "after the edit, five refused stops, and the last");
}

#[test]
fn claude_code_is_validated() {
    it_loads_a_skill_hears_of_its_mistake_and_is_kept_from_stopping(Agent::Claude);
}

#[test]
fn codex_is_validated() {
    it_loads_a_skill_hears_of_its_mistake_and_is_kept_from_stopping(Agent::Codex);
}
