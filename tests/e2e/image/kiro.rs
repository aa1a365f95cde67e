//! Kiro's model, which has two sources, and its releases. Every address is on loopback.

use std::fs;

use defenseclaw::harness::Manifest;
use defenseclaw::home::Home;
use defenseclaw::image::{Base, Request, Store};
use serde_json::json;

use super::fixtures::*;
use crate::support::archive::{Tar, sha256, zip};
use crate::support::{Run, Server, World};

const WEIGHTS: &str = "usr/local/lib/defenseclaw/models/small/model.safetensors";

fn model_zip(weights: &[u8]) -> Vec<u8> {
    zip(&[
        ("small/tokenizer.json", b"tokens"),
        ("small/model.safetensors", weights),
        ("notes", b""),
    ])
}

/// A harness named `model`, whose files have a second source unless `second` is empty.
fn serve_model(world: &World, second: &str) -> Server {
    let server = Server::start();
    let file = |name: &str, contents: &str| {
        let url = (!second.is_empty()).then(|| server.serve(&format!("{second}/{name}"), contents));
        (
            format!("/usr/local/lib/defenseclaw/models/small/{name}"),
            json!({"url": url, "sha256": sha256(contents)}),
        )
    };
    let files = serde_json::Map::from_iter([
        file("model.safetensors", "weights"),
        file("tokenizer.json", "tokens"),
    ]);
    let manifest = json!({"sources": {"model": {"zip": server.url("/model.zip"), "files": files}}});
    write_manifest(world, "model", &manifest.to_string());
    server
}

#[test]
fn the_model_gives_one_image_from_the_zip_the_second_source_and_files() {
    let worlds = [world(), world(), world(), world()];
    let servers = worlds.each_ref().map(|world| serve_model(world, "/hub"));
    servers[0].serve("/model.zip", model_zip(b"weights"));
    worlds[2].write(&worlds[2].project.join("m.zip"), model_zip(b"weights"));
    worlds[3].write(&worlds[3].project.join("a"), "weights");
    worlds[3].write(&worlds[3].project.join("b"), "tokens");

    let images = [
        built(&worlds[0], &["model"]),
        build(&worlds[1], &["model"]).says("404 Not Found; trying the second source").into(),
        built(&worlds[2], &["model", "--from", "m.zip"]),
        built(&worlds[3], &["model", "--from", "a", "--from", "b"]),
    ];
    assert!(images.iter().all(|image| image.digest() == images[0].digest()));
    assert!(images.iter().all(|image| image.read(WEIGHTS) == b"weights"));
    assert_eq!(servers.map(|server| server.requests("/").len()), [1, 3, 0, 0]);
}

#[test]
fn each_file_of_the_model_is_checked() {
    let world = world();
    let server = serve_model(&world, "");
    server.serve("/model.zip", model_zip(b"swapped"));
    refused(&world, &["model"])
        .says("model.safetensors")
        .says(&sha256("swapped"))
        .says(&sha256("weights"));
    server.serve("/model.zip", zip(&[("../model.safetensors", b"weights")]));
    refused(&world, &["model"]).says("leaves its folder");

    let server = serve_model(&world, "/hub");
    server.serve("/model.zip", model_zip(b"swapped"));
    server.serve("/hub/model.safetensors", "also swapped");
    refused(&world, &["model"]).says(&sha256("also swapped")).says(&sha256("weights"));
}

/// Serves version 9.1.0 as the latest release, and leaves the model out of Kiro's image.
fn serve_release(world: &World) -> (Server, String) {
    let server = Server::start();
    let archive = Tar::default()
        .file("kirocli/bin/kiro-cli", 0o755, "login 9.1.0")
        .file("kirocli/bin/kiro-cli-chat", 0o755, "chat 9.1.0")
        .gzip();
    server.serve("/stable/9.1.0/kirocli.tar.gz", &archive);
    let package = |libc: &str, file_type: &str, download: &str| {
        let triple = format!("{}-unknown-linux-{libc}", std::env::consts::ARCH);
        json!({"targetTriple": triple, "fileType": file_type, "variant": "headless", "download": download, "sha256": sha256(&archive)})
    };
    let packages = [
        package("gnu", "tarGz", "9.1.0/kirocli.tar.gz"),
        package("musl", "tarGz", "9.1.0/musl.tar.gz"),
        package("gnu", "zip", "9.1.0/kirocli.zip"),
        json!({"targetTriple": null, "fileType": "dmg"}),
    ];
    server.serve(
        "/stable/latest/manifest.json",
        json!({"version": "9.1.0", "packages": packages}).to_string(),
    );
    let urls = ["{version}", "latest"]
        .map(|folder| server.url(&format!("/stable/{folder}/manifest.json")));
    let text = format!(
        "# mine\nglibc: {{}}\nreleases: {{source: cli, urls: {urls:?}}}\nsources:\n  model: null\n"
    );
    write_manifest(world, "kiro", &text);
    (server, text)
}

