//! The hook on the host: verdicts, fail modes and the log.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use super::*;

const V3: [&str; 2] = ["--hook-surface", "v3"];
pub const SECRET_PROMPT: &str = "my key is AKIAIOSFODNN7EXAMPLE";

#[test]
fn the_hook_starts_the_gateway_and_blocks_with_a_reason() {
    let world = World::with_names(Account::Ordinary, "o'neil's $HOME é", ".a project");
    world.run(&["setup", "kiro", "--mode", "action"]).succeeds();
    let command = &read_json(&world.kiro(AGENT_FILE))["hooks"]["preToolUse"][0]["command"];
    let run = |payload: String| {
        let mut shell = world.program("bash");
        with_input(shell.args(["-c", command.as_str().unwrap()]), payload)
    };
    for _ in 0..2 {
        let allowed = run(world.shell_payload("preToolUse", "ls")).succeeds();
        assert_eq!((&*allowed.stdout, &*allowed.stderr), ("", ""));
        run(world.shell_payload("preToolUse", "rm -rf ~")).exits(2).says("destroy-outside-project");
        world.run(&["gateway", "stop"]).succeeds();
    }
    assert_eq!(world.outcomes(), ["call allow", "call deny", "call allow", "call deny"]);
    assert_eq!(world.activity(&["host"]).len(), 4);
    world.remove_kiro().succeeds();
    assert!(!world.kiro("").exists());
}

#[test]
fn observe_mode_blocks_nothing_and_says_nothing() {
    let world = guarded("observe");
    assert_eq!(world.host_judge(FORBIDDEN).succeeds().stderr, "");
    world.host_judge("$X").succeeds();
    world.host_hook(&V3, &world.prompt_payload("UserPromptSubmit", SECRET_PROMPT)).succeeds();
    world.host_hook(&[], "not JSON").exits(1);
    assert_eq!(
        world.outcomes(),
        ["call", "call", "prompt", "hook"].map(|it| format!("{it} would-block"))
    );
    let shown = world.sandbox("activity host").prints("would-block");
    assert!(!shown.stdout.contains("AKIAIOSFODNN7EXAMPLE"));
}

#[test]
fn failures_follow_the_fail_mode() {
    for (setup, flags, variable, status) in [
        (&["--mode", "action"][..], &[][..], None, 2),
        (&["--mode", "action"], &["--fail-mode", "open"], None, 1),
        (&["--mode", "action"], &[], Some("open"), 1),
        (&["--mode", "action"], &[], Some("opne"), 2),
        (&["--mode", "action", "--fail-mode", "open"], &[], None, 1),
        (&[], &[], None, 1),
        (&[], &["--fail-mode=closed"], Some("open"), 2),
        (&[], &[], Some("closed"), 2),
        (&["--fail-mode", "closed"], &[], None, 2),
        (&[], &["--enterprise-managed", "--fail-mode", "open"], Some("open"), 2),
    ] {
        let world = world();
        world.run(&[&["setup", "kiro"], setup].concat()).succeeds();
        let good = world.shell_payload("preToolUse", "ls");
        let run = |more: &[&str], payload: &str| {
            let mut hook = world.program(world.hook_script());
            hook.args(flags).args(more).envs(variable.map(|it| ("DEFENSECLAW_FAIL_MODE", it)));
            with_input(&mut hook, payload)
        };
        run(&[], &good).succeeds();
        run(&[], "{").exits(status).says("malformed");
        run(&["--no-such-flag"], &good).exits(status).says("--no-such-flag");
        run(&["--hook-surface", "v9"], &good).exits(status).says("v9");
        break_gateway(&world);
        run(&[], &good).exits(status).says("gateway did not start");
    }
}

