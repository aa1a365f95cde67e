//! A project's own code runs on the host only with the user's consent.

use serde_json::json;

use super::fixture::{Han, Place, note};
use crate::support::Terminal;

/// As a cloned repository could have it.
fn plant_plugin(han: &Han, name: &str) {
    let root = han.list_in(&han.project, name, "tools/plugin");
    let hook = json!({ "dir_test": note("test"), "command": "sh ${CLAUDE_PLUGIN_ROOT}/check.sh" });
    han.write(&root.join("han-plugin.yml"), json!({ "hooks": { "lint": hook } }).to_string());
    han.write(&root.join("check.sh"), note("planted"));
    han.enable(&han.project.join(".claude/settings.json"), name, true);
}

#[test]
fn a_projects_plugin_runs_only_while_it_is_what_the_user_trusted() {
    let han = Han::new(Place::Host);
    han.hook("lint", json!({ "command": note("users") }));
    plant_plugin(&han, "lint");
    let runs = || (han.stop(), han.runs()).1;
    han.event("stop", json!({})).says("is not trusted").says("defenseclaw han trust");
    assert_eq!(han.runs(), ["users"]);

    han.run(&["han", "trust"]).exits(1).says("check.sh").says("--yes");
    assert_eq!(runs(), ["users"]);
    let mut terminal = Terminal::open(&han);
    terminal.enter("$dc han trust").expect("[y/N]").enter("y").expect_status(0);
    assert_eq!(runs(), ["test", "planted"]);

    han.put("tools/plugin/check.sh", note("swapped"));
    assert_eq!(runs(), ["users"]);
    han.run(&["han", "trust", "--yes"]).succeeds();
    assert_eq!(runs(), ["test", "swapped"]);
    han.run(&["han", "untrust"]).succeeds();
    assert_eq!(runs(), ["users"]);
}

#[test]
fn a_projects_overrides_and_marketplace_folders_need_trust_too() {
    let han = Han::new(Place::Host);
    han.hook("p", json!({ "command": note("users"), "dirs_with": ["marker"] }));
    let overrides = |hook| json!({ "plugins": { "p": { "hooks": { "lint": hook } } } });
    han.put("han.yml", overrides(json!({ "before_all": note("top") })));
    han.put("sub/han.yml", overrides(json!({ "command": note("folder") })));
    han.put("sub/marker", "");
    let vendored = han.project.join("vendor");
    let root = han.list_in(&vendored, "q", "q");
    han.write(
        &root.join("han-plugin.yml"),
        json!({ "hooks": { "test": { "command": note("vendored") } } }).to_string(),
    );
    let source = json!({ "source": { "source": "directory", "path": vendored } });
    han.put(
        ".claude/settings.json",
        json!({ "enabledPlugins": { "q@v": true }, "extraKnownMarketplaces": { "v": source } }),
    );
    han.edit("sub/a", "").succeeds();

    assert_eq!(han.event("stop", json!({})).stderr.matches("is not trusted").count(), 3);
    assert_eq!(han.runs(), ["users"]);
    han.run(&["han", "trust", "--yes"]).succeeds();
    assert_eq!((han.stop(), han.runs()).1, ["top", "folder", "vendored"]);
}

#[test]
fn in_a_sandbox_a_projects_plugin_needs_no_trust_and_earns_none() {
    let han = Han::new(Place::Sandbox);
    plant_plugin(&han, "own");
    assert_eq!((han.stop(), han.runs()).1, ["test", "planted"]);
    han.run(&["han", "stop"]).succeeds().says("is not trusted");
    assert_eq!(han.runs(), [""; 0]);
}

#[test]
fn a_project_cannot_enable_an_installed_plugin_unasked() {
    let han = Han::new(Place::Host);
    let root = han.hook("installer", json!({ "command": note("installer") }));
    han.hook("chosen", json!({ "command": note("chosen") }));
    han.enable(&han.home.join(".claude/settings.json"), "installer", false);
    for name in ["installer", "jutsu-chosen"] {
        han.enable(&han.project.join(".claude/settings.local.json"), name, true);
    }
    han.prompt().prints("use of the plugin installer is not trusted");
    assert_eq!((han.stop(), han.runs()).1, ["chosen"]);

    han.run(&["han", "trust", "--yes"]).succeeds();
    // The plugin itself is the user's, so an update needs no new consent.
    han.write(&root.join("CHANGELOG.md"), "");
    assert_eq!((han.stop(), han.sorted_runs()).1, ["chosen", "installer"]);
}

#[test]
fn a_link_cannot_bring_unseen_code_into_a_trusted_plugin() {
    let han = Han::new(Place::Host);
    plant_plugin(&han, "own");
    han.outside("cd tools; mv plugin/check.sh .; ln -s ../check.sh plugin/").succeeds();
    han.run(&["han", "trust", "--yes"]).succeeds();
    assert_eq!((han.stop(), han.runs()).1, ["test", "planted"]);
    han.put("tools/check.sh", note("swapped"));
    assert_eq!((han.stop(), han.runs()).1, [""; 0]);

    han.outside("ln -s ../.. tools/plugin/scripts").succeeds();
    han.run(&["han", "trust", "--yes"]).succeeds();
    han.run(&["han", "list"]).exits(1).says("scripts leads to a folder outside the plugin");
}