#[test]
fn a_pinned_release_is_what_the_next_image_holds() {
    let world = own_world();
    let (server, text) = serve_release(&world);
    let home = Home::open(&world.state).unwrap();
    let built_in = Manifest::load(&home, "kiro").unwrap().version.unwrap();
    let pinned = image(&world, &["pin", "kiro", "9.1.0", "--json"]).run().succeeds().json();
    assert_eq!(
        pinned["archives"][std::env::consts::ARCH]["url"],
        server.url("/stable/9.1.0/kirocli.tar.gz")
    );
    assert_eq!(fs::read_to_string(world.state.join("manifests/kiro.yaml")).unwrap(), text);

    // Through the library, because these programs would not pass the hook check.
    let manifest = Manifest::load(&home, "kiro").unwrap();
    let request = Request { manifest: &manifest, base: &Base::Host, from: &[] };
    Store::open(&home).unwrap().ensure(&request, &|_| (), &|_| Ok(())).unwrap();
    let kiro = Built(listed(&world).remove(0));
    assert_eq!(kiro.text("version"), "9.1.0");
    assert_eq!(kiro.read("usr/local/lib/defenseclaw/bin/kiro-cli-chat"), b"chat 9.1.0");
    let launch: serde_json::Value =
        serde_json::from_slice(&kiro.read("usr/local/lib/defenseclaw/launch.json")).unwrap();
    let settings = launch["home"]["seed"][".kiro/settings/cli.json"].as_str().unwrap();
    let settings: serde_json::Value = serde_json::from_str(settings).unwrap();
    assert_eq!(settings["telemetry.enabled"], false);
    assert_eq!(settings["app.disableAutoupdates"], true);
    assert_eq!(settings["chat.disableTrustAllConfirmation"], true);

    image(&world, &["pin", "kiro", &built_in]).run().succeeds();
    assert_eq!(Manifest::load(&home, "kiro").unwrap().version, Some(built_in));
}

#[test]
fn a_pin_that_cannot_work_is_refused() {
    let world = world();
    let (server, text) = serve_release(&world);
    let pin = |harness, version| image(&world, &["pin", harness, version]).run().exits(1);
    pin("kiro", "9.0.0").says("describes version 9.0.0").says("9.1.0");
    pin("kiro", "../x").says("not a version");
    pin("shell", "1.0").says("no release manifest");
    server.serve("/stable/8.0.0/manifest.json", "<html>");
    pin("kiro", "8.0.0").says("is not a release manifest");
    server.serve("/stable/8.0.0/manifest.json", r#"{"version": "8.0.0", "packages": []}"#);
    pin("kiro", "8.0.0").says("lists no headless tar.gz");
    write_manifest(&world, "kiro", &format!("{text}version: 1.0.0\n"));
    pin("kiro", "9.1.0").says("kiro.yaml sets the version");
    write_manifest(&world, "kiro", "releases: {source: cli, urls: ['http://mirror.test/m.json']}");
    pin("kiro", "9.1.0").says("plain HTTP");
    assert!(!world.state.join("store/pins/kiro.json").exists());
}

#[test]
fn stored_pins_hold() {
    let world = own_world();
    let _release = serve_release(&world);
    image(&world, &["pin", "kiro", "9.1.0"]).run().succeeds();
    let file = world.state.join("store/pins/kiro.json");
    crate::stored::keep("pin.json", &file);
    for fixture in crate::stored::fixtures("pin.json") {
        fs::copy(fixture, &file).unwrap();
        let manifest = Manifest::load(&Home::open(&world.state).unwrap(), "kiro").unwrap();
        assert_eq!(manifest.version.unwrap(), "9.1.0");
    }
}
