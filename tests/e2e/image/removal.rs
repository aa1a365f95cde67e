//! `list`, `rm` and `prune`.

use std::collections::BTreeSet;

use defenseclaw::harness::Manifest;
use defenseclaw::home::Home;
use defenseclaw::image::{Base, Prune, Request, Store};

use super::fixtures::*;
use crate::support::archive::sha256;
use crate::support::{Fault, Run, World, eventually};

fn build_version(world: &World, version: &str) -> Built {
    write_manifest(
        world,
        "mine",
        &format!("version: {version}\nfiles: {{/etc/version: '{version}'}}"),
    );
    built(world, &["mine"])
}

/// What the store holds for images, which is all but its folders and its own few files.
fn leftovers(world: &World) -> Vec<String> {
    let folders = ["oci/blobs/sha256", "parts", "records", "downloads", "work"];
    folders.iter().flat_map(|folder| tree(&store(world).join(folder)).into_keys()).collect()
}

#[test]
fn images_are_listed_and_removed_by_harness_or_digest() {
    let world = world();
    let images = ["1", "2", "3"].map(|version| build_version(&world, version));
    let shell = built(&world, &["shell"]);
    let short = &images[0].digest()["sha256:".len()..][..12];
    image(&world, &["list"]).run().succeeds().prints("HARNESS").prints(short).prints("host");

    image(&world, &["rm", short, "absent"]).run().exits(1).says("no image `absent`");
    image(&world, &["rm", &short[..1]]).run().exits(1);
    assert_eq!(listed(&world).len(), 4);
    image(&world, &["rm", short]).run().succeeds().prints(&format!("removed mine {short}"));
    assert!(!images[0].layers()[0].exists());
    let removed = image(&world, &["rm", "mine", "--json"]).run().succeeds().json();
    assert_eq!(removed["images"].as_array().unwrap().len(), 2);
    assert_eq!(listed(&world), std::slice::from_ref(&shell.0));

    image(&world, &["rm", shell.digest()]).run().succeeds();
    assert_eq!(leftovers(&world), [""; 0]);
    assert!(!tree(&store(&world))["oci/index.json"].contains("sha256"));
}

#[test]
fn prune_keeps_the_image_that_was_used_last_with_all_that_it_needs() {
    let world = world();
    let _server = serve_tool(&world, &tool_archive());
    let tool = built(&world, &["tool"]);
    let [_, second, first] = ["1", "2", "1"].map(|version| build_version(&world, version));

    let pruned = image(&world, &["prune", "--json"]).run().succeeds().json();
    assert_eq!(pruned["images"], serde_json::json!([second.0]));
    assert!(pruned["freed_bytes"].as_u64() > second.0["size"].as_u64());
    assert_eq!(first.read("etc/version"), b"1");
    assert_eq!(tool.read(TOOL), program());
    assert!(leftovers(&world).contains(&sha256(tool_archive())));

    image(&world, &["prune", "--all"]).run().succeeds();
    assert_eq!(leftovers(&world), [""; 0]);
}

#[test]
fn prune_waits_for_a_build_and_takes_what_its_kill_left() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.fail(ARCHIVE, [Fault::StallAfter(1000)]);
    let mut builder = start_build(&world, "tool");
    let partial = store(&world).join(format!("downloads/{}.partial", sha256(tool_archive())));
    eventually("the download stalled", || {
        partial.metadata().is_ok_and(|found| found.len() == 1000)
    });

    // A download holds up no other image.
    built(&world, &["shell"]);
    let log = world.home.join("log");
    let mut prune = image(&world, &["prune", "--all"]);
    prune.stdout(std::process::Stdio::null()).stderr(std::fs::File::create(&log).unwrap());
    let mut prune = prune.spawn().unwrap();
    eventually("it waits", || {
        std::fs::read_to_string(&log).unwrap().contains("waiting for another build")
    });
    assert!(partial.exists());

    builder.kill().unwrap();
    builder.wait().unwrap();
    assert!(prune.wait().unwrap().success());
    assert_eq!(leftovers(&world), [""; 0]);
}

#[test]
fn an_image_in_use_stays() {
    let world = own_world();
    let home = Home::open(&world.state).unwrap();
    let (store, manifest) = (Store::open(&home).unwrap(), Manifest::load(&home, "shell").unwrap());
    let request = Request { manifest: &manifest, base: &Base::Host, from: &[] };
    let held = store.ensure(&request, &|_| (), &|_| Ok(())).unwrap();
    image(&world, &["rm", "shell"]).run().exits(1).says("is in use");
    image(&world, &["prune", "--all"]).run().succeeds();
    assert!(held.guest.exists());

    let of_sandboxes = BTreeSet::from([held.digest.clone()]);
    drop(held);
    let refusal = store.remove(&["shell".into()], &of_sandboxes, &|_| ()).unwrap_err();
    assert!(refusal.to_string().contains("is in use"));
    assert!(store.prune(Prune::AllUnused, &of_sandboxes, &|_| ()).unwrap().images.is_empty());
    image(&world, &["rm", "shell"]).run().succeeds();
}
