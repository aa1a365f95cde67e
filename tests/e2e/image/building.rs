//! What a build makes, when it is repeated, and what a failed one leaves.

use std::cell::Cell;
use std::fs;
use std::time::SystemTime;

use defenseclaw::harness::Manifest;
use defenseclaw::home::Home;
use defenseclaw::image::{Base, Image, Request, Store};

use super::fixtures::*;
use super::oci::small_base;
use crate::support::archive::{Tar, noise};
use crate::support::{Account, Fault, Outcome, Run, World, skip};

as_both_accounts!(every_user_can_read_the_image_whatever_the_umask);

fn every_user_can_read_the_image_whatever_the_umask(account: Account) {
    let world = World::new(account);
    let _server = serve_tool(&world, &tool_archive());
    let mut shell = world.program("sh");
    shell.args(["-c", r#"umask 077 && exec "$0" sandbox image build tool --json"#]);
    let image = Built::from(shell.arg(&world.binary).run());

    assert_eq!(image.read(TOOL), program());
    let [top, harness] = image.layers().try_into().unwrap();
    let (top, harness) = (tree(&top), tree(&harness));
    assert!(harness[TOOL].starts_with("755 "));
    assert_eq!(harness.values().filter(|entry| *entry != "folder 755").count(), 1, "{harness:?}");
    let ours = |path: &str| &top[&format!("usr/local/lib/defenseclaw/{path}")];
    assert_eq!(ours("bin"), "folder 755");
    assert!(ours("bin/defenseclaw-guest").starts_with("755 "));
    assert_eq!(ours("bin/defenseclaw-hook"), "-> defenseclaw-guest");
    assert_eq!(ours("bin/tool-launch"), "-> defenseclaw-guest");
    assert!(ours("launch.json").starts_with("644 {"));
}

#[test]
fn two_homes_give_the_same_digest_from_a_download_and_from_a_file() {
    let (first, second) = (world(), World::with_names(Account::Root, "an other hôme", "work"));
    let _servers = [&first, &second].map(|world| serve_tool(world, &tool_archive()));
    second.write(&second.project.join("t.tgz"), tool_archive());
    small_base().write(&first, "base");
    second.write(&second.project.join("base.tar"), small_base().archive().plain());

    let on_host = built(&first, &["tool"]);
    assert_eq!(on_host.digest(), built(&second, &["tool", "--from", "t.tgz"]).digest());
    let on_base = built(&first, &["tool", "--base", "./base"]);
    assert_eq!(on_base.digest(), built(&second, &["tool", "--base", "base.tar"]).digest());
    assert_ne!(on_host.digest(), on_base.digest());
}

#[test]
fn skopeo_and_umoci_accept_the_image_and_see_the_same_files() {
    if !has(&["skopeo", "umoci"]) {
        return;
    }
    let world = world();
    let _server = serve_tool(&world, &tool_archive());
    small_base().write(&world, "base");
    let image = built(&world, &["tool", "--base", "./base"]);
    let reference = image.text("reference");

    let seen = world.program("skopeo").args(["inspect", reference]).run().succeeds().json();
    assert_eq!(seen["Digest"], image.digest());
    assert_eq!(seen["Env"][1], "GREETING=a=b");
    let unpack = ["unpack", "--rootless", "--image", &reference["oci:".len()..], "bundle"];
    world.program("umoci").args(unpack).run().succeeds();
    let mut ours: std::collections::BTreeMap<_, _> =
        image.layers().iter().rev().flat_map(|layer| tree(layer)).collect();
    // The one folder that an engine must let the guest write.
    ours.insert("etc/defenseclaw".into(), "folder 1777".into());
    assert_eq!(tree(&world.project.join("bundle/rootfs")), ours);
}

#[test]
fn only_what_changed_is_built_again() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    let first = built(&world, &["tool"]);
    let again = build(&world, &["tool"]);
    assert_eq!(again.stderr, "");
    assert_eq!(Built::from(again).0, first.0);

    let harness_written = || first.layers()[1].join(TOOL).metadata().unwrap().modified().unwrap();
    let before: SystemTime = harness_written();
    let manifest = fs::read_to_string(world.state.join("manifests/tool.yaml")).unwrap();
    write_manifest(&world, "tool", &format!("{manifest}files:\n  /etc/tool.conf: new\n"));
    let changed = built(&world, &["tool"]);
    assert_ne!(changed.digest(), first.digest());
    assert_eq!(changed.read("etc/tool.conf"), b"new");
    assert_eq!(changed.layers()[1], first.layers()[1]);
    assert_eq!(harness_written(), before);
    assert_eq!(server.requests("/").len(), 1);
}

#[test]
fn a_store_with_missing_or_damaged_files_heals() {
    let world = world();
    let _server = serve_tool(&world, &tool_archive());
    let first = built(&world, &["tool"]);
    fs::remove_dir_all(&first.layers()[1]).unwrap();
    assert_eq!(built(&world, &["tool"]).read(TOOL), program());

    for record in fs::read_dir(store(&world).join("records")).unwrap() {
        fs::write(record.unwrap().path(), "{").unwrap();
    }
    assert!(listed(&world).is_empty());
    assert_eq!(built(&world, &["tool"]).digest(), first.digest());
}

#[test]
fn builds_at_once_share_one_download_and_agree() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    let manifest = fs::read_to_string(world.state.join("manifests/tool.yaml")).unwrap();
    write_manifest(&world, "twin", &manifest);
    // The pause before the retry keeps the first build busy while the others start.
    server.fail(ARCHIVE, [Fault::Status(503)]);

    let builds = ["tool", "twin", "tool", "twin", "tool"].map(|name| start_build(&world, name));
    let images = builds.map(|child| Built::from(Outcome::from(child.wait_with_output().unwrap())));
    assert!(images.iter().all(|image| image.read(TOOL) == program()));
    assert!(images.windows(3).all(|three| three[0].digest() == three[2].digest()));
    assert_eq!(server.requests("/").len(), 2);
    let index = fs::read_to_string(store(&world).join("oci/index.json")).unwrap();
    assert!(images.iter().all(|image| index.contains(image.digest())));
    assert_eq!(listed(&world).len(), 2);
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_image_or_none() {
    let world = world();
    let contents = noise(4 << 20);
    let _server = serve_tool(&world, &Tar::default().file("pkg/tool", 0o755, &contents).gzip());
    let started = std::time::Instant::now();
    let expected = built(&world, &["tool"]);
    let duration = started.elapsed();

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        fs::remove_dir_all(store(&world)).unwrap();
        let mut child = start_build(&world, "tool");
        std::thread::sleep(duration.mul_f64(random.f64()));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(listed(&world).into_iter().all(|image| Built(image).read(TOOL) == contents));
        let image = built(&world, &["tool"]);
        assert_eq!(image.digest(), expected.digest());
        assert!(image.read(TOOL) == contents);
    }
}

