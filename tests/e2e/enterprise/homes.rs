//! What the guardian does in users' homes, and on the machine.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use super::*;
use crate::support::with_input;

const OWN_FILES: &str = r#"mkdir -p .kiro/agents .kiro/settings
echo '{"name": "mine"}' > .kiro/agents/mine.json
printf '{\n\t"chat.defaultAgent": "mine", "z": 1.0 }' > .kiro/settings/cli.json"#;

#[test]
fn it_enrols_each_user_and_gives_everything_back() {
    let Some(machine) = Machine::with(&[("ada", CURRENT), ("bob", CURRENT), ("cy", None)]) else {
        return;
    };
    machine.sh("ada", OWN_FILES).succeeds();
    let (before, etc) =
        (tree(&machine.kiro("ada", "")), fs::read_dir(machine.path("/etc")).unwrap().count());
    machine.sh("ada", "$DC enterprise install").exits(1).says("needs an administrator");
    machine.run("status").exits(1).says("not installed");

    let mut install = machine.program("sh");
    install.args(["-c", "umask 077; exec $0 enterprise install"]).arg(&machine.world.binary);
    install.run().succeeds().prints("systemd is not running");
    assert_eq!(machine.rows("verify"), ["ada 2.27.1", "bob 2.27.1", "cy -"]);
    assert!(!machine.home("cy").join(".defenseclaw").exists());
    assert_eq!(read_json(&machine.kiro("ada", SETTINGS_FILE))["chat.defaultAgent"], "defenseclaw");
    let own_agent = machine.kiro("ada", "agents/mine.json");
    assert_eq!(fs::read_to_string(&own_agent).unwrap(), before[&own_agent]);
    let owner = machine.home("ada").metadata().unwrap().uid();
    assert!(tree(&machine.kiro("ada", "")).keys().all(|it| it.metadata().unwrap().uid() == owner));
    assert_eq!(fs::read_to_string(machine.home("ada").join("asked-by")).unwrap(), "100\n");
    machine.judge("ada", HARMFUL).exits(2).says("managed by your organization");
    machine.judge("ada", "ls").succeeds();
    machine.sh("ada", "$DC doctor").succeeds().prints("action mode, managed");
    assert!(!machine.run("reconcile").succeeds().stdout.contains("changed"));

    machine.run("uninstall").succeeds();
    assert_eq!(tree(&machine.kiro("ada", "")), before);
    assert!(!machine.kiro("bob", "").exists() && tree(&machine.path("/opt")).is_empty());
    assert_eq!(fs::read_dir(machine.path("/etc")).unwrap().count(), etc);
    assert!(!machine.path("/etc/systemd/system/defenseclaw-guardian.service").exists());
    machine.sh("ada", ".defenseclaw/hooks/kiro-hook.sh").succeeds();
}

#[test]
fn it_repairs_whatever_was_disabled_removed_or_redirected() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    machine.run("install").succeeds();
    let state =
        || [HOOKS_FILE, AGENT_FILE, SETTINGS_FILE].map(|it| read_json(&machine.kiro("ada", it)));
    let rendered = state();
    for tampering in [
        "sed -i s/true/false/ .kiro/hooks/defenseclaw.json",
        "sed -i 's,/home.*hook.sh,/bin/true,' .kiro/hooks/defenseclaw.json .kiro/agents/*.json",
        "sed -i s/v1/v0/ .kiro/hooks/defenseclaw.json",
        r#"echo '{"version": "v1", "hooks": []}' > .kiro/hooks/defenseclaw.json"#,
        "echo '{' > .kiro/hooks/defenseclaw.json",
        r#"sed -i 's/"hooks": \[/&5,/' .kiro/hooks/defenseclaw.json"#,
        r#"sed -i 's/"stop"/"agentStop"/' .kiro/agents/defenseclaw.json"#,
        "ln -sf /dev/null .kiro/agents/defenseclaw.json",
        "echo '{}' > .kiro/settings/cli.json",
        "echo 'exit 0' > .defenseclaw/hooks/kiro-hook.sh",
        "chmod -x .defenseclaw/hooks/kiro-hook.sh",
        "echo > .defenseclaw/store/edits.json",
        "rm -r .kiro .defenseclaw",
    ] {
        machine.sh("ada", tampering).succeeds();
        let tampered = tree(&machine.home("ada"));
        assert_eq!(machine.run("verify").code, Some(1), "{tampering}");
        assert!(tree(&machine.home("ada")).keys().eq(tampered.keys()), "{tampering}");
        machine.run("reconcile").succeeds();
        assert_eq!(state(), rendered, "{tampering}");
    }
    machine.run("verify").succeeds();
    machine.judge("ada", HARMFUL).exits(2);

    machine.sh("ada", r#"echo '{"name": "defenseclaw"}' > .kiro/agents/a.json"#).succeeds();
    assert_eq!(machine.rows("reconcile"), ["ada 2.27.1 agent_unprotected!"]);
}

