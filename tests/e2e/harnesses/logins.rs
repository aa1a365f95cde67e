//! A login whose token would stay in the sandbox needs the user's consent.

use serde_json::json;

use crate::support::{Account, Server, Terminal, World};

/// A world whose `shell` logs in at the server, and the command that does so.
fn with_issuer() -> (World, Server, String) {
    let (world, issuer) = (World::new(Account::Ordinary), Server::start());
    world.override_manifest("shell", &json!({ "login_hosts": [issuer.address] }));
    let login = format!("curl -s --noproxy '' {}", issuer.serve("/token", "a-token"));
    world.write(&world.project.join("login.sh"), login);
    (world, issuer, "--name box -- sh login.sh".into())
}

#[test]
fn without_consent_no_pack_or_list_lets_the_login_through() {
    let (world, issuer, login) = with_issuer();
    let refused =
        world.sandbox(&format!("run shell --pack open --allow {} {login}", issuer.address));
    refused.says("where the agent can read it").says("--login-inside");
    assert!(issuer.requests("/").is_empty());

    world.sandbox(&format!("run shell --login-inside {login}")).prints("a-token");
    world.sandbox(&format!("run shell {login}")).prints("a-token");
    world.sandbox("delete box").succeeds();
    world.sandbox(&format!("run shell {login}")).says("--login-inside");
}

#[test]
fn the_user_is_asked_once_for_the_life_of_the_sandbox() {
    let (world, _issuer, login) = with_issuer();
    let mut terminal = Terminal::open(&world);
    terminal.enter(&format!("$dc sandbox run shell {login}")).expect("where the agent can read it");
    let id = world.sandbox("approvals --json").json()[0]["id"].to_string();
    world.sandbox(&format!("approve box {id}")).succeeds();
    terminal.expect("a-token").expect_status(0);
    for _ in 0..2 {
        world.sandbox(&format!("run shell {login}")).prints("a-token");
    }
}
