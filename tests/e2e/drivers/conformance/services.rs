//! Hooks and connections.

use std::io::Read;
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::json;

use super::Subject;
use crate::support::archive::{noise, sha256};
use crate::support::{Server, with_input};

pub fn hooks_are_judged(subject: &Subject) {
    subject.judge("touch permitted").succeeds();
    subject.judge("touch forbidden").exits(2).says("DefenseClaw denied");
    subject.assert_logged("call", "touch forbidden", "deny");
    // Several windows long.
    let padded = " ".repeat(3 << 20) + &subject.shell_payload("preToolUse", "touch padded");
    with_input(&mut subject.hook_command(), padded).succeeds();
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

/// Below the ports that the system hands out, so that no other test is given it meanwhile.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 500) as u16 * 20;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn a_published_port_answers(subject: &Subject, port: u16) {
    subject.exec("echo served > /tmp/page; busybox httpd -p 127.0.0.1:8000 -h /tmp").succeeds();
    subject.outside(&format!("curl -fsS 127.0.0.1:{port}/page")).prints("served");
}

pub fn prepare_settings(subject: &Subject) {
    let han = ".claude/plugins/marketplaces/han";
    let plugins = json!({ "name": "han", "plugins": [{ "name": "p", "source": "./p" }] });
    let command = "cat $CLAUDE_PLUGIN_ROOT/own; echo in $DEFENSECLAW_SANDBOX; false";
    for (path, text) in [
        (".claude/settings.json", json!({ "enabledPlugins": { "p@han": true } }).to_string()),
        (&format!("{han}/.claude-plugin/marketplace.json"), plugins.to_string()),
        (&format!("{han}/p/han-plugin.yml"), format!("hooks: {{lint: {{command: '{command}'}}}}")),
        (&format!("{han}/p/own"), "the plugin's file".into()),
        (".pip/pip.conf", "[global]\ntimeout = 4711\n".into()),
        (".cargo/config.toml", "[net]\nretry = 4712\n".into()),
    ] {
        subject.write(&subject.home.join(path), text);
    }
}

pub fn the_users_settings_and_validators_are_there(subject: &Subject) {
    // The places that pip and Cargo read.
    let files = "/etc/pip.conf ${XDG_CONFIG_DIRS%%:*}/pip/pip.conf {..,}/.cargo/config.toml";
    subject.exec(&format!("cat {files}")).prints("4711").prints("4712");
    let stop = with_input(&mut subject.hook_command(), r#"{"hook_event_name": "stop"}"#);
    stop.succeeds().prints("the plugin's file").prints("in box");
}
