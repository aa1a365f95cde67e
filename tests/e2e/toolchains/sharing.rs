//! What a sandbox gets of the user's home, and what it does not.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Account, Outcome, Run, World};

as_both_accounts!(
    installs_are_read_only_and_nothing_else_is_there,
    caches_are_kept_for_one_project
);

/// A program that prints its own path in the home. Only its owner may run it, as after `umask 077`.
fn install(world: &World, program: &str) {
    let path = world.home.join(program);
    world.write(&path, format!("#!/bin/sh\necho {program}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
}

fn with_env(world: &World, env: &[(&str, String)], script: &str) -> Outcome {
    let words = ["sandbox", "run", "shell", "--rm", "--", "bash", "-c", script];
    world.command(&words).envs(env.to_vec()).run()
}

fn installs_are_read_only_and_nothing_else_is_there(account: Account) {
    let world = World::new(account);
    let home = world.home.display();
    let programs = [
        ".local/bin/uv",
        "go/bin/gopls",
        ".sdkman/candidates/java/current/bin/jshell-own",
        "miniforge3/bin/conda",
        ".pyenv/shims/python-own",
    ];
    programs.iter().for_each(|program| install(&world, program));
    install(&world, ".local/share/uv/tools/ruff/bin/ruff");
    symlink("../share/uv/tools/ruff/bin/ruff", world.home.join(".local/bin/ruff")).unwrap();
    let private = [
        ".local/bin/deploy",
        "miniforge3/.condarc",
        "miniforge3/pkgs/urls",
        ".pyenv/versions/3/pip.conf",
        "go/src/a",
    ];
    private.iter().for_each(|file| world.write(&world.home.join(file), "private"));
    symlink("deploy", world.home.join(".local/bin/python-link")).unwrap();
    let env = [("PATH", format!("{home}/miniforge3/bin:{home}/elsewhere:/usr/bin:/bin"))];

    let ran = with_env(&world, &env, "uv; gopls; jshell-own; conda; python-own; ruff; echo $PATH");
    let ran = programs
        .iter()
        .fold(ran.prints("tools/ruff"), |ran, program| ran.prints(&format!("{program}\n")));
    assert!(!ran.stdout.contains("elsewhere"), "{ran:#?}");

    let probe = format!(
        "grep -Rls private {home}/{{.local,miniforge3,.pyenv,go}} | wc -l; touch {home}/miniforge3/new"
    );
    with_env(&world, &env, &probe).exits(1).prints("0").says("Read-only");
    world.outside(&probe).succeeds().prints("6");
}

fn caches_are_kept_for_one_project(account: Account) {
    let mut world = World::new(account);
    world.write(&world.home.join(".cache/hosts"), "");
    world.inside(&[], "mkdir $CARGO_HOME && touch $CARGO_HOME/kept ~/gone").succeeds();
    assert_eq!(world.inside(&[], "cd; find . -type f").stdout, "./.cache/cargo/kept\n");
    assert!(!world.home.join(".cache/cargo").exists());

    world.project = world.home.join("other/project");
    world.create_dir(&world.project);
    assert_eq!(world.inside(&[], "find ~/.cache -type f").succeeds().stdout, "");
}

#[test]
fn a_variable_cannot_share_the_home_or_follow_the_agents_link() {
    let world = World::new(Account::Ordinary);
    world.write(&world.home.join("papers/private"), "");
    world.inside(&[], &format!("ln -s {}/papers .jdk", world.home.display())).succeeds();
    let probe = format!("ls {}/papers", world.home.display());
    let java_at = |folder: &str| {
        with_env(&world, &[("JAVA_HOME", world.home.join(folder).display().to_string())], &probe)
    };
    java_at("papers").succeeds().prints("private");
    java_at("").exits(2);
    java_at("project/.jdk").exits(2);
}

#[test]
fn a_toolchain_behind_a_link_has_both_its_paths() {
    let world = World::new(Account::Ordinary);
    install(&world, "disk/pyenv/shims/tool");
    symlink("disk/pyenv", world.home.join(".pyenv")).unwrap();
    let script = format!("tool && {}/.pyenv/shims/tool", world.home.display());
    world.inside(&[], &script).succeeds();
}

#[test]
fn the_users_table_adds_and_removes_entries() {
    let world = World::new(Account::Ordinary);
    install(&world, "zig/zig-own");
    install(&world, "go/bin/gopls");
    let table = world.state.join("manifests/base/toolchains.yaml");
    world
        .write(&table, "installs:\r\n  zig: {folder: ~/zig, path: [.]}\r\n  go-programs: null\r\n");
    world.inside(&[], "zig-own && gopls").exits(127).prints("zig/zig-own");

    world.write(&table, "installs:\n  zig: {foldr: ~/zig}");
    world.inside(&[], "true").exits(1).says("line 2").says("did you mean `folder`?");
}

#[test]
fn mirrors_come_in_without_their_logins_and_a_broken_file_stops_nothing() {
    let world = World::new(Account::Ordinary);
    let address = "https://dev:hunter2@mirror.test/x";
    for (file, text) in [
        (".config/uv/uv.toml", format!("[[index]]\nurl = '{address}'\ndefault = true\n")),
        (".condarc", format!("channels:\n  - {address}\nproxy_servers: {{https: hunter2}}\n")),
        (".config/go/env", format!("GOPROXY={address},direct\nGOAUTH=hunter2\n")),
        (".pip/pip.conf", format!("[global]\nextra-index-url =\n  {address}\n  {address}2\n")),
        (".cargo/config.toml", "token = hunter2".into()),
    ] {
        world.write(&world.home.join(file), text);
    }
    let script =
        "cat /etc/uv/uv.toml /etc/conda/.condarc $GOENV /etc/pip.conf; echo $PIP_INDEX_URL";
    let seen = with_env(&world, &[("PIP_INDEX_URL", address.into())], script);
    let seen = seen.succeeds().says("config.toml: line 1");
    assert_eq!(seen.stdout.matches("https://mirror.test/x").count(), 6, "{seen:#?}");
    assert!(!format!("{seen:?}").contains("hunter2"), "{seen:#?}");
}
