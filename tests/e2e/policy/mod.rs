//! `policy check|validate`, `sandbox policy` and `sandbox pack`.

mod administration;
mod commands;

use crate::support::{Account, World};

fn world() -> World {
    World::new(Account::Ordinary)
}

/// The verdict on a shell command, as `effect/source`.
fn verdict(world: &World, command: &str) -> String {
    let verdict = world.run(&["policy", "check", "--json", "shell", command]).succeeds().json();
    format!("{}/{}", verdict["effect"].as_str().unwrap(), verdict["source"].as_str().unwrap_or(""))
}

fn shell_rule(pattern: &str, effect: &str) -> String {
    format!(
        r#"{{"rules": [{{"capability": "shell", "match": ["{pattern}"], "effect": "{effect}"}}]}}"#
    )
}
