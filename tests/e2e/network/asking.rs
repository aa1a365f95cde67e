//! Connections and uploads that wait for the user.

use std::process::Stdio;

use serde_json::json;

use super::lab;
use super::policy::{assert_ruling, site};
use crate::support::{Outcome, Terminal, World, eventually};

/// The prompt ignores keys at first, so the answer is typed until it has been taken.
fn answer(world: &World, terminal: &mut Terminal, subject: &str, key: &str) {
    terminal.expect(subject).expect("Allow it?");
    eventually("the answer is taken", || {
        std::thread::sleep(std::time::Duration::from_millis(600));
        let is_open = world.sandbox("approvals").stdout.contains(subject);
        if is_open {
            terminal.enter(key);
        }
        !is_open
    });
}

#[test]
fn an_unlisted_host_asks_and_always_is_remembered() {
    let Some(world) = lab::enter() else { return };
    let site = site();
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox run shell --name box").expect("sandbox@box");

    // One question covers every connection that waits.
    terminal.enter("curl -sZ --parallel-immediate 'https://api.test/[1-8]' | wc -c");
    answer(&world, &mut terminal, "connect to api.test:443", "o");
    terminal.expect("56").enter("curl -sS https://other.test/");
    answer(&world, &mut terminal, "connect to other.test:443", "a");
    terminal.expect("reached").enter("curl -s http://files.test/; curl -s http://files.test/");
    answer(&world, &mut terminal, "connect to files.test:80", "n");
    terminal.expect("said no").expect("said no");
    assert_eq!(site.heard().len(), 9);

    // A command in another window settles it too.
    terminal.enter("curl -sS https://git.test/").expect("connect to git.test:443");
    world.sandbox("unblock git.test").succeeds();
    terminal.expect("reached").enter("exit").expect_status(0);

    world.sandbox("start box").succeeds();
    assert_ruling(&world, "other.test", None);
    assert_ruling(&world, "api.test", Some("nobody is attached"));
    world.sandbox("policy show").prints("other.test");
}

#[test]
fn a_large_upload_asks_first_and_bytes_are_counted() {
    let Some(world) = lab::enter() else { return };
    let site = site();
    world.override_manifest("shell", &json!({ "service_hosts": ["service.test"] }));
    world.write(&world.project.join("large"), vec![7; 11 << 20]);
    let flags = ["--allow=api.test", "--allow=other.test", "--credential=T=files.test"];
    world.start_box_with(&[("T", "secret")], &flags);
    let upload = |url: &str| world.exec(&format!("curl -sS --data-binary @large {url}"));

    upload("https://service.test/").prints("reached");
    upload("http://other.test/").prints("an upload of more than 10 MiB to other.test:80");
    for url in ["https://api.test/", "--http1.1 -H Transfer-Encoding:chunked https://files.test/"] {
        assert!(!upload(url).stdout.contains("reached"));
    }
    assert_eq!(site.heard().len(), 1);
    let counts = world.sandbox("destinations box --json").json();
    let sent = |destination: &str| counts[destination]["sent"].as_u64().unwrap();
    assert!(sent("service.test:443") > 11 << 20, "{counts}");
    assert!(sent("api.test:443") <= 10 << 20 && sent("files.test:443") <= 10 << 20, "{counts}");
    assert_eq!(sent("other.test:80"), 0, "a stated length is refused before its first byte");
    assert!(counts["service.test:443"]["received"].as_u64().unwrap() > 0);
    world.sandbox("destinations box").prints("service.test:443  1 ");

    // Another port of the same host has no allowance of its own.
    world
        .exec("head -c 1m large | curl -sS --data-binary @- http://api.test/")
        .prints("an upload of more");

    // With somebody there to ask, the upload waits and then goes on, whole.
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox connect box --shell").expect("sandbox@box");
    let mut client = world.command(&["sandbox", "exec", "box", "--", "curl", "-sST", "large"]);
    let client = client.arg("https://other.test/").stdout(Stdio::piped()).spawn().unwrap();
    answer(&world, &mut terminal, "upload to other.test:443", "o");
    Outcome::from(client.wait_with_output().unwrap()).prints("reached");
    assert!(site.last().body()[..] == vec![7; 11 << 20]);
}
