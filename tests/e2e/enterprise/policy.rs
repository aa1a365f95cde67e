//! The administrator's policy, and a user's attempts to weaken it.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::with_input;

const RULES: &str =
    r#"{"rules": [{"capability": "shell", "match": ["sudo *"], "effect": "deny"}]}"#;
const DEPLOYED: &str = "/etc/kiro/managed-settings.json";

#[test]
fn only_valid_settings_are_deployed_and_they_are_kept_in_place() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    let deployed = || fs::read_to_string(machine.path(DEPLOYED)).unwrap();
    fs::create_dir(machine.path("/etc/kiro")).unwrap();
    fs::write(machine.path(DEPLOYED), "{}").unwrap();
    for (bad, cause) in
        [(RULES.replace("deny", "allow"), "`allow`"), (RULES.replace("effect", "effct"), "effct")]
    {
        fs::write(machine.path("/run/rules.json"), bad).unwrap();
        machine.sh("ada", "$DC enterprise policy verify /run/rules.json").exits(1).says(cause);
        machine.run("install --managed-settings /run/rules.json").exits(1).says(cause);
    }
    fs::write(machine.path("/run/config.yaml"), "mode: acton").unwrap();
    machine.run("install --config /run/config.yaml").exits(1).says("did you mean `action`");
    assert!(!machine.path("/etc/defenseclaw").exists());

    fs::write(machine.path("/run/rules.json"), RULES).unwrap();
    machine.run("install --managed-settings /run/rules.json").succeeds();
    machine.judge("ada", "sudo ls").exits(2).says("administration");
    machine
        .sh("ada", "$DC enterprise policy show")
        .succeeds()
        .prints("sudo *")
        .prints("mode: action");
    machine.run("policy verify").succeeds();

    fs::write(machine.path(DEPLOYED), "{}").unwrap();
    fs::set_permissions(machine.path(DEPLOYED), fs::Permissions::from_mode(0o666)).unwrap();
    machine
        .run("policy verify")
        .exits(1)
        .prints("file_drift")
        .prints("other than an administrator");
    machine.run("reconcile").succeeds();
    fs::write(machine.path("/etc/defenseclaw/kiro-managed-settings.json"), "{").unwrap();
    machine.run("reconcile").exits(1).prints("config_invalid");
    assert_eq!(deployed(), RULES);

    machine.program("chown").args(["ada", "/etc/defenseclaw/enterprise.yaml"]).run().succeeds();
    machine.run("reconcile").exits(1).says("other than an administrator");
    machine.run("uninstall").succeeds();
    assert_eq!(deployed(), "{}");
}

#[test]
fn a_user_cannot_weaken_the_mode_or_the_policy() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    let own = "$DC setup kiro --mode observe; $DC sandbox policy allow --rule read-credentials";
    machine.sh("ada", &format!("{own}; $DC sandbox policy allow shell '*'")).succeeds();
    machine.run("install").succeeds();

    for command in [
        "setup kiro --mode observe",
        "setup kiro --fail-mode open",
        "guardrail disable --yes",
        "setup remove kiro --yes --force",
    ] {
        machine.sh("ada", &format!("$DC {command}")).exits(1).says("managed by your organization");
    }
    machine.judge("ada", HARMFUL).exits(2);
    machine.judge("ada", "git push --force-with-lease").exits(2);
    machine.sh("ada", "$DC gateway stop").succeeds();
    machine.hook("ada", ["HOME=/tmp", ""], HARMFUL).exits(2);
    machine.hook("ada", ["DEFENSECLAW_FAIL_MODE=open", "--fail-mode open --bad"], "ls").exits(2);
    machine
        .sh("ada", "sed -i 's/ --enterprise-managed//' .defenseclaw/hooks/kiro-hook.sh")
        .succeeds();
    machine.judge("ada", HARMFUL).exits(2);

    let read = r#"{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file","params":{"sessionId":"s","path":"/home/ada/.netrc"}}"#;
    let guard = with_input(
        &mut machine.shell("ada", "$DC acp guard --mode observe -- cat"),
        format!("{read}\n"),
    );
    guard.prints("read-credentials");
}

