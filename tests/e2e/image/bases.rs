//! Bases from files, and the choice of a base.

use serde_json::json;

use super::fixtures::*;
use super::oci::{ARCHITECTURE, INDEX, Layout, small_base};
use crate::support::archive::{Tar, sha256};
use crate::support::{Run, Server};

#[test]
fn an_index_gives_the_image_for_this_machine() {
    let world = world();
    Layout::for_architectures(&["s390x", "riscv64"]).write(&world, "foreign");
    refused(&world, &["shell", "--base", "./foreign"]).says("only for: linux/s390x, linux/riscv64");
    let mut single = Layout::default();
    single.top = single.image("s390x", &[]);
    single.write(&world, "single");
    refused(&world, &["shell", "--base", "./single"]).says("only for: linux/s390x");

    let index = Layout::for_architectures(&["s390x", ARCHITECTURE, "unknown"]);
    world.write(&world.project.join("index.tar.zst"), index.archive().zstd());
    let image = built(&world, &["shell", "--base", "index.tar.zst"]);
    assert_eq!(image.read("arch"), ARCHITECTURE.as_bytes());
    assert_eq!(image.text("base"), world.project.join("index.tar.zst").to_str().unwrap());
}

#[test]
fn what_else_an_index_lists_is_passed_over() {
    let (world, mut base) = (world(), small_base());
    let but = |field: &str, value: &str| {
        let mut entry = base.top.clone();
        entry["digest"] = format!("sha256:{}", sha256(field)).into();
        entry[field] = value.into();
        entry
    };
    let others = [
        but("mediaType", "application/xml"),
        but("artifactType", "application/spdx+json"),
        but("digest", &format!("sha512:{}", "0".repeat(128))),
    ];
    let image = [base.top.clone()];
    let mut write = |name: &str, entries: &[serde_json::Value]| {
        let index = json!({"schemaVersion": 2, "manifests": entries});
        base.top = base.blob(INDEX, index.to_string().into());
        base.write(&world, name);
    };
    write("none", &others[..2]);
    write("sha512", &others);
    write("all", &[&others[..], &image].concat());
    refused(&world, &["shell", "--base", "./none"]).says("lists no image");
    refused(&world, &["shell", "--base", "./sha512"]).says("not a SHA-256 digest");

    // With a frame to skip at its start, as `pzstd` writes.
    let packed = [&b"\x50\x2a\x4d\x18\x01\0\0\0-"[..], &base.archive().zstd()].concat();
    world.write(&world.project.join("all.tar.zst"), packed);
    for name in ["./all", "all.tar.zst"] {
        assert_eq!(built(&world, &["shell", "--base", name]).read("etc/os-release"), b"small");
    }
}