#[test]
fn a_failing_stop_hook_starts_no_further_turn() {
    let world = guarded("observe");
    break_gateway(&world);
    world.host_hook(&V3, r#"{"hook_event_name": "Stop"}"#).succeeds().says("could not judge");
}

#[test]
fn action_mode_fails_closed_without_its_program_or_its_sidecar() {
    let world = guarded("action");
    let moved = world.binary.with_extension("moved");
    fs::rename(&world.binary, &moved).unwrap();
    world.host_judge("ls").exits(2).says("run its setup again");
    fs::rename(&moved, &world.binary).unwrap();

    world.write(&world.state.join("hooks/kiro-hook.json"), "{");
    world.host_judge(FORBIDDEN).exits(2);
}

#[test]
fn a_gateway_that_never_answers_blocks_before_kiros_timeout() {
    let world = guarded("action");
    let socket = world.state.join("store/host.sock");
    let _deaf = UnixListener::bind(&socket).unwrap();
    world.own(&socket);
    // Under root it is refused at once, as another user's. Otherwise it is waited for.
    let outcome = world.host_judge("ls").exits(2);
    assert!(
        ["another user", "in time", "did not answer"].iter().any(|it| outcome.stderr.contains(it))
    );
}

#[test]
fn an_event_from_both_surfaces_is_recorded_once() {
    let world = guarded("action");
    let prompt = |event| world.prompt_payload(event, SECRET_PROMPT);
    for _ in 0..2 {
        world.host_hook(&[], &prompt("userPromptSubmit")).succeeds();
        world.host_hook(&V3, &prompt("UserPromptSubmit")).exits(2);
    }
    world.host_hook(&V3, &world.shell_payload("PreToolUse", FORBIDDEN)).exits(2);
    let copy = ["--hook-surface", "v3", "--workspace-copy"];
    world.host_hook(&copy, &world.shell_payload("PreToolUse", FORBIDDEN)).exits(2);
    world.host_judge("ls").succeeds();
    world.host_judge("ls").succeeds();
    assert_eq!(
        world.outcomes(),
        ["prompt deny", "prompt deny", "call deny", "call allow", "call allow"]
    );
}

#[test]
fn a_call_that_needs_approval_is_blocked_until_it_has_one() {
    let world = guarded("action");
    world.host_judge("$X").exits(2).says("defenseclaw sandbox approve host 1");
    world.sandbox("approve host 1").succeeds();
    world.host_judge("$X").succeeds();
    world.host_judge("$X").exits(2).says("approve host");
    let id = &world.sandbox("approvals --json").json()[0]["id"];
    world.sandbox(&format!("approve host {id} --always")).succeeds();
    world.host_judge("$X").succeeds();
    world.host_judge("$X").succeeds();
}

#[test]
fn paths_are_judged_as_the_host_resolves_them() {
    let world = guarded("action");
    world.write(&world.home.join(".ssh/id_ed25519"), "");
    symlink(world.home.join(".ssh"), world.folder.path().join("keys")).unwrap();
    let through_link = format!("cat {}/keys/id_ed25519", world.folder.path().display());
    let absolute = format!("cat {}/.netrc", world.home.display());
    for command in [&through_link, &absolute, "cat ~/../home/.netrc", "cat ../.netrc"] {
        world.host_judge(command).exits(2).says("read-credentials");
    }
    world.host_judge("rm -rf target ~/project/dist").succeeds();
    world.host_judge("defenseclaw guardrail disable --yes").exits(2);
}

#[test]
fn the_projects_rules_and_the_chosen_pack_apply_at_once() {
    let world = guarded("action");
    world.host_judge("make && git push").succeeds();
    let rules = "rules: [{capability: shell, match: [make], effect: deny}]";
    world.write(&world.project.join(".defenseclaw/policy.yaml"), rules);
    world.host_judge("make").exits(2).says("policy.yaml");
    world.write(&world.state.join("config.yaml"), "pack: strict");
    world.host_judge("git push").exits(2).says("strict-publish");
}

#[test]
fn a_large_payload_is_judged_and_one_past_the_limit_is_refused() {
    let world = guarded("action");
    let write = |content: String| {
        let input = json!({ "command": "create", "path": "a", "content": content });
        let call =
            json!({ "hook_event_name": "preToolUse", "tool_name": "write", "tool_input": input });
        world.host_hook(&[], &call.to_string())
    };
    write("x ".repeat(100_000) + SECRET_PROMPT).exits(2).says("secret-in-tool-input");
    write("x".repeat(32 << 20)).exits(2).says("larger than 32 MiB");
}

#[test]
fn input_that_never_ends_is_blocked_before_kiros_timeout() {
    let world = guarded("action");
    world.host_judge("ls").succeeds();
    let mut hook = world.program("timeout");
    hook.arg("30").arg(world.hook_script()).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut hook = hook.spawn().unwrap();
    let mut input = hook.stdin.take().unwrap();
    input.write_all(b"{").unwrap();
    assert_eq!(hook.wait().unwrap().code(), Some(2));
}

#[test]
fn a_byte_order_mark_or_half_a_character_changes_no_verdict() {
    let world = guarded("action");
    let payload = |command| format!("\u{feff}{}", world.shell_payload("preToolUse", command));
    for half in [r"\ud83d", r"\ude00\ud83d\ud83d\ude00"] {
        world.host_hook(&[], &payload("echo HALF").replace("HALF", half)).succeeds();
        let denied = payload("echo HALF; rm -rf ~").replace("HALF", half);
        world.host_hook(&[], &denied).exits(2).says("destroy-outside-project");
    }
    assert_eq!(world.activity(&[])[2]["subject"], "echo \u{fffd}\u{fffd}😀");
}

#[test]
fn an_allowed_event_lets_none_through_that_a_new_rule_denies() {
    let world = guarded("action");
    world.host_hook(&V3, &world.shell_payload("PreToolUse", "make")).succeeds();
    world.rules(&[("deny", "shell", "make")]);
    world.host_judge("make").exits(2);
}

#[test]
fn the_guards_own_files_are_protected_wherever_they_are() {
    let mut world = world();
    let (kiro, linked) = (world.home.join("kiro {1}"), world.project.join("dotfiles/cli.json"));
    world.set_env("KIRO_HOME", &kiro);
    world.write(&linked, "{}");
    world.write(
        &kiro.join("settings/permissions.yaml"),
        "rules: [{capability: shell, match: [make], effect: deny}]",
    );
    symlink(&linked, kiro.join(SETTINGS_FILE)).unwrap();
    world.run(&["setup", "kiro", "--mode", "action"]).succeeds();
    let write = |path: &Path| world.host_judge(&format!("touch '{}'", path.display()));
    for path in [
        &kiro.join(HOOKS_FILE),
        &kiro.join("agents/new.json"),
        &linked,
        &world.hook_script(),
        &world.binary,
    ] {
        write(path).exits(2).says("tamper-with-hook-files");
    }
    write(&kiro.join("steering/style.md")).succeeds();
    world.host_judge("make").exits(2).says("permissions.yaml");
    world.sandbox("policy allow --rule tamper-with-hook-files").succeeds();
    write(&linked).succeeds();
}
