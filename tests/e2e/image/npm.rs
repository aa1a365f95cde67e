//! Packages come from the registry in the user's npm configuration.

use super::fixtures::*;
use crate::support::{Fault, Run, Server, World};

const TARBALL: &str = "/npm/@team/tool/-/tool-1.2.3.tgz";

fn registry() -> (World, Server) {
    let (world, server) = (world(), Server::start());
    write_manifest(&world, "tool", &tool_manifest("npm: '@team/tool@1.2.3'", &tool_archive()));
    server.serve(TARBALL, tool_archive());
    (world, server)
}

#[test]
fn the_scopes_registry_gets_the_token_and_the_project_has_no_say() {
    let (world, server) = registry();
    let other = Server::start();
    server.protect(TARBALL, "Bearer secret", "Bearer");
    let npmrc = format!(
        "registry={}\n@team:registry={}\n//{}/npm/:_authToken=${{TOKEN}}\n",
        other.url("/"),
        server.url("/npm/"),
        server.address
    );
    world.write(&world.home.join(".npmrc"), npmrc);
    world.write(&world.project.join(".npmrc"), format!("@team:registry={}", other.url("/")));

    image(&world, &["build", "tool"]).env("TOKEN", "wrong").run().exits(1).says("401");
    image(&world, &["build", "tool"]).env("TOKEN", "secret").run().succeeds();
    assert!(other.requests("/").is_empty());
}

#[test]
fn the_environment_beats_the_file_and_a_token_does_not_follow_a_redirect() {
    let (world, server) = registry();
    let storage = Server::start();
    let npmrc = format!("registry={}\n//{}/:_authToken=secret", storage.url("/no"), server.address);
    world.write(&world.home.join(".npmrc"), npmrc);
    server.fail(TARBALL, [Fault::Redirect(storage.serve("/blob", tool_archive()))]);

    image(&world, &["build", "tool"])
        .env("NPM_CONFIG_REGISTRY", server.url("/npm"))
        .run()
        .succeeds();
    assert_eq!(server.requests("/")[0].headers["authorization"], "Bearer secret");
    assert!(!storage.requests("/blob")[0].headers.contains_key("authorization"));
}

#[test]
fn an_archive_in_an_unusual_place_is_found_through_the_metadata() {
    let (world, server) = registry();
    let tarball = server.serve("/download/7", tool_archive());
    let metadata = serde_json::json!({"versions": {"1.2.3": {"dist": {"tarball": tarball}}}});
    server.serve("/other/@team%2ftool", metadata.to_string());
    world.write(&world.home.join(".npmrc"), format!("registry={}", server.url("/other/")));
    assert_eq!(built(&world, &["tool"]).read(TOOL), program());
}

#[test]
fn where_nothing_names_a_registry_npm_is_asked_outside_the_project() {
    let (world, server) = registry();
    let bin = world.home.join("bin");
    let mut command = image(&world, &["build", "tool"]);
    command.env("PATH", &bin).run().exits(1).says("npm is not there").says("~/.npmrc");

    let answer = format!("@team:registry=undefined\nregistry={}", server.url("/npm/"));
    let script = format!("#!/bin/sh\n[ \"$PWD $1 $2\" = '/ config get' ] && echo '{answer}'\n");
    write_script(&world, &bin.join("npm"), &script);
    command.run().succeeds();
}