#[test]
fn a_layout_with_two_tagged_images_or_an_unknown_root_is_refused() {
    let (world, mut base) = (world(), small_base());
    let mut images = [base.top.clone(), base.image(ARCHITECTURE, &[])];
    for (image, tag) in images.iter_mut().zip(["a", "b"]) {
        image["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
    }
    let index = json!({"schemaVersion": 2, "manifests": images});
    world.write(&base.write(&world, "two").join("index.json"), index.to_string());
    refused(&world, &["shell", "--base", "./two"]).says("several images");

    let config = json!({"architecture": ARCHITECTURE, "os": "linux", "rootfs": {"type": "other", "diff_ids": []}});
    let saved = Tar::default().file("config.json", 0o644, config.to_string()).file(
        "manifest.json",
        0o644,
        r#"[{"Config":"config.json","Layers":[]}]"#,
    );
    world.write(&world.project.join("saved.tar"), saved.plain());
    refused(&world, &["shell", "--base", "saved.tar"]).says("not made of layers");
}

#[test]
fn the_archives_that_skopeo_writes_are_read() {
    if !has(&["skopeo"]) {
        return;
    }
    let world = world();
    small_base().write(&world, "base");
    let copies: [(&str, &[&str]); 3] = [
        ("./oci.tar", &["oci-archive:oci.tar"]),
        ("./docker.tar", &["docker-archive:docker.tar:small:1"]),
        ("./zstd", &["oci:zstd:base", "--dest-compress-format", "zstd"]),
    ];
    for (base, destination) in copies {
        let mut skopeo = world.program("skopeo");
        skopeo
            .args(["--insecure-policy", "copy", "oci:base:base"])
            .args(destination)
            .run()
            .succeeds();
        assert_eq!(built(&world, &["shell", "--base", base]).read("etc/os-release"), b"small");
    }
}

#[test]
fn a_saved_image_may_link_a_layer_inside_its_archive_but_not_outside() {
    let world = world();
    let layer = Tar::default().file("saved", 0o644, "yes").plain();
    let diff_id = format!("sha256:{}", sha256(&layer));
    let config = json!({"architecture": ARCHITECTURE, "os": "linux", "config": {"Env": null}, "rootfs": {"type": "layers", "diff_ids": [diff_id, diff_id]}});
    let saved = Tar::default()
        .file("config.json", 0o644, config.to_string())
        .file("a/layer.tar", 0o644, &layer)
        .file(
            "manifest.json",
            0o644,
            r#"[{"Config":"config.json","Layers":["a/layer.tar","b/layer.tar"]}]"#,
        );
    let (path, outside) = (world.project.join("saved.tar.gz"), world.home.join("layer.tar"));
    world.write(&outside, &layer);

    world.write(&path, saved.clone().symlink("b/layer.tar", outside.to_str().unwrap()).gzip());
    refused(&world, &["shell", "--base", "saved.tar.gz"]).says("leaves its folder");
    world.write(&path, saved.symlink("b/layer.tar", "../a/layer.tar").gzip());
    assert_eq!(built(&world, &["shell", "--base", "saved.tar.gz"]).read("saved"), b"yes");
}

#[test]
fn a_changed_archive_gives_a_new_image() {
    let world = world();
    let images = ["one", "two"].map(|text| {
        let base = Layout::of(&[Tar::default().file("which", 0o644, text)]);
        world.write(&world.project.join("base.tar"), base.archive().plain());
        built(&world, &["shell", "--base", "base.tar"])
    });
    assert_eq!(images.map(|image| image.read("which")), [b"one", b"two"]);
}

#[test]
fn every_blob_of_a_base_is_checked() {
    let world = world();
    for digest in small_base().blobs.keys() {
        let mut base = small_base();
        base.blobs.insert(digest.clone(), b"{}".into());
        base.write(&world, digest);
        refused(&world, &["shell", "--base", &format!("./{digest}")])
            .says(digest)
            .says(&sha256("{}"));
    }
}

#[test]
fn what_is_not_a_base_is_refused() {
    let world = world();
    world.write(&world.project.join("plain.tar"), Tar::default().file("a", 0o644, "").plain());
    refused(&world, &["shell", "--base", "plain.tar"]).says("neither index.json nor manifest.json");
    refused(&world, &["shell", "--base", "absent.tar"]).says("absent.tar is not a usable image");
    build(&world, &["shell", "--base", "Not An Image"]).exits(2).says("is not `host`, `pinned`");

    let server = Server::start();
    let name = format!("{}/base", server.address);
    small_base().write(&world, &name);
    build(&world, &["shell", "--base", &name]).exits(2).says("could be a file or an image");
}

#[test]
fn a_host_below_the_glibc_floor_gets_the_pinned_base_and_is_told() {
    let (world, server, base) = (world(), Server::start(), small_base());
    base.serve(&server);
    server.serve("/v2/", "{}");
    let pin = |suffix: &str| {
        write_manifest(
            &world,
            "images/base",
            &format!("reference: {}/team/base{suffix}", server.address),
        );
    };
    pin(":1");
    refused(&world, &["shell", "--base", "pinned"]).says("must end in @sha256:DIGEST");
    pin(&format!(":1@{}", base.digest()));

    // The numbers are compared as numbers: as text, 2.9 would be the newer one.
    write_manifest(&world, "mine", "glibc: {any: '2.9'}");
    assert_eq!(built(&world, &["mine"]).text("base"), "host");
    write_manifest(&world, "mine", "glibc: {any: '2.100'}");
    for _built_then_cached in 0..2 {
        let image =
            Built::from(build(&world, &["mine"]).says("needs glibc 2.100").says("`pinned`"));
        assert_eq!(image.text("base"), "pinned");
        assert_eq!(image.read("etc/os-release"), b"small");
    }
}
