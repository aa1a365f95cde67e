//! The Windows hook command under the real PowerShell, and Windows discovery on a made-up profile.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;
use crate::support::{share, skip};

const LAUNCHER: &str =
    r"C:\Windows\System32\cmd.exe /d /c C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe ";

fn pwsh(world: &World) -> Option<Command> {
    let path = std::env::var_os("PATH").unwrap();
    let Some(found) = std::env::split_paths(&path).map(|it| it.join("pwsh")).find(|it| it.exists())
    else {
        skip("it needs pwsh");
        return None;
    };
    let mut command = world.program(found);
    command.env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("POWERSHELL_UPDATECHECK", "Off");
    Some(command)
}

fn render(world: &World, program: &Path, flags: &[&str]) -> String {
    let words = ["enterprise", "render", "windows-hook", program.to_str().unwrap()];
    world.run(&[&words, flags].concat()).succeeds().stdout.trim_end().into()
}

/// The binary under a name that each of the three shells would misread.
fn awkward_program(world: &World) -> PathBuf {
    let folder = world.home.join("O'Neil’s $env:x `n %PATH% & (é); [1]");
    world.create_dir(&folder);
    share(&world.binary, &folder.join("defenseclaw-hook.exe"));
    folder.join("defenseclaw-hook.exe")
}

/// PowerShell's own arguments, from the line that `cmd.exe` reads.
fn arguments(command: &str) -> Vec<&str> {
    command.lines().next().unwrap().strip_prefix(LAUNCHER).unwrap().split(' ').collect()
}

fn script(command: &str) -> String {
    let bytes = STANDARD.decode(arguments(command).last().unwrap()).unwrap();
    String::from_utf16(&Vec::from_iter(
        bytes.chunks(2).map(|it| u16::from_le_bytes([it[0], it[1]])),
    ))
    .unwrap()
}

/// Checks that input reaches the hook, and that its status and reason come back.
fn check(world: &World, start: impl Fn() -> Command) {
    let blocked = with_input(&mut start(), world.shell_payload("PreToolUse", "cat ~/.ssh/é"));
    let blocked = blocked.exits(2).says("DefenseClaw denied").says(".ssh/é");
    let allowed = with_input(&mut start(), world.shell_payload("PreToolUse", "ls")).succeeds();
    assert_eq!([blocked.stdout, allowed.stdout, allowed.stderr], ["", "", ""]);
    assert_eq!(world.outcomes(), ["call deny", "call allow"]);
}

#[test]
fn a_block_gets_through_when_cmd_starts_the_command() {
    let world = world();
    let Some(_) = pwsh(&world) else { return };
    let command = render(&world, &awkward_program(&world), &["--v3"]);
    assert!(
        script(&command).contains("'hook --connector kiro --hook-surface v3 --enterprise-managed'")
    );
    assert!(command.len() < 8191, "cmd.exe reads no longer line");
    check(&world, || {
        let mut shell = pwsh(&world).unwrap();
        shell.args(arguments(&command));
        shell
    });
}

#[test]
fn a_block_gets_through_when_powershell_starts_the_command() {
    let world = world();
    let Some(inner) = pwsh(&world) else { return };
    let command = render(&world, &awkward_program(&world), &[]);
    // `env` stands in for cmd.exe, as a native program between the two.
    let command = command.replace(LAUNCHER, &format!("env '{}' ", inner.get_program().display()));
    let start = |command: &str| {
        let mut shell = pwsh(&world).unwrap();
        shell.args(["-Command", command]);
        shell
    };
    check(&world, || start(&command));
    let first_line_only = command.lines().next().unwrap();
    with_input(&mut start(first_line_only), world.shell_payload("PreToolUse", FORBIDDEN)).exits(1);
}

#[test]
fn a_block_gets_through_in_constrained_language_mode() {
    let world = world();
    let Some(_) = pwsh(&world) else { return };
    let script = script(&render(&world, &awkward_program(&world), &[]));
    let constrain =
        "$ExecutionContext.SessionState.LanguageMode = 'ConstrainedLanguage'; iex $env:SCRIPT";
    let start = |script: &str| {
        let mut shell = pwsh(&world).unwrap();
        shell.args(["-InputFormat", "None", "-Command", constrain]).env("SCRIPT", script);
        shell
    };
    check(&world, || start(&script));
    let with_dot_net = script.replace("-ne 'FullLanguage'", "-eq 'Never'");
    with_input(&mut start(&with_dot_net), "{}").exits(2).says("language mode");
}

#[test]
fn a_program_that_cannot_start_follows_the_fail_mode() {
    let world = world();
    for (fail_mode, status) in [("closed", 2), ("open", 3)] {
        let Some(mut shell) = pwsh(&world) else { return };
        let command = render(&world, Path::new("/gone/hook.exe"), &["--unmanaged", fail_mode]);
        with_input(shell.args(arguments(&command)), "{}").exits(status).says("hook.exe");
    }
}

#[test]
fn a_resolved_path_loses_the_prefix_that_powershell_misreads() {
    let script = script(&render(&world(), Path::new(r"\\?\C:\a\defenseclaw-hook.exe"), &[]));
    assert!(script.contains(r"& 'C:\a\defenseclaw-hook.exe' hook"), "{script}");
}

