//! Settings, marketplaces, the two plugin formats and overrides.

use serde_json::json;

use super::fixture::{Han, Place, note};
use crate::support::{Run, eventually};

in_both_places!(
    a_broken_plugin_is_named_and_the_others_still_run,
    han_yml_overrides_apply_by_scope
);

#[test]
fn both_settings_forms_count_and_the_narrower_scope_wins() {
    let han = Han::new(Place::Host);
    for name in ["a", "b", "c"] {
        han.plugin(name, "hooks: {}");
    }
    let (user, project) = (han.home.join(".claude"), han.project.join(".claude"));
    let legacy = json!({ "plugins": { "a@han": { "enabled": true }, "b": {}, "c@han": { "enabled": false } } });
    han.write(&user.join("settings.json"), legacy.to_string());
    assert_eq!(han.names(), ["a", "b"]);
    han.enable(&project.join("settings.json"), "c", true);
    assert_eq!(han.names(), ["a", "b", "c"]);
    han.enable(&project.join("settings.local.json"), "c", false);
    han.enable(&project.join("settings.local.json"), "jutsu-a", false);
    assert_eq!(han.names(), ["b"]);
    han.enable(&user.join("managed-settings.json"), "c", true);
    assert_eq!(han.names(), ["b", "c"]);

    // From a folder below the top, and with Claude Code's folder elsewhere.
    han.outside("mkdir deep; mv ~/.claude ~/moved").succeeds();
    let mut list = han.command(&["han", "list"]);
    list.current_dir(han.project.join("deep")).env("CLAUDE_CONFIG_DIR", han.home.join("moved"));
    assert_eq!(list.run().succeeds().stdout.lines().count(), 3);
}

#[test]
fn marketplaces_are_searched_as_han_does_and_an_old_name_runs_nothing_twice() {
    let han = Han::new(Place::Host);
    let settings = han.home.join(".claude/settings.json");
    let add = |folder: &str, name: &str, plugin: &str| {
        let top = han.home.join(folder);
        let root = han.list_in(&top, plugin, &format!("p/{plugin}"));
        han.change_json(&top.join(".claude-plugin/marketplace.json"), |it| {
            it["name"] = name.into()
        });
        let hook = json!({ "command": note(&format!("{plugin} of {name}")) });
        han.write(&root.join("han-plugin.yml"), json!({ "hooks": { "lint": hook } }).to_string());
    };
    add(".claude/plugins/marketplaces/a-first", "other", "lint");
    add(".claude/plugins/marketplaces/z-last", "han", "lint");
    add("checkout", "team", "extra");
    han.list_in(&han.home.join(".claude/plugins/marketplaces/z-last"), "jutsu-lint", "p/lint");
    let team = json!({ "source": { "source": "directory", "path": han.home.join("checkout") } });
    han.write(&settings, json!({
        "enabledPlugins": { "lint@han": true, "jutsu-lint@han": true, "extra@team": true, "remote@elsewhere": true },
        "extraKnownMarketplaces": { "team": team },
    }).to_string());
    assert_eq!(han.event("stop", json!({})).succeeds().stderr, "");
    assert_eq!(han.sorted_runs(), ["extra of team", "lint of han"]);
}

#[test]
fn hooks_json_adds_its_own_hooks_and_repeats_none() {
    let han = Han::new(Place::Host);
    let root = han.hook("both", json!({ "command": note("declared") }));
    let command = |text: String| json!({ "type": "command", "command": text });
    let hooks = json!({ "hooks": {
        "Stop": [{ "hooks": [
            command("han hook run both lint --async".into()),
            command("han hook dispatch Stop".into()),
            command(note("declared")),
            { "type": "command", "command": format!("sleep 0.1; {}", note("registered")), "timeout": 60 },
            { "type": "prompt", "prompt": "Review it" },
        ] }],
        "SessionStart": [
            { "matcher": "compact", "hooks": [command("echo never".into())] },
            { "matcher": "startup|resume", "hooks": [{ "command": "printf", "args": ["[%s]", "a $b"] }] },
        ],
        "SubagentStop": [{ "hooks": [command(note("never"))] }],
        "PreToolUse": [{ "matcher": "Bash", "hooks": [command("echo no >&2; exit 2".into())] }],
    } });
    han.write(&root.join("hooks/hooks.json"), hooks.to_string());
    assert_eq!(han.stop(), None);
    assert_eq!(han.sorted_runs(), ["declared", "registered"]);
    han.before("shell", json!({ "command": "ls" })).exits(2).says("\nno\n");
    let plugin = &han.run(&["han", "list", "--json"]).succeeds().json()["plugins"][0];
    assert_eq!((&plugin["duplicate_hooks"], &plugin["unsupported_hooks"]), (&json!(3), &json!(3)));
    assert!(!han.prompt().prints("[a $b]").stdout.contains("never\n"));
}

#[test]
fn files_are_read_as_people_save_them_and_commands_may_have_many_lines() {
    let han = Han::new(Place::Host);
    let lines =
        format!("hooks:\n  lint:\n    command: |\n      {}\n      {}\n", note("one"), note("two"));
    han.plugin("lines", format!("\u{feff}{}", lines.replace('\n', "\r\n")));
    han.put(".claude/settings.json", "\u{feff}{\r\n}\r\n");
    han.put(".claude/settings.local.json", "");
    han.put("han.yml", "# nothing yet\nplugins:\n");
    assert_eq!(han.event("stop", json!({})).succeeds().stderr, "");
    assert_eq!(han.runs(), ["one", "two"]);
}

