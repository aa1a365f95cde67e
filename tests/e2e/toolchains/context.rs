//! `--context`

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Account, World};

as_both_accounts!(a_context_folder_is_read_only_even_around_the_project);

fn a_context_folder_is_read_only_even_around_the_project(account: Account) {
    let world = World::with_names(account, "home", "work/app");
    let notes = world.home.join("work/docs/notes");
    world.write(&notes, "read me");
    fs::set_permissions(&notes, fs::Permissions::from_mode(0o600)).unwrap();
    let script = "cat ../docs/notes && touch made && echo more >> ../docs/notes";

    world.inside(&[], script).exits(1).says("No such file");
    for folder in ["../docs", ".."] {
        world.inside(&["--context", folder], script).exits(1).prints("read me").says("Read-only");
    }
    assert!(world.project.join("made").exists());
    world.outside(script).succeeds();
}

#[test]
fn what_may_not_be_a_project_may_not_be_a_context() {
    let world = World::new(Account::Ordinary);
    world.write(&world.home.join(".ssh/config"), "");
    world.write(&world.home.join("papers/a"), "");
    symlink("../papers", world.project.join("link")).unwrap();
    for (folder, why) in [
        ("..", "whole home"),
        ("../.ssh", "credentials"),
        ("/etc", "part of the system"),
        ("../absent", "not a folder"),
        ("../papers/a", "not a folder"),
        (".", "part of the project"),
        ("link", "a link to"),
    ] {
        world.inside(&["--context", folder], "true").exits(1).says(why).says("give --context");
    }
}

#[test]
fn a_context_that_became_a_link_is_refused_at_the_next_start() {
    let world = World::new(Account::Ordinary);
    world.outside("mkdir ../docs ../papers").succeeds();
    world.start_box(&["--context", "../docs"]);
    world.sandbox("stop box").succeeds();
    world.outside("rmdir ../docs && ln -s papers ../docs").succeeds();
    world.sandbox("start box").exits(1).says("is now a link");
}