#[test]
fn an_uninstall_ends_once_every_profile_is_clean() {
    let world = world();
    let Some(mut shell) = pwsh(&world) else { return };
    let script = world.run(&["enterprise", "render", "windows-removal"]).succeeds().stdout;
    world.write(&world.home.join("removal.ps1"), script);
    world.write(&world.home.join("bob [1]/.defenseclaw/store/enrolled"), "");
    world.create_dir(&world.home.join("c/Program Files/DefenseClaw"));
    // Linux has neither profiles nor scheduled tasks.
    let run = r#"$null = New-PSDrive C FileSystem "$HOME/c"
        function Get-CimInstance { 'ada', 'bob [1]' | ForEach-Object { @{ LocalPath = "$HOME/$_" } } }
        function Unregister-ScheduledTask($TaskName) { $TaskName }
        function Pass { & ~/removal.ps1; Test-Path 'C:/Program Files/DefenseClaw' }
        Pass; Remove-Item -LiteralPath "$HOME/bob [1]/.defenseclaw/store/enrolled"; Pass"#;
    let printed = with_input(shell.args(["-Command", run]), "").succeeds().stdout;
    assert_eq!(printed, "True\nDefenseClaw user hooks\nDefenseClaw guardian\nFalse\n");
}

#[test]
fn setup_replaces_the_commands_of_earlier_builds() {
    let world = world();
    let program = r"C:\Users\a b\.defenseclaw\bin\defenseclaw-hook.exe";
    let waited = format!("Start-Process -Wait '{program}' 'hook','--connector','kiro'");
    let encoded = STANDARD.encode(Vec::from_iter(waited.encode_utf16().flat_map(u16::to_le_bytes)));
    let commands = [
        format!("& '{program}' hook --connector kiro"),
        format!("powershell.exe -NoProfile -EncodedCommand {encoded}"),
        render(&world, Path::new(program), &[]),
        "notify.exe --done".into(),
    ];
    let entries = commands.map(|command| json!({ "command": command }));
    let agent = json!({ "name": "defenseclaw", "hooks": { "preToolUse": entries } });
    world.write(&world.kiro(AGENT_FILE), agent.to_string());

    world.run(&["setup", "kiro"]).succeeds();
    let after = &read_json(&world.kiro(AGENT_FILE))["hooks"]["preToolUse"];
    let after: Vec<_> = after.as_array().unwrap().iter().map(|entry| &entry["command"]).collect();
    assert_eq!(after, [world.hook_script().to_str().unwrap(), "notify.exe --done"]);
}

#[test]
fn discovery_runs_nothing_and_pins_one_of_two_contracts() {
    const CLI: &str = "kiro-cli-windows-managed-hooks-v1";
    const IDE: &str = "kiro-ide-windows-managed-hooks-v1";
    let world = world();
    let (local, programs) = (world.home.join("AppData/Local"), world.home.join("Program Files"));
    let expect = |version: Value, contract: Value, codes: &[&str]| {
        let mut command =
            world.command(&["enterprise", "discover", "--platform=windows", "--json"]);
        command.arg(&world.home).arg("--system").arg(&programs);
        let decision = &Outcome::from(command.output().unwrap()).succeeds().json()["decision"];
        assert_eq!((&decision["agent_version"], &decision["contract"]), (&version, &contract));
        assert_eq!(finding_codes(decision), codes);
    };
    let ide = |folder: &Path, version: &str| {
        let product = format!("\u{feff}{}", json!({ "version": version }));
        world.write(&folder.join("Kiro/resources/app/product.json"), product);
    };

    expect(Value::Null, Value::Null, &[]);
    ide(&programs, "1.0.181");
    expect(Value::Null, Value::Null, &["kiro_ide_below_global_hooks_floor!"]);
    fs::remove_dir_all(&programs).unwrap();
    world.write(&local.join("Kiro-Cli/kiro-cli.exe"), "12345");
    expect(json!("2.24.1"), json!(CLI), &[]);
    ide(&local.join("Programs"), "1.2.4");
    expect(json!("1.2.4+kiro-ide"), json!(IDE), &[]);
    world.write(&local.join("Kiro-Cli/run/chat-cli-2.20.0.exe"), "abcde");
    world.write(&local.join("Kiro-Cli/run/chat-cli-2.30.0.exe"), "abcdef");
    expect(Value::Null, Value::Null, &["hook_contract_unverified!"]);
    world.write(&local.join("Kiro-Cli/kiro-cli.exe"), "123456");
    expect(json!("2.30.0"), json!(CLI), &[]);
}

#[test]
fn on_macos_the_cli_is_found_inside_its_app() {
    let world = world();
    let system = world.home.join("system");
    for root in [&system, &world.home] {
        let app = root.join("Applications/Kiro CLI.app/Contents/MacOS/kiro-cli");
        write_program(&app, "#!/bin/sh\necho kiro-cli 2.25.0\n");
        let product = root.join("Applications/Kiro.app/Contents/Resources/app/product.json");
        fs::create_dir_all(product.parent().unwrap()).unwrap();
        fs::write(product, r#"{"version": "1.2.4"}"#).unwrap();
        let mut command = world.command(&["enterprise", "discover", "--platform=macos"]);
        let found =
            Outcome::from(command.arg(&world.home).arg("--system").arg(&system).output().unwrap());
        found.succeeds().prints("CLI 2.25.0, IDE 1.2.4");
        fs::remove_dir_all(root.join("Applications")).unwrap();
    }
}