fn a_broken_plugin_is_named_and_the_others_still_run(place: Place) {
    let han = Han::new(place);
    han.hook("sound", json!({ "command": note("sound") }));
    han.plugin("syntax", "hooks:\n  lint: [unclosed\n");
    han.plugin("no-command", "hooks:\n  lint:\n    event: Stop\n");
    han.hook("typo", json!({ "event": "PostToolUes", "command": "true" }));
    han.hook("slip", json!({ "if_change": ["*.c"], "command": "true" }));
    han.put("han.yml", "plugins: {sound: {hooks: {lint: {enable: false}}}}");
    han.hook("glob", json!({ "if_changed": ["*.{a,b"], "command": "true" }));
    han.hook(
        "needy",
        json!({ "command": note("needy"), "depends_on": [{ "plugin": "gone", "hook": "x" }] }),
    );
    han.hook("circle", json!({ "command": note("circle"), "depends_on": [{ "plugin": "circle", "hook": "lint" }] }));
    han.enable(&han.home.join(".claude/settings.json"), "unlisted", true);
    han.put(".claude/settings.local.json", "{,}");

    let stop = han.event("stop", json!({})).succeeds();
    assert_eq!(han.runs(), ["sound"]);
    for complaint in [
        "plugin syntax is broken",
        "missing field `command`",
        "did you mean `PostToolUse`?",
        "plugin glob is broken",
        "did you mean `if_changed`?",
        "han.yml: unknown key `enable`",
        "needy/lint depends on gone/x",
        "circle/lint depends on",
        "plugin unlisted is enabled, but",
        "settings.local.json: key must be a string at line 1",
    ] {
        assert!(stop.stderr.contains(complaint), "no {complaint} in {stop:#?}");
    }
    han.prompt().prints("<han-problems>").prints("plugin unlisted");
    han.run(&["han", "list"]).exits(1).prints("sound").says("plugin syntax is broken");
}

fn han_yml_overrides_apply_by_scope(place: Place) {
    let han = Han::new(place);
    let hook =
        |name| json!({ "command": note(name), "dirs_with": ["marker"], "if_changed": ["*.a"] });
    han.plugin(
        "p",
        json!({ "hooks": { "off": hook("off"), "again": hook("again"), "own": hook("own") } }),
    );
    let overrides = |hooks| json!({ "plugins": { "jutsu-p": { "hooks": hooks } } });
    let own = json!({ "command": note("mine ${PWD##*/}"), "if_changed": ["*.b"], "before_all": note("before") });
    let users = overrides(json!({ "again": { "enabled": false }, "own": own }));
    han.write(&han.home.join(".claude/han.yml"), users.to_string());
    han.put(".claude/han.yml", overrides(json!({ "off": { "enabled": true } })));
    han.put(".claude/han.local.yml", overrides(json!({ "off": { "enabled": false } })));
    han.put("x/han.yml", overrides(json!({ "again": { "enabled": true } })));
    han.outside("mkdir y z; touch {x,y,z}/marker").succeeds();
    han.prompt();
    han.outside("touch x/1.a y/1.a z/1.b").succeeds();
    assert_eq!(han.stop(), None);
    assert_eq!(han.sorted_runs(), ["again", "before", "mine x", "mine y", "mine z"]);
}

#[test]
fn han_yml_can_switch_all_hooks_off_or_have_every_file_checked() {
    let han = Han::new(Place::Host);
    han.hook("any", json!({ "command": note("${HAN_FILES}"), "if_changed": "*.txt" }));
    han.put("old.txt", "");
    han.put("han.yml", "hooks: {enabled: false, checkpoints: false}");
    assert_eq!((han.stop(), han.runs().len()), (None, 0));
    han.put("han.yml", "hooks: {checkpoints: false}");
    assert_eq!((han.stop(), han.runs()), (None, vec!["old.txt".into()]));
}

#[test]
fn what_is_kept_between_calls_never_hides_a_change() {
    let han = Han::new(Place::Host);
    let root = han.hook("p", json!({ "command": note("1") }));
    let runs = || (han.stop(), han.sorted_runs()).1;
    let forget = "rm -f ~/.defenseclaw/store/han/*/index";
    let settle = || {
        han.outside(forget).succeeds();
        eventually("the catalog is kept", || {
            (runs(), han.outside("ls ~/.defenseclaw/store/han/*/index")).1.code == Some(0)
        });
    };
    settle();
    han.outside(&format!("sed -i s/1/2/ {}/han-plugin.yml", root.display())).succeeds();
    assert_eq!(runs(), ["2"]);
    settle();
    let hooks = json!({ "hooks": { "Stop": [{ "hooks": [{ "command": note("3") }] }] } });
    han.write(&root.join("hooks/hooks.json"), hooks.to_string());
    assert_eq!(runs(), ["2", "3"]);
    settle();
    han.outside("for f in ~/.defenseclaw/store/han/*/index; do echo damaged > $f; done").succeeds();
    assert_eq!(runs(), ["2", "3"]);
    settle();
    han.enable(&han.project.join(".claude/settings.local.json"), "p", false);
    assert_eq!(runs(), [""; 0]);
}