#[test]
fn a_full_disk_is_named_and_leaves_no_image() {
    let world = world();
    if world.program("unshare").args(["-Urm", "true"]).run().code != Some(0) {
        return skip("user namespaces are restricted");
    }
    let _server =
        serve_tool(&world, &Tar::default().file("pkg/tool", 0o755, noise(2 << 20)).gzip());
    let script = r#"
        store=$HOME/.defenseclaw/store
        mkdir -p "$store" && mount -t tmpfs -o size=64m tmpfs "$store" || exit 9
        fallocate -l "$((64 - $1))M" "$store/filler" || exit 9
        "$0" sandbox image build tool && exit 8
        echo "images: $("$0" sandbox image list --json)"
        "$0" sandbox image prune && rm "$store/filler" && "$0" sandbox image build tool
    "#;
    // It fills during the download, the harness's layer and the guest's layer.
    for free_megabytes in ["1", "3", "7"] {
        let mut unshare = world.program("unshare");
        unshare.args(["-Urm", "sh", "-c", script]).arg(&world.binary).arg(free_megabytes);
        unshare
            .run()
            .succeeds()
            .says("error: the disk is full")
            .prints("images: []")
            .prints("sha256:");
    }
}

#[test]
fn an_image_is_usable_only_once_its_check_has_passed() {
    let world = own_world();
    let home = Home::open(&world.state).unwrap();
    let (store, manifest) = (Store::open(&home).unwrap(), Manifest::load(&home, "shell").unwrap());
    let base = Base::File(small_base().write(&world, "base"));
    let request = Request { manifest: &manifest, base: &base, from: &[] };
    let checks = Cell::new(0);
    let check = |image: &Image| {
        assert!(image.guest.is_file() && listed(&world).is_empty());
        checks.set(checks.get() + 1);
        if checks.get() == 1 { Err(miette::miette!("no hook arrived")) } else { Ok(()) }
    };

    let error = store.ensure(&request, &|_| (), &check).unwrap_err();
    assert_eq!(error.to_string(), "no hook arrived");
    assert!(listed(&world).is_empty());
    store.ensure(&request, &|_| (), &check).unwrap();
    let cached = store.ensure(&request, &|_| (), &check).unwrap();
    assert_eq!(checks.get(), 2);
    assert_eq!(listed(&world)[0]["digest"], cached.digest);
    assert_eq!(cached.env[1], ("GREETING".into(), "a=b".into()));
}