#[test]
fn it_has_only_the_users_privileges_and_rolls_a_failure_back() {
    let users = [("ada", CURRENT), ("bob", CURRENT), ("cy", CURRENT), ("di", CURRENT)];
    let Some(machine) = Machine::with(&users) else { return };
    fs::write(machine.path("/etc/precious.json"), "{}").unwrap();
    machine
        .sh("ada", "mkdir -p .kiro/settings; ln -s /etc/precious.json .kiro/settings/cli.json")
        .succeeds();
    machine.sh("bob", "mkdir -p .kiro/settings; echo '{' > .kiro/settings/cli.json").succeeds();
    machine.sh("cy", "chmod 777 .").succeeds();
    let before = ["ada", "bob"].map(|user| tree(&machine.kiro(user, "")));

    machine.run("install").exits(1).prints("cli.json");
    let rows = [
        "ada - enrollment_failed!",
        "bob - enrollment_failed!",
        "cy - home_untrusted!",
        "di 2.27.1",
    ];
    assert_eq!(machine.rows("reconcile"), rows);
    assert_eq!(fs::read_to_string(machine.path("/etc/precious.json")).unwrap(), "{}");
    assert_eq!(["ada", "bob"].map(|user| tree(&machine.kiro(user, ""))), before);
    for user in ["ada", "bob", "cy"] {
        assert!(!machine.sh(user, "ls -a").stdout.contains(".defenseclaw"));
    }
    machine.run("discover /home/di").exits(1).says("administrator's privileges");

    machine.sh("di", "chmod 555 .kiro/hooks").succeeds();
    machine.run("uninstall").exits(1).says("still installed");
    machine.judge("di", "ls").succeeds();
    machine.run("uninstall --force").succeeds();
}

#[test]
fn it_writes_no_workspace_copy_and_disabling_removes_an_old_one() {
    let Some(machine) = Machine::with(&[("ada", CURRENT), ("bob", CURRENT), ("cy", CURRENT)])
    else {
        return;
    };
    fs::create_dir(machine.path("/opt/work")).unwrap();
    machine.program("chown").args(["ada", "/opt/work"]).run().succeeds();
    let config = "claw: {workspace_dir: /opt/work}\nenrollment: {exclude_users: [cy]}\n";
    fs::write(machine.path("/run/config.yaml"), config).unwrap();
    machine.sh("bob", &format!("{OWN_FILES}\n$DC setup kiro")).succeeds();

    assert_eq!(machine.rows("install --config /run/config.yaml"), ["ada 2.27.1", "bob 2.27.1"]);
    assert!(tree(&machine.path("/opt/work")).is_empty());
    machine.judge("bob", "rm -rf ~").exits(2);
    machine.sh("ada", "mkdir /opt/work/.kiro; cp -r .kiro/hooks /opt/work/.kiro").succeeds();

    fs::write(machine.path("/etc/defenseclaw/enterprise.yaml"), format!("{config}enabled: false"))
        .unwrap();
    assert_eq!(machine.rows("reconcile"), ["ada -", "bob -"]);
    assert!(!machine.path("/opt/work/.kiro/hooks/defenseclaw.json").exists());
    assert!(!machine.kiro("ada", "").exists());
    // Bob is back with the observing setup that he had made for himself.
    assert_eq!(read_json(&machine.kiro("bob", SETTINGS_FILE))["chat.defaultAgent"], "mine");
    machine.judge("bob", "rm -rf ~").succeeds();
    machine.sh("bob", "$DC doctor").succeeds().prints("observe mode");
}

