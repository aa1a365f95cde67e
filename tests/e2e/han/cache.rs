//! Passes last across calls, for as long as nothing that they depend on changes.

use serde_json::json;

use super::fixture::{BROKEN, FIXED, Han, Place, SHELLCHECK, note};

in_both_places!(a_pass_lasts_until_the_file_its_command_or_its_configuration_changes);

fn a_pass_lasts_until_the_file_its_command_or_its_configuration_changes(place: Place) {
    let han = Han::new(place);
    let root = han.add_shellcheck();
    let runs_for = |text| (han.edit("src/a.sh", text).code.unwrap(), han.runs().len());
    assert_eq!([FIXED, FIXED].map(runs_for), [(0, 1), (0, 0)]);
    assert_eq!([BROKEN, BROKEN, FIXED].map(runs_for), [(1, 1), (1, 1), (0, 0)]);
    assert_eq!((han.stop(), han.runs().len()), (None, 0));

    for folder in [".", "src"] {
        han.put(&format!("{folder}/.shellcheckrc"), "disable=SC2086\n");
        assert_eq!([BROKEN, BROKEN].map(runs_for), [(0, 1), (0, 0)]);
        han.put(&format!("{folder}/.shellcheckrc"), "\n");
        assert_eq!(runs_for(BROKEN), (1, 1));
    }

    assert_eq!([FIXED, FIXED].map(runs_for), [(0, 1), (0, 0)]);
    han.script(&root.join("scripts/lint.sh"), &format!("#!/bin/sh\n{}\nexit 1\n", note("new")));
    assert_eq!(runs_for(FIXED), (1, 1));
}

#[test]
fn a_new_command_or_a_file_that_it_names_or_the_users_configuration_is_noticed() {
    let han = Han::new(Place::Host);
    let root = han.add_shellcheck();
    let runs = || [(); 2].map(|()| (han.edit("a.sh", FIXED).succeeds(), han.runs().len()).1);
    assert_eq!(runs(), [1, 0]);
    han.write(&root.join("han-plugin.yml"), SHELLCHECK.replace("${HAN_FILES}", "-x ${HAN_FILES}"));
    assert_eq!(runs(), [1, 0]);
    han.write(&han.home.join(".shellcheckrc"), "\n");
    assert_eq!(runs(), [1, 0]);

    let command = format!("{}; true --rules=tools/rules.txt ${{HAN_FILES}}", note("own"));
    let overrides =
        json!({ "plugins": { "shellcheck": { "hooks": { "lint": { "command": command } } } } });
    han.write(&han.home.join(".claude/han.yml"), overrides.to_string());
    assert_eq!(runs(), [1, 0]);
    han.put("tools/rules.txt", "stricter");
    assert_eq!(runs(), [1, 0]);
    han.put("han.yml", "hooks:\n  cache: false\n");
    assert_eq!(runs(), [1, 1]);
}

#[test]
fn a_cached_file_starts_no_process() {
    let han = Han::new(Place::Host);
    for (plugin, test) in [("applies", "true"), ("does-not", "false")] {
        han.hook(
            plugin,
            json!({ "event": "PostToolUse", "dir_test": test, "command": "true ${HAN_FILES}" }),
        );
    }
    han.script(
        &han.home.join("bin/bash"),
        &format!("#!/bin/sh\n{}\nexec /bin/bash \"$@\"\n", note("bash")),
    );
    han.put("a.txt", "");
    let shells = || {
        let (mut command, payload) = han.call(
            "post-tool-use",
            json!({ "tool_name": "write", "tool_input": { "path": "a.txt" } }),
        );
        crate::support::with_input(command.env("PATH", han.home.join("bin")), payload).succeeds();
        std::fs::read_to_string(han.project.join("runs.log")).unwrap().lines().count()
    };
    assert_eq!([shells(), shells()], [3, 3]);
}

#[test]
fn a_test_is_run_again_when_any_file_that_it_covers_changes() {
    let han = Han::new(Place::Host);
    let hook =
        json!({ "event": "PostToolUse", "command": note("${HAN_FILES}"), "if_changed": ["*.py"] });
    han.plugin("pytest", json!({ "hooks": { "test-changed": hook } }));
    let runs = || (han.edit("test_a.py", "").succeeds(), han.runs().len()).1;
    assert_eq!([runs(), runs()], [1, 0]);
    han.put("README", "unrelated");
    assert_eq!(runs(), 0);
    han.put("a.py", "changed");
    assert_eq!([runs(), runs()], [1, 0]);
}

#[test]
fn a_file_that_changes_under_its_validator_has_not_passed() {
    let han = Han::new(Place::Host);
    let command = "shellcheck ${HAN_FILES} && printf 'echo $1\\n' | tee -a ${HAN_FILES}";
    han.hook("racy", json!({ "event": ["PostToolUse", "Stop"], "command": command }));
    han.edit("a.sh", FIXED).succeeds();
    assert!(han.stop().unwrap().contains("SC2086"));
}
