//! The administrator's files at their real paths, in a private mount namespace.

use super::{shell_rule, world};
use crate::support::{Outcome, Run, World, skip};

/// Runs the binary with the world's `etc` folder in place of `/etc`.
fn managed(world: &World, args: &[&str]) -> Outcome {
    let mut command = world.program("unshare");
    command.args(["-Urm", "sh", "-c", r#"mount --bind "$HOME/etc" /etc && exec "$@""#, "sh"]);
    command.arg(&world.binary).args(args).run()
}

fn managed_world(file: &str, text: &str) -> Option<World> {
    let world = world();
    world.write(&world.home.join("etc").join(file), text);
    if managed(&world, &["--version"]).code != Some(0) {
        skip("it needs user and mount namespaces");
        return None;
    }
    Some(world)
}

#[test]
fn the_user_cannot_lift_an_admin_rule() {
    let Some(world) = managed_world("kiro/managed-settings.json", &shell_rule("ls *", "ask"))
    else {
        return;
    };
    world.run(&["sandbox", "policy", "allow", "shell", "ls *"]).succeeds();
    managed(&world, &["policy", "check", "shell", "ls"])
        .prints("ask:")
        .prints("cannot be overridden");
}

#[test]
fn an_invalid_admin_file_is_reported_and_denies_everything() {
    for (file, text) in [
        ("kiro/managed-settings.json", &*shell_rule("ls *", "allow")),
        ("defenseclaw/managed-pack.yaml", "minimum: strict"),
    ] {
        let Some(world) = managed_world(file, text) else { return };
        let outcome = managed(&world, &["policy", "check", "fs_read", "a"]);
        outcome.says("will be denied").prints("deny:").prints(file).prints("line 1");
    }
}

#[test]
fn a_minimum_pack_binds_any_pack_and_keeps_built_in_rules_on() {
    let Some(world) = managed_world("defenseclaw/managed-pack.yaml", "minimum_pack: strict") else {
        return;
    };
    world.write(&world.state.join("manifests/packs/strict.yaml"), "extends: open");
    world.run(&["sandbox", "policy", "allow", "--rule", "force-push"]).succeeds();
    let show = managed(&world, &["sandbox", "policy", "show", "--pack", "open"]);
    show.prints("Pack: strict").says("requires a tighter pack");
    managed(&world, &["policy", "check", "mcp", "a/b"]).prints("ask:").prints("administration");
    managed(&world, &["policy", "check", "shell", "git push -f"]).prints("deny:");
}