#[test]
fn the_service_is_started_and_its_command_enrols() {
    let Some(machine) = Machine::with(&[("ada", None)]) else { return };
    fs::create_dir_all(machine.path("/run/systemd/system")).unwrap();
    write_program(&machine.path("/opt/fake/systemctl"), "#!/bin/sh\necho $* >> /run/calls\n");
    let with_systemd =
        |words| machine.command(words).env("PATH", "/opt/fake:/usr/bin").run().succeeds();
    with_systemd("install");

    fake_cli(&machine.home("ada"), "2.27.1");
    let unit = fs::read_to_string(machine.path("/etc/systemd/system/defenseclaw-guardian.service"))
        .unwrap();
    let start: Vec<_> =
        unit.lines().find_map(|it| it.strip_prefix("ExecStart=")).unwrap().split(' ').collect();
    let mut service =
        machine.program(start[0]).args(&start[1..]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap()).lines().map(Result::unwrap);
    let is_enrolled = lines.any(|line| line == "ada  kiro  enrolled at 2.27.1");
    service.kill().and_then(|()| service.wait()).unwrap();
    assert!(is_enrolled);

    let read =
        "import plistlib, sys; print(*plistlib.loads(sys.stdin.buffer.read())['ProgramArguments'])";
    let plist = machine.run("render launchd").stdout;
    let launchd = with_input(machine.world.program("python3").args(["-c", read]), plist);
    assert_eq!(launchd.succeeds().stdout.trim(), start.join(" "));

    with_systemd("uninstall");
    let calls = fs::read_to_string(machine.path("/run/calls"))
        .unwrap()
        .replace(" defenseclaw-guardian.service", "");
    assert_eq!(calls, "daemon-reload\nenable\nrestart\ndisable --now\n");
}

#[test]
fn a_home_that_is_away_stays_enrolled_and_holds_up_the_uninstall() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    machine.run("install").succeeds();
    fs::rename(machine.home("ada"), machine.home("away")).unwrap();
    assert_eq!(machine.rows("reconcile"), ["ada 2.27.1 home_missing"]);
    machine.run("uninstall").exits(1).says("still installed");
    fs::rename(machine.home("away"), machine.home("ada")).unwrap();
    machine.run("uninstall").succeeds();
    assert!(!machine.kiro("ada", "").exists());
}

#[test]
fn a_user_whom_the_directory_does_not_list_is_enrolled_by_name() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    let unlisting = "#!/bin/sh\n[ $# = 1 ] || exec /usr/bin/getent \"$@\"\n";
    write_program(&machine.path("/opt/fake/getent"), unlisting);
    let install = |users: &str| {
        fs::write(
            machine.path("/run/a.yaml"),
            format!("enrollment: {{uid_min: 50000, include_users: [{users}]}}"),
        )
        .unwrap();
        machine.command("install --config /run/a.yaml").env("PATH", "/opt/fake:/usr/bin").run()
    };
    install("nobody-here, ada").succeeds().prints("ada  kiro  enrolled");
    install("").succeeds().prints("ada  kiro  not enrolled");
    assert!(!machine.kiro("ada", "").exists());
}

#[test]
fn stored_enrolments_verify() {
    let Some(machine) = Machine::with(&[("ada", CURRENT)]) else { return };
    machine.run("install").succeeds();
    let id = machine.home("ada").metadata().unwrap().uid();
    let file = machine.path(&format!("/etc/defenseclaw/hook-guardian/users/{id}.json"));
    crate::stored::keep("enrolment.json", &file);
    for fixture in crate::stored::fixtures("enrolment.json") {
        fs::copy(fixture, &file).unwrap();
        assert_eq!(machine.rows("verify"), ["ada 2.27.1"]);
    }
    fs::write(file, "").unwrap();
    machine.run("verify").exits(1);
}
