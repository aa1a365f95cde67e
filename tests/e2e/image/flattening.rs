//! A base's layers become one folder, with no whiteout left and nothing written outside it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use tar::EntryType;

use super::fixtures::*;
use super::oci::Layout;
use crate::support::archive::Tar;
use crate::support::{Account, Run, World};

as_both_accounts!(whiteouts_links_and_modes_are_applied);

fn whiteouts_links_and_modes_are_applied(account: Account) {
    let lower = Tar::default()
        .folder("./", 0o700)
        .folder("closed", 0o000)
        .file("closed/secret", 0o000, "s")
        .file("/su", 0o4755, "su")
        .hard_link("su-again", "./su")
        .header(EntryType::Block, "disk", 0o660, 0, "")
        .file("gone/deep/file", 0o644, "")
        .file("opaque/old", 0o644, "")
        .file("opaque/shared/old", 0o644, "")
        .file("was-folder/file", 0o644, "")
        .file("was-file", 0o644, "")
        .file("first", 0o644, "old")
        .hard_link("second", "first");
    let upper = Tar::default()
        .file("closed/added", 0o644, "a")
        .file(".wh.gone", 0, "")
        .file(".wh.never-there", 0, "")
        .file("opaque/shared/new", 0o644, "n")
        .file("opaque/.wh..wh..opq", 0, "")
        .symlink("was-folder", "/closed")
        .folder("was-file", 0o555)
        .file("first", 0o644, "new")
        .file(".wh.first", 0, "");
    let world = World::new(account);
    Layout::of(&[lower, upper]).write(&world, "base");
    let root = built(&world, &["shell", "--base", "./base"]).base();

    let entries: Vec<_> =
        tree(&root).iter().map(|(path, entry)| format!("{path}: {entry}")).collect();
    let expected = [
        "closed: folder 755",
        "closed/added: 644 a",
        "closed/secret: 644 s",
        "first: 644 new",
        "opaque: folder 755",
        "opaque/shared: folder 755",
        "opaque/shared/new: 644 n",
        "second: 644 old",
        "su: 755 su",
        "su-again: 755 su",
        "was-file: folder 755",
        "was-folder: -> /closed",
    ];
    assert_eq!(entries, expected);
    assert_eq!(root.join("su").metadata().unwrap().nlink(), 2);
    assert_eq!(root.metadata().unwrap().mode() & 0o7777, 0o755);
    image(&world, &["rm", "shell"]).run().succeeds();
    assert!(!root.exists());
}

#[test]
fn no_layer_reaches_through_a_link() {
    let world = world();
    let outside = world.home.join("outside");
    world.write(&outside.join("file"), "mine");
    let before = tree(&outside);
    let lower = Tar::default().symlink("out", outside.to_str().unwrap());
    let attempts = [
        Tar::default().file("out/file", 0o644, "theirs"),
        Tar::default().file("out/.wh.file", 0, ""),
        Tar::default().file("out/.wh..wh..opq", 0, ""),
        Tar::default().hard_link("stolen", "out/file"),
        Tar::default().file("../file", 0o644, ""),
        Tar::default().file(".wh...", 0, ""),
        Tar::default()
            .file("a/b/c", 0o644, "")
            .symlink("a", outside.to_str().unwrap())
            .file("a/b/d", 0o644, ""),
    ];
    for (index, upper) in attempts.into_iter().enumerate() {
        let base = Layout::of(&[lower.clone(), upper]).write(&world, &index.to_string());
        refused(&world, &["shell", "--base", base.to_str().unwrap()]).says("leaves its folder");
    }

    let link = Tar::default().symlink("file", outside.join("file").to_str().unwrap());
    Layout::of(&[link, Tar::default().file("file", 0o644, "theirs")]).write(&world, "replaces");
    assert_eq!(built(&world, &["shell", "--base", "./replaces"]).read("file"), b"theirs");
    assert_eq!(tree(&outside), before);
}

#[test]
fn a_base_past_the_limit_is_refused() {
    let world = world();
    Layout::of(&[Tar::default().header(EntryType::Regular, "huge", 0o644, 33 << 30, "")])
        .write(&world, "base");
    refused(&world, &["shell", "--base", "./base"]).says("limit of 32.00 GiB");
}

/// A layer over a few names, so that layers often meet. Folders come before what they hold.
fn random_layer(random: &mut fastrand::Rng, mut tar: Tar, folder: &str, depth: usize) -> Tar {
    let opaque_before = (depth > 0 && random.u8(..4) == 0).then(|| random.usize(..3));
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        if opaque_before == Some(index) {
            tar = tar.file(&format!("{folder}.wh..wh..opq"), 0o644, "");
        }
        let path = format!("{folder}{name}");
        tar = match random.u8(..8) {
            0 => tar.file(&path, 0o644, random.u32(..).to_string()),
            1 => tar.symlink(&path, "../b"),
            2 => tar.file(&format!("{folder}.wh.{name}"), 0o644, ""),
            3..=5 if depth < 3 => {
                random_layer(random, tar.folder(&path, 0o755), &format!("{path}/"), depth + 1)
            }
            _ => tar,
        };
    }
    tar
}

#[test]
fn random_layers_flatten_as_umoci_flattens_them() {
    if !has(&["umoci"]) {
        return;
    }
    let world = world();
    // Each case has a folder of its own, so one image carries them all.
    let mut random = fastrand::Rng::with_seed(7);
    let layers = [(); 4].map(|()| {
        (0..40).fold(Tar::default(), |tar, case| {
            random_layer(&mut random, tar.folder(&case.to_string(), 0o755), &format!("{case}/"), 0)
        })
    });
    Layout::of(&layers).write(&world, "base");
    world
        .program("umoci")
        .args(["unpack", "--rootless", "--image", "base:base", "bundle"])
        .run()
        .succeeds();
    let expected: BTreeMap<_, _> = tree(&world.project.join("bundle/rootfs"));
    assert!(expected.len() > 200);
    assert_eq!(tree(&built(&world, &["shell", "--base", "./base"]).base()), expected);
}
