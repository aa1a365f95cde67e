//! Input at a stated limit works, and input past it, or with no end, gets a refusal that says so.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::han::fixture::{Han, Place};
use crate::support::archive::Tar;
use crate::support::{Account, Outcome, World, with_input};

const START: &str = "sandbox run shell --rm -- true";
const CHECK: &str = "policy check shell ls";

fn run(world: &World, words: &str) -> Outcome {
    // A command that waits for ever must fail the test, and not hang it.
    world
        .program("timeout")
        .arg("60")
        .arg(&world.binary)
        .args(words.split(' '))
        .output()
        .unwrap()
        .into()
}

fn validate(world: &World, text: &str) -> Outcome {
    world.write(&world.project.join("rules.yaml"), text);
    run(world, "policy validate rules.yaml")
}

#[test]
fn a_pipe_a_device_or_a_huge_file_in_a_settings_files_place_is_named() {
    let world = World::new(Account::Ordinary);
    for (file, command) in [
        (".defenseclaw/config.yaml", CHECK),
        (".kiro/settings/permissions.yaml", CHECK),
        (".defenseclaw/manifests/packs/team.yaml", "sandbox pack list"),
        (".defenseclaw/manifests/shell.yaml", START),
        (".defenseclaw/manifests/base/toolchains.yaml", START),
        (".defenseclaw/manifests/workspace/files.yaml", START),
        (".npmrc", START),
        (".claude/settings.json", "han list"),
        ("project/han.yml", "han list"),
        (".kiro/settings/mcp.json", "setup han"),
    ] {
        let path = world.home.join(file);
        world.write(&path, "");
        fs::File::options().write(true).open(&path).unwrap().set_len(1 << 30).unwrap();
        run(&world, command).says(file).says("is larger than");

        fs::remove_file(&path).unwrap();
        assert!(world.program("mkfifo").arg(&path).status().unwrap().success());
        run(&world, command).says(file).says("is not a regular file");

        fs::remove_file(&path).unwrap();
        symlink("/dev/zero", &path).unwrap();
        run(&world, command).says(file).says("is not a regular file");
        fs::remove_file(&path).unwrap();
    }

    symlink("/dev/null", world.state.join("config.yaml")).unwrap();
    run(&world, CHECK).succeeds();
    let piped = format!("echo 'rules: []' | {} policy validate /dev/stdin", world.binary.display());
    world.outside(&piped).succeeds();
}

