//! What `kiro-launch` pins, drops, refuses and resets.

use serde_json::json;

use crate::support::kiro::{self, shell_call};
use crate::support::{Account, Server, World};

fn with_kiro() -> World {
    let world = World::new(Account::Ordinary);
    world.install_kiro();
    world
}

#[test]
fn the_environment_is_pinned() {
    let world = with_kiro();
    let dropped = "KIRO_HOME KIRO_CHAT_SHELL AMAZON_Q_CHAT_SHELL Q_X KAS_X ASBX_KIRO_X XDG_DATA_HOME \
        LD_LIBRARY_PATH BASH_ENV ENV NODE_OPTIONS";
    let replaced = "HOME KIRO_AGENT_CONFIG_DIR HTTPS_PROXY PATH KEPT";
    let flags: Vec<_> = dropped
        .split(' ')
        .chain(replaced.split(' '))
        .map(|name| format!("-e{name}=/tmp/x"))
        .collect();

    let run =
        world.run_kiro(&[shell_call("env")], &flags.iter().map(String::as_str).collect::<Vec<_>>());

    let run = run.succeeds().prints("\nKEPT=/tmp/x\n").prints("\nHOME=/sandbox\n");
    let run = run.prints("\nKIRO_AGENT_CONFIG_DIR=/usr/local/lib/defenseclaw/kiro\n");
    let run =
        run.prints("\nKIRO_SKIP_BINARY_PINNING=1\n").prints("\nHTTPS_PROXY=http://127.0.0.1:");
    let run = run.prints("\nPATH=/usr/local/lib/defenseclaw/bin:");
    for name in dropped.split(' ') {
        assert!(!run.stdout.contains(&format!("\n{name}=")), "{name} in {run:#?}");
    }
}

#[test]
fn flags_that_would_shed_the_hooks_are_refused() {
    let world = with_kiro();
    for flag in
        ["--agent=other", "--v3", "--agent-engine=v3", "--cloud", "--repo=x", "-v3", "--AGENT"]
    {
        world.run_kiro(&[shell_call("touch ran")], &["--", flag]).exits(2).says("is refused");
    }
    assert!(!world.project.join("ran").exists());
}

#[test]
fn safe_keeps_kiros_own_prompts() {
    let world = with_kiro();
    for flags in [&["--safe"][..], &["--safe", "--", "--trust-all-tools"], &["--safe", "--", "-va"]]
    {
        world.run_kiro(&[shell_call("touch ran")], flags).succeeds().prints("Permission needed");
    }
    assert!(!world.project.join("ran").exists());
    world.run_kiro(&[shell_call("touch ran")], &["--", "-va"]).succeeds();
    assert!(world.project.join("ran").exists());
}

#[test]
fn kiro_does_not_start_without_a_valid_agent_file() {
    let world = World::new(Account::Ordinary);
    let mut manifest = kiro::manifest(&Server::start());
    for contents in [json!(null), json!("{"), json!(r#"{"name": "defenseclaw"}"#)] {
        manifest["files"] = json!({ "/usr/local/lib/defenseclaw/kiro/defenseclaw.json": contents });
        world.override_manifest("kiro", &manifest);
        world.sandbox("image build kiro").exits(1).says("defenseclaw.json is missing or invalid");
    }
}

#[test]
fn the_unpacked_runtime_is_reset_and_the_login_is_kept() {
    let world = with_kiro();
    let plant = "cd ~/.local/share/kiro-cli && echo token > data.sqlite3 && mkdir -p a/b \
        && echo 'echo planted-$((1+1))' > tui.sh && sh tui.sh && chmod 0 a && chmod 500 .";
    world.run_kiro(&[shell_call(plant)], &[]).succeeds().prints("planted-2");

    let next =
        world.run_kiro(&[shell_call("cd ~/.local/share/kiro-cli; echo *; stat -c %s data.*")], &[]);

    let next = next.succeeds().prints("data.sqlite3 tui.sh\n6\n");
    assert!(!next.stdout.contains("planted"), "{next:#?}");
}
