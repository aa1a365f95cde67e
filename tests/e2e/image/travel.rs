//! `export` and `push`.

use serde_json::{Value, json};

use super::fixtures::*;
use super::oci::small_base;
use super::registries::{BCRYPT, DockerRegistry, LOGIN, docker_config};
use crate::support::archive::sha256;
use crate::support::{Fault, Run, Server, World};

fn tool_on_a_base(world: &World) -> Built {
    let _server = serve_tool(world, &tool_archive());
    small_base().write(world, "base");
    built(world, &["tool", "--base", "./base"])
}

fn skopeo(world: &World, args: &[&str]) -> String {
    let mut skopeo = world.program("skopeo");
    skopeo.env("XDG_RUNTIME_DIR", &world.home).arg("--insecure-policy").args(args);
    skopeo.run().succeeds().stdout
}

#[test]
fn an_export_is_the_same_image_to_skopeo_and_lists_its_inputs() {
    if !has(&["skopeo"]) {
        return;
    }
    let world = world();
    let tool = tool_on_a_base(&world);
    // Later, but of no use elsewhere.
    built(&world, &["tool"]);

    image(&world, &["export", "tool", "-o", "tool.tar"]).run().succeeds();
    let piped = image(&world, &["export", &tool.digest()[..15]]).output().unwrap();
    assert!(piped.stdout == std::fs::read(world.project.join("tool.tar")).unwrap());

    let manifest = skopeo(&world, &["inspect", "--raw", "oci-archive:tool.tar"]);
    assert_eq!(format!("sha256:{}", sha256(&manifest)), tool.digest());
    let inputs = &serde_json::from_str::<Value>(&manifest).unwrap()["annotations"];
    let guest = tool.read("usr/local/lib/defenseclaw/bin/defenseclaw-guest");
    assert_eq!(inputs["defenseclaw.input.guest"], format!("sha256:{}", sha256(guest)));
    assert_eq!(
        inputs["defenseclaw.input.source.cli"],
        format!("sha256:{}", sha256(tool_archive()))
    );
    assert!(inputs["defenseclaw.input.base"].as_str().unwrap().starts_with("sha256:"));
    skopeo(&world, &["copy", "oci-archive:tool.tar", "dir:as-oci"]);
    skopeo(&world, &["copy", "docker-archive:tool.tar", "dir:as-docker"]);
}

#[test]
fn a_damaged_image_leaves_the_earlier_archive_alone() {
    let world = world();
    image(&world, &["export", "tool", "-o", "tool.tar"]).run().exits(1).says("no image `tool`");
    tool_on_a_base(&world);
    world.write(&world.project.join("tool.tar"), "earlier");
    let blobs = std::fs::read_dir(store(&world).join("oci/blobs/sha256")).unwrap().flatten();
    let largest = blobs.max_by_key(|blob| blob.metadata().unwrap().len()).unwrap();
    world.write(&largest.path(), vec![0; largest.metadata().unwrap().len() as usize]);

    image(&world, &["export", "tool", "-o", "tool.tar"]).run().exits(1).says("damaged");
    assert_eq!(std::fs::read(world.project.join("tool.tar")).unwrap(), b"earlier");
}

#[test]
fn a_push_signs_in_and_sends_each_layer_once() {
    if !has(&["docker-registry", "skopeo"]) {
        return;
    }
    let world = world();
    let tool = tool_on_a_base(&world);
    world.write(&world.project.join("htpasswd"), BCRYPT);
    let auth = json!({"htpasswd": {"realm": "r", "path": "htpasswd"}});
    let registry = DockerRegistry::start(&world, Some(auth));
    let name = format!("{}/team/tool", registry.address);
    let push = |to: &str| image(&world, &["push", "tool", &format!("{name}{to}")]).run();

    push(":1").exits(1).says("docker login");
    docker_config(&world, json!({"auths": {&registry.address: {"auth": LOGIN}}}));
    push(&format!("@{}", tool.digest())).exits(1).says("pushed to a tag");
    push(":1").succeeds().says("pushing").prints(&format!("{name}@{}", tool.digest()));
    assert_eq!(push(":2").succeeds().stderr, "");

    let source = format!("docker://{name}:2");
    skopeo(&world, &["copy", "--src-tls-verify=false", &source, "dir:pulled"]);
    let manifest = std::fs::read(world.project.join("pulled/manifest.json")).unwrap();
    assert_eq!(format!("sha256:{}", sha256(manifest)), tool.digest());
}

#[test]
fn a_push_follows_redirects() {
    if !has(&["docker-registry", "skopeo"]) {
        return;
    }
    let (world, front) = (world(), Server::start());
    let tool = tool_on_a_base(&world);
    let registry = DockerRegistry::start(&world, None);
    let blobs = std::fs::read_dir(store(&world).join("oci/blobs/sha256")).unwrap().flatten();
    let paths = blobs.map(|blob| format!("blobs/sha256:{}", blob.file_name().display()));
    for path in paths.chain(["blobs/uploads/".into(), "manifests/1".into()]) {
        let path = format!("/v2/tool/{path}");
        front.fail(&path, vec![Fault::Redirect(format!("http://{}{path}", registry.address)); 9]);
    }

    image(&world, &["push", "tool", &format!("{}/tool:1", front.address)]).run().succeeds();
    let source = format!("docker://{}/tool@{}", registry.address, tool.digest());
    skopeo(&world, &["copy", "--src-tls-verify=false", &source, "dir:pulled"]);
}
