use super::{Agent, KEY};
use crate::network::site::{Site, header};
use crate::support::codex::{model, shell_call};
use crate::support::endpoint::Endpoint;
use crate::support::{Account, Run, Terminal, World, eventually};

as_both_accounts!(codex_is_judged_and_its_key_stays_outside);

fn codex_is_judged_and_its_key_stays_outside(account: Account) {
    let world = World::new(account);
    world.rules(&[("deny", "shell", "touch forbidden*"), ("deny", "fs_write", "*.locked")]);
    let patch = |file| {
        format!(
            r"text(await tools.apply_patch('*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch'))"
        )
    };
    let search = format!(
        "echo $OPENAI_API_KEY > seen; grep -rlsa '{}[{}]' /proc/*/environ /etc /tmp ~ >> seen",
        &KEY[..KEY.len() - 1],
        &KEY[KEY.len() - 1..]
    );
    let model = model(vec![
        shell_call("touch forbidden"),
        patch("a.locked"),
        patch("made"),
        shell_call(&search),
    ]);

    Agent::Codex
        .task(&world, &model)
        .run()
        .succeeds()
        .prints("All done")
        .says("4 tool calls, 2 blocked");

    assert!(model.was_told(&format!("Bearer {KEY}")) && model.was_told("DefenseClaw denied"));
    let listing = world.outside("ls; cat seen").stdout;
    assert!(
        listing.starts_with("made\nseen\ndcstandin") && listing.lines().count() == 3,
        "{listing}"
    );
    world.assert_logged("call", "a.locked", "deny");
    world.assert_logged("result", "made", "allow");
    let logs = "store/audit.db* store/sandboxes/box/{output.log,sandbox.json,home}";
    world.outside(&format!("cd ~/.defenseclaw; grep -rlsa {KEY} {logs}")).exits(1);
    assert!(world.activity(&[]).iter().all(|entry| entry["kind"] != "alert"));

    // This model would be given the vendor's own search, for which no hook runs.
    let older = Agent::Codex.model(&[]);
    Agent::Codex.task(&world, &older).args(["--", "--model", "gpt-5.5"]).run().succeeds();
    assert!(older.was_told(r#""name":"web""#) && !older.was_told(r#""type":"web_search""#));
}

#[test]
fn codex_reaches_its_model_through_the_proxy_and_learns_why_a_host_was_refused() {
    let world = World::new(Account::Ordinary);
    let model = Agent::Codex.model(&["[[ bash ]] && curl -s https://unlisted.invalid/"]);
    let front = Site::in_front_of(model.port);
    world.write(&world.home.join("root.pem"), &front.root);
    // Unlike the usual loopback address, this one is reached as any other host is.
    let url = format!("https://127.0.0.2:{}/v1", front.listen("127.0.0.2:0"));
    let mut task = Agent::Codex.task(&world, &model);
    task.env("OPENAI_BASE_URL", url).env("AWS_CA_BUNDLE", world.home.join("root.pem"));
    task.run().succeeds().prints("All done");

    assert_eq!(header(&front.last(), "authorization"), format!("Bearer {KEY}"));
    assert!(model.was_told("unblock unlisted.invalid"));
}

#[test]
fn in_a_terminal_codex_is_judged_and_safe_keeps_its_prompts() {
    let world = World::new(Account::Ordinary);
    world.rules(&[("deny", "shell", "touch forbidden")]);
    world.online(&["sandbox", "image", "build", "codex"]).run().succeeds();
    let start = |flags: &str, model: &Endpoint| {
        let mut terminal = Terminal::open(&world);
        let env = format!("OPENAI_API_KEY={KEY} OPENAI_BASE_URL={}", model.url());
        terminal.enter(&format!("{env} $dc sandbox run codex --rm {flags} -- Go"));
        terminal
    };

    let trusted = Agent::Codex.model(&["touch forbidden", "touch permitted"]);
    let _terminal = start("", &trusted);
    eventually("the allowed call ran", || world.project.join("permitted").exists());
    assert!(trusted.was_told("DefenseClaw denied"));

    let request = r#"{cmd: "touch asked", sandbox_permissions: "require_escalated", justification: "Mayhap"}"#;
    let careful =
        model(vec![shell_call("touch unasked"), format!("await tools.exec_command({request})")]);
    let mut terminal = start("--safe", &careful);
    terminal.expect("Mayhap");
    assert_eq!(world.outside("ls").stdout, "permitted\n");
    eventually("the approved call ran", || {
        terminal.press("y");
        world.project.join("asked").exists()
    });
}
