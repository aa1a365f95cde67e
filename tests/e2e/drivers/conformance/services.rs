//! Hooks and connections.

use std::io::Read;
use std::process::Stdio;

use super::Subject;
use crate::support::Server;
use crate::support::archive::{noise, sha256};

pub fn hooks_are_judged(subject: &Subject) {
    subject.judge("touch permitted").succeeds();
    subject.judge("touch forbidden").exits(2).says("DefenseClaw denied");
    subject.assert_logged("call", "touch forbidden", "deny");
    // Several windows long.
    let padded = " ".repeat(3 << 20) + &subject.shell_payload("preToolUse", "touch padded");
    crate::support::with_input(&mut subject.hook_command(), padded).succeeds();
    subject.assert_logged("call", "touch padded", "allow");
}

pub fn connections_go_through_the_gateway(
    subject: &Subject,
    allowed: &Server,
    forwarded: &Server,
    unlisted: &Server,
) {
    let data = noise(6 << 20);
    let url = allowed.serve("/large", &data);
    for tunnel in ["", "--proxytunnel"] {
        let fetch = format!("curl -fsS --noproxy '' {tunnel} {url} | sha256sum");
        subject.exec(&fetch).prints(&sha256(&data));
    }
    subject.assert_logged("connection", &allowed.address.to_string(), "allow");

    let many = format!("{}?[1-40]", forwarded.serve("/port", "x"));
    let fetched = subject.exec(&format!("curl -fs --noproxy '*' --parallel '{many}'"));
    assert_eq!(fetched.stdout, "x".repeat(40));

    subject.exec(&format!("curl -sS --noproxy '' {}", unlisted.serve("/proxied", "reached")));
    assert!(unlisted.requests("/proxied").is_empty());
    subject.assert_logged("connection", &unlisted.address.to_string(), "deny");
}

pub fn a_stalled_download_holds_up_no_hook(subject: &Subject, allowed: &Server) {
    let url = allowed.serve("/endless", vec![0; 64 << 20]);
    let mut download =
        subject.command(&["sandbox", "exec", "box", "curl", "-s", "--noproxy", "", &url]);
    let mut download = download.stdout(Stdio::piped()).spawn().unwrap();
    download.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    subject.judge("touch meanwhile").succeeds();
    assert!(download.try_wait().unwrap().is_none());
    drop(download.stdout.take());
    download.wait().unwrap();
}
