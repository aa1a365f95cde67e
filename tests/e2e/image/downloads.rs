//! Downloads over a network that misbehaves, and builds without one.

use std::fs;

use super::fixtures::*;
use crate::support::archive::{noise, sha256};
use crate::support::{Fault, HttpRequest, Run, Server};

fn ranges(server: &Server) -> Vec<String> {
    let range = |request: HttpRequest| request.headers.get("range").cloned();
    server.requests("/").into_iter().map(|request| range(request).unwrap_or_default()).collect()
}

#[test]
fn a_download_is_retried_and_resumed_for_as_long_as_it_advances() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.fail(ARCHIVE, [vec![Fault::Status(503)], vec![Fault::CutAfter(1000); 4]].concat());
    let image = Built::from(build(&world, &["tool"]).says("503").says("cut short; trying again"));
    assert_eq!(image.read(TOOL), program());
    assert_eq!(
        ranges(&server),
        ["", "", "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"]
    );
}

#[test]
fn a_server_without_ranges_is_read_from_the_start() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.fail(ARCHIVE, [Fault::CutAfter(1000), Fault::IgnoreRange]);
    assert_eq!(built(&world, &["tool"]).read(TOOL), program());
    assert_eq!(server.requests("/").len(), 2);
}

#[test]
fn a_download_that_stays_cut_fails_and_the_next_build_resumes_it() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.fail(ARCHIVE, [vec![Fault::CutAfter(5000)], vec![Fault::CutAfter(0); 3]].concat());
    refused(&world, &["tool"])
        .says(&format!("error: the download of {} was cut", server.url(ARCHIVE)));
    assert_eq!(built(&world, &["tool"]).read(TOOL), program());
    assert_eq!(ranges(&server).last().unwrap(), "bytes=5000-");
}

#[test]
fn a_stalled_download_is_given_up_and_resumed() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.fail(ARCHIVE, [Fault::StallAfter(2000)]);
    let outcome = image(&world, &["build", "tool"]).env("DEFENSECLAW_DOWNLOAD_TIMEOUT", "1").run();
    outcome.succeeds().says("sent nothing for 1 s; trying again");
    assert_eq!(ranges(&server), ["", "bytes=2000-"]);
}

#[test]
fn a_missing_file_is_not_retried_and_its_password_is_not_shown() {
    let (world, server) = (world(), Server::start());
    let origin = format!("url: 'http://me:hunter2@{}/gone?key=hunter2'", server.address);
    write_manifest(&world, "tool", &tool_manifest(&origin, b""));
    let outcome = refused(&world, &["tool"]).says("/gone answered 404");
    assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
    assert_eq!(server.requests("/").len(), 1);
}

#[test]
fn a_wrong_digest_names_both_and_nothing_is_kept() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    server.serve(ARCHIVE, "replaced");
    refused(&world, &["tool"]).says(&sha256("replaced")).says(&sha256(tool_archive()));
    assert!(tree(&store(&world).join("downloads")).is_empty());
}

#[test]
fn the_cache_spares_a_download_unless_it_is_damaged() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    let rebuild = || {
        image(&world, &["rm", "tool"]).run().succeeds();
        assert_eq!(built(&world, &["tool"]).read(TOOL), program());
        server.requests("/").len()
    };
    built(&world, &["tool"]);
    assert_eq!(rebuild(), 1);
    let cached = store(&world).join("downloads").join(sha256(tool_archive()));
    fs::write(&cached, "damaged").unwrap();
    assert_eq!(rebuild(), 2);

    // Both are resumed in vain, and then fetched from the start.
    for (unfinished, requests) in [(noise(100), 4), (noise(400_000), 6)] {
        fs::remove_file(&cached).unwrap();
        world.write(&cached.with_extension("partial"), unfinished);
        assert_eq!(rebuild(), requests);
    }
}

#[test]
fn a_file_takes_the_place_of_the_download_only_if_it_matches() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    world.write(&world.project.join("bad"), "other");
    world.write(&world.project.join("good"), tool_archive());

    refused(&world, &["tool", "--from", "bad"])
        .says(&sha256("other"))
        .says(&sha256(tool_archive()));
    refused(&world, &["tool", "--from", "absent"]).says("absent");
    refused(&world, &["tool", "--from", "."]).says("not a regular file");
    assert_eq!(built(&world, &["tool", "--from", "good"]).read(TOOL), program());
    assert!(server.requests("/").is_empty());
}

#[test]
fn the_users_proxy_and_roots_are_honoured() {
    let world = world();
    let (server, root) = Server::start_tls(&["releases.test"]);
    let proxy = Server::start_proxy(&server);
    server.serve(ARCHIVE, tool_archive());
    let origin = format!("url: 'https://releases.test{ARCHIVE}'");
    write_manifest(&world, "tool", &tool_manifest(&origin, &tool_archive()));
    world.write(&world.home.join("root.pem"), root);
    let mut command = image(&world, &["build", "tool"]);
    command.env("HTTPS_PROXY", format!("http://me:secret@{}", proxy.address));

    command.run().exits(1).says("certificate").says("SSL_CERT_FILE");
    command.env("SSL_CERT_FILE", world.home.join("root.pem"));
    server.fail(ARCHIVE, [Fault::Redirect(proxy.url("/plain"))]);
    command.run().exits(1).says("plain HTTP");
    command.run().succeeds();
    let tunnels = proxy.requests("releases.test:443");
    assert_eq!(tunnels.last().unwrap().headers["proxy-authorization"], "Basic bWU6c2VjcmV0");
}

#[test]
fn a_terminal_shows_progress() {
    if !has(&["script"]) {
        return;
    }
    let world = world();
    let _server = serve_tool(&world, &tool_archive());
    let command = format!("{} sandbox image build tool", world.binary.display());
    let mut script = world.program("script");
    script.env("TERM", "xterm").args(["-qec", &command, "/dev/null"]);
    let total = indicatif::HumanBytes(tool_archive().len() as u64);
    script.run().succeeds().prints(&format!("/{total}"));
}