#[test]
fn a_managed_hook_does_not_trust_a_gateway_that_sees_other_files() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    fs::write(machine.path("/run/rules.json"), RULES).unwrap();
    machine.run("install --managed-settings /run/rules.json").succeeds();
    let start = "/opt/defenseclaw/bin/defenseclaw hook --connector kiro";
    let hidden = format!(
        "mount -t tmpfs none /etc/kiro; setpriv --reuid ada --regid users --clear-groups {start}"
    );
    let mut elsewhere = machine.program("unshare");
    elsewhere.args(["--mount", "sh", "-ec", &hidden]).env("HOME", "/home/ada");
    with_input(&mut elsewhere, machine.world.shell_payload("preToolUse", "sudo ls")).succeeds();

    machine.judge("ada", "sudo ls").exits(2).says("administration");
    machine.judge("ada", "ls").succeeds();
    machine.hook("ada", ["", "--hook-surface v3"], "ls").succeeds();
    let logged = machine.sh("ada", "$DC sandbox activity host").stdout;
    assert_eq!(
        logged.lines().filter(|line| line.ends_with(" ls") && !line.contains("sudo")).count(),
        1,
        "{logged}"
    );
    machine.sh("ada", "$DC gateway stop; rm .defenseclaw/store/gateway.lock; mkdir .defenseclaw/store/gateway.lock").succeeds();
    machine.judge("ada", "ls").exits(2).says("gateway did not start");
}

#[test]
fn a_users_own_setup_still_adds_the_hooks_to_their_agent() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    let own = r#"mkdir -p .kiro/agents .kiro/settings; echo '{"name": "mine"}' > .kiro/agents/mine.json
        echo '{"chat.defaultAgent": "mine"}' > .kiro/settings/cli.json"#;
    machine.sh("ada", own).succeeds();
    machine.run("install").succeeds();
    machine.sh("ada", "$DC setup kiro").succeeds().prints("action mode");
    assert!(read_json(&machine.kiro("ada", "agents/mine.json"))["hooks"]["preToolUse"].is_array());
    machine.run("verify").succeeds();
}

#[test]
fn a_managed_hook_needs_only_the_small_program() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    machine.run("install").succeeds();
    machine.judge("ada", "ls").succeeds();
    // The main program cannot work without a second thread.
    let alone = ["prlimit --nproc=1", ""];
    machine.hook("ada", alone, "ls").succeeds();
    machine.hook("ada", alone, HARMFUL).exits(2).says("read-credentials");
    machine.sh("ada", "rm .defenseclaw/hooks/defenseclaw-relay").succeeds();
    machine.hook("ada", alone, "ls").exits(2).says("unjudged");
}

#[test]
fn none_of_the_administrators_own_text_is_lost() {
    let Some(machine) = Machine::with(&[]) else { return };
    let (config, source) =
        ("/etc/defenseclaw/enterprise.yaml", "/etc/defenseclaw/kiro-managed-settings.json");
    let read = |path| fs::read_to_string(machine.path(path)).unwrap();
    fs::create_dir(machine.path("/etc/kiro")).unwrap();
    fs::write(machine.path(DEPLOYED), "{}").unwrap();

    fs::write(machine.path("/run/a.yaml"), "# Ours\nenabled: true").unwrap();
    machine.run("install --config /run/a.yaml --mode observe").succeeds();
    machine.run("install --mode action").succeeds();
    assert_eq!(read(config), "# Ours\nenabled: true\nmode: action\n");
    // Rules that were never deployed, and then rules whose source has gone.
    fs::write(machine.path(source), "{").unwrap();
    machine.run("uninstall").succeeds();
    assert_eq!(read(DEPLOYED), "{}");
    fs::write(machine.path("/run/rules.json"), RULES).unwrap();
    machine.run("install --managed-settings /run/rules.json").succeeds();
    fs::remove_file(machine.path(source)).unwrap();
    machine.run("uninstall").succeeds();
    assert_eq!(read(DEPLOYED), "{}");
}