#[test]
fn a_policy_file_is_read_up_to_its_limits() {
    let world = World::new(Account::Ordinary);
    let shared = "rules:\n- {capability: shell, effect: deny, match: &list [a, b]}\n".to_owned()
        + &"- {capability: mcp, effect: ask, match: *list}\n".repeat(500);
    validate(&world, &shared).succeeds().prints("501 rules");

    let comment = format!("#{}\n", "-".repeat(1022)).repeat(4096);
    validate(&world, &comment).succeeds();
    let doubling =
        (1..30).map(|n| format!("  - &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let text = format!("policies:\n  - &a0 {}\n{doubling}", "x".repeat(100_000));
    let patterns = vec!["/{a,b}".repeat(9); 1000];
    let rule = json!({ "capability": "fs_read", "effect": "deny", "match": patterns });
    for (text, cause) in [
        (comment + "\n", "larger than 4 MiB"),
        (text, "once its aliases are expanded"),
        (format!("policies: {}{}", "[".repeat(100), "]".repeat(100)), "nested too deep"),
        (json!({ "rules": [rule] }).to_string(), "more than 500000 patterns"),
    ] {
        validate(&world, &text).exits(1).says(cause);
    }
}

#[test]
fn packs_extend_eight_deep() {
    let world = World::new(Account::Ordinary);
    for depth in 1..=9 {
        let parent = if depth == 1 { "open".into() } else { format!("{}.yaml", depth - 1) };
        world.write(&world.project.join(format!("{depth}.yaml")), format!("extends: {parent}"));
    }
    run(&world, "sandbox pack validate 8.yaml").succeeds();
    run(&world, "sandbox pack validate 9.yaml").exits(1).says("9.yaml: `extends`").says("8 deep");
}

#[test]
fn a_long_block_list_is_shown_and_obeyed() {
    let world = World::new(Account::Ordinary);
    let hosts: Vec<_> = (0..5000).map(|index| format!("host-{index}.example")).collect();
    let rules =
        json!({ "rules": [{ "capability": "web_fetch", "effect": "deny", "match": hosts }] });
    world.write(&world.state.join("config.yaml"), rules.to_string());
    run(&world, "sandbox policy show").succeeds().prints("host-4999.example\n");
    run(&world, "policy check web_fetch host-4999.example").prints("deny");
}

#[test]
fn a_decision_that_would_not_fit_is_refused_and_the_others_hold() {
    let world = World::new(Account::Ordinary);
    let rule =
        |pattern: &str| json!({ "capability": "shell", "effect": "deny", "match": [pattern] });
    let rules = [rule("make"), rule(&"x".repeat((4 << 20) - 1000))];
    let file = world.state.join("store/decisions.json");
    world.write(&file, json!({ "format": 1, "rules": rules }).to_string());
    run(&world, "sandbox policy block shell fits").succeeds();
    let long = format!("sandbox policy block shell {}", "y".repeat(1000));
    run(&world, &long).exits(1).says("more than 4 MiB");
    run(&world, "policy check shell make").prints("deny");
    run(&world, CHECK).prints("allow");
}

#[test]
fn a_call_is_judged_up_to_each_limit_and_denied_past_it() {
    let world = World::new(Account::Ordinary);
    run(&world, "setup kiro --mode action").succeeds();
    world.outside("touch 0; for n in $(seq 41); do ln -s $((n - 1)) $n; done").succeeds();
    type Call = fn(usize) -> (&'static str, Value);
    fn shell(command: String) -> (&'static str, Value) {
        ("shell", json!({ "command": command }))
    }
    let limits: [(Call, usize, usize, &str); 9] = [
        (|n| ("@a/b", (0..n).fold(json!(1), |inner, _| json!({ "a": inner }))), 64, 65, "64 deep"),
        (|n| ("@a/b", json!({ "a": vec![1; n] })), 249_990, 250_001, "250000 values"),
        (|n| shell(format!("{}a{}", "echo $(".repeat(n), ")".repeat(n))), 47, 48, "48 deep"),
        (|n| shell(format!("echo {}", "a ".repeat(n))), 50_000, 400_000, "too large to judge"),
        (|n| shell(format!("echo {}", "{a,b}".repeat(n))), 10, 11, "too large to judge"),
        (|n| shell(format!("cat /{}", "a".repeat(n - 1))), 8192, 8193, "too long"),
        (|n| shell(format!("cat {n}")), 40, 41, "too many links"),
        (|n| shell("cat /a/b/c/d/e/f/g/h/i/j;".repeat(n)), 9900, 10_001, "more paths than"),
        (
            |n| {
                ("web_fetch", json!({ "url": format!("https://a.example/{}", "a".repeat(n - 18)) }))
            },
            65_536,
            65_537,
            "unparsable",
        ),
    ];
    for (call, within, past, cause) in limits {
        let hook = |size| {
            let (tool, input) = call(size);
            let event = json!({ "hook_event_name": "preToolUse", "cwd": world.project, "tool_name": tool, "tool_input": input });
            with_input(&mut world.command(&["hook", "--connector", "kiro"]), event.to_string())
        };
        hook(within).succeeds();
        hook(past).says(cause).exits(2);
    }
}

#[test]
fn a_run_takes_names_and_ports_up_to_their_limits() {
    let world = World::new(Account::Ordinary);
    let start = |flags: String| run(&world, &format!("sandbox run shell --rm {flags} -- true"));
    start(format!("--name {}", "a".repeat(63))).succeeds();
    start(format!("--name {}", "a".repeat(64))).exits(2).says("1 to 63");
    let ports = |count| Vec::from_iter((0..count).map(|n| format!("--host-port={}", 41_000 + n)));
    start(ports(64).join(" ")).succeeds();
    start(ports(65).join(" ")).exits(1).says("64 host ports");
    assert!(world.listing().is_empty());
}

#[test]
fn too_many_files_to_hide_run_nothing() {
    let world = World::new(Account::Ordinary);
    world.outside("seq -f %g.env 10001 | xargs truncate -s 1").succeeds();
    world.inside(&[], "touch ran").exits(1).says("files to hide or protect");
    assert!(!world.project.join("ran").exists());
}

#[test]
fn a_base_has_up_to_256_layers() {
    let world = World::new(Account::Ordinary);
    let build = |layers| {
        let layers = (0..layers).map(|n: u32| Tar::default().file(&n.to_string(), 0o644, ""));
        world.write(&world.project.join("base.tar"), Tar::image(layers).plain());
        run(&world, "sandbox image build shell --base ./base.tar")
    };
    build(256).succeeds();
    build(257).exits(1).says("256 layers");
}

#[test]
fn a_han_plugin_past_a_limit_is_named_and_the_others_run() {
    let han = Han::new(Place::Host);
    let hooks = |count| {
        let hooks = (0..count).map(|n: u32| (format!("lint-{n}"), json!({ "command": "true" })));
        json!({ "hooks": Value::from_iter(hooks) })
    };
    han.plugin("full", hooks(256));
    han.plugin("overfull", hooks(257));
    han.hook("wide", json!({ "command": "true", "if_changed": "{a,b,c,d}".repeat(6) }));
    han.hook("too-wide", json!({ "command": "true", "if_changed": "{a,b,c,d}".repeat(7) }));
    run(&han, "han list").exits(1).says("more than 256 hooks").says("more than 4096 alternatives");
    assert_eq!(han.names(), ["full", "wide"]);

    let endless = vec![b' '; (32 << 20) + 1];
    with_input(&mut han.command(&["han", "mcp"]), endless).exits(1).says("larger than 32 MiB");
}

#[test]
fn tools_settings_are_the_same_with_any_line_ending() {
    let world = World::new(Account::Ordinary);
    let npmrc = ["registry=https://npm.example/", "//npm.example/:_authToken=private", ""];
    let pip = ["[global]", "index-url = https://pip.example/", ""];
    for ending in ["\n", "\r\n", "\r"] {
        world.write(&world.home.join(".npmrc"), npmrc.join(ending));
        world.write(&world.home.join(".config/pip/pip.conf"), pip.join(ending));
        let inside = world.inside(&[], "cat $NPM_CONFIG_GLOBALCONFIG /etc/pip.conf").succeeds();
        assert!(!inside.stdout.contains("private"), "{inside:?}");
        inside.prints("registry=https://npm.example/\n").prints("=https://pip.example/\n");
    }
}
