//! What each pack and rule admits.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Stdio};

use serde_json::json;

use super::lab;
use super::site::{self, Site, reply};
use crate::support::kiro::shell_call;
use crate::support::{Account, PATIENCE, World};

pub fn site() -> Site {
    Site::in_lab(|_| reply(200, "reached"))
}

/// Checks both a tunnel and a plain request. `why` is `None` for a host that is admitted.
#[track_caller]
pub fn assert_ruling(world: &World, host: &str, why: Option<&str>) {
    let run = world.exec(&format!("curl -sS https://{host}/; curl -sS http://{host}/"));
    match why {
        None => drop(run.prints("reachedreached")),
        Some(why) => drop(run.says("403").prints("DefenseClaw refused").prints(why)),
    }
}

fn with_service_host(world: &World) {
    world.override_manifest("shell", &json!({ "service_hosts": ["service.test"] }));
}

#[test]
fn open_admits_public_hosts_but_not_the_block_list_or_private_ranges() {
    let Some(world) = lab::enter() else { return };
    let site = site();
    world.start_box(&["--pack=open"]);
    assert_ruling(&world, "API.test.", None);
    assert_ruling(&world, "203.0.113.10", None);
    let reached = site.heard().len();

    assert_ruling(&world, "PasteBin.com.", Some("a paste site"));
    assert_ruling(&world, "mirror.test", Some("resolves to 10.9.9.9"));
    world.outside("curl -sS http://10.9.9.9/").prints("reached");
    for spelling in [
        "10.9.9.9",
        "168364297",
        "0xa.0x9.0x9.0x9",
        "012.9.2313",
        "[::ffff:a09:909]",
        "[64:ff9b::a09:909]",
    ] {
        let request = format!(r"CONNECT {spelling}:80 HTTP/1.1\r\n\r\n");
        let script = format!(
            "exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}' >&3; head -1 <&3"
        );
        world.exec(&script).prints(" 403 ").prints("private network");
    }
    assert_eq!(site.heard().len(), reached + 1);

    world.sandbox("unblock pastebin.com").succeeds();
    assert_ruling(&world, "pastebin.com", None);
}

#[test]
fn ipv6_works_by_name_and_by_address() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    world.start_box(&["--allow=six.test", "--allow=2001:db8::10"]);
    assert_ruling(&world, "six.test", None);
    assert_ruling(&world, "[2001:db8:0::10]", None);
    assert_ruling(&world, "[2001:db8::11]", Some("allow list"));
}

#[test]
fn strict_admits_the_service_hosts_alone() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    with_service_host(&world);
    world.sandbox("unblock api.test").succeeds();
    let pack = world.home.join("strict.yaml");
    world.write(&pack, "extends: strict\nworks_on_copy: false\n");
    let mirror = [("npm_config_registry", "https://mirror.test/")];
    world.start_box_with(&mirror, &["--pack", pack.to_str().unwrap()]);

    assert_ruling(&world, "service.test", None);
    assert_ruling(&world, "mirror.test", Some("allow list"));
    assert_ruling(&world, "api.test", Some("unblock api.test --sandbox box"));
    assert_eq!(world.sandbox("approvals --json").json(), json!([]), "it asks nothing");

    world.sandbox("unblock api.test --sandbox box").succeeds();
    world.run(&["gateway", "stop"]).succeeds();
    assert_ruling(&world, "api.test", None);
    world.sandbox("stop box").succeeds();
    world.sandbox("unblock api.test --sandbox box").exits(1);
    world.sandbox("start box").succeeds();
    assert_ruling(&world, "api.test", Some("allow list"));
}

#[test]
fn an_administrators_rules_bind_connections() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    with_service_host(&world);
    let manage = |rules: serde_json::Value| {
        std::fs::create_dir_all("/etc/kiro").unwrap();
        std::fs::write("/etc/kiro/managed-settings.json", json!({ "rules": rules }).to_string())
            .unwrap();
    };
    world.start_box(&["--pack=open", "--allow=api.test"]);

    manage(json!([{ "capability": "web_fetch", "effect": "deny", "exclude": ["other.test"] }]));
    assert_ruling(&world, "api.test", Some("cannot be overridden"));
    assert_ruling(&world, "other.test", None);
    assert_ruling(&world, "service.test", None);
    world.sandbox("unblock api.test").exits(1).says("still refused");

    manage(
        json!([{ "capability": "sandbox_network", "effect": "deny", "match": ["*.sites.test"] }]),
    );
    assert_ruling(&world, "a.sites.test", Some("source: administration"));
    assert_ruling(&world, "api.test", None);

    manage(json!([{ "capability": "web_fetch", "effect": "ask", "match": ["api.test"] }]));
    assert_ruling(&world, "api.test", Some("approve box 2"));
    world.sandbox("approve box 1 --always").exits(1);
    world.sandbox("approve box 1").succeeds();
    assert_ruling(&world, "api.test", None);

    manage(json!("damaged"));
    assert_ruling(&world, "other.test", Some("managed-settings.json"));
    assert_ruling(&world, "service.test", None);
}

#[test]
fn a_denial_beats_every_admission() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    let rules = [
        ("allow", "sandbox_network", "*.sites.test"),
        ("deny", "sandbox_network", "a.sites.test:443"),
    ];
    world.start_box(&["--allow=a.sites.test:443"]);
    for rules in [rules, [rules[1], rules[0]]] {
        world.rules(&rules);
        assert_ruling(&world, "b.sites.test", None);
        world.exec("curl -sS https://A.sites.test./").says("403");
        world.exec("curl -sS http://a.sites.test/").prints("reached");
    }
    // Turning off the agent's fetch tool is not turning off its installs.
    world.rules(&[rules[0], ("deny", "web_fetch", "*"), ("deny", "web_fetch", "a.sites.test")]);
    assert_ruling(&world, "b.sites.test", None);
    assert_ruling(&world, "a.sites.test", Some("source: user"));
}

#[test]
fn a_refused_name_is_never_looked_up() {
    let Some(world) = lab::enter() else { return };
    let resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
    world.start_box(&["--allow=admitted.test"]);
    assert_ruling(&world, "refused.test", Some("allow list"));
    world.exec("curl -sS https://admitted.test/").says("502");

    resolver.set_nonblocking(true).unwrap();
    let (mut query, mut queries) = ([0; 512], String::new());
    while let Ok(length) = resolver.recv(&mut query) {
        queries += &String::from_utf8_lossy(&query[..length]);
    }
    assert!(queries.contains("admitted") && !queries.contains("refused"), "{queries:?}");
}

#[test]
fn the_name_inside_a_tunnel_must_be_the_tunnels() {
    let Some(world) = lab::enter() else { return };
    let site = site();
    world.start_box(&["--allow=api.test", "--allow=203.0.113.10"]);
    for arguments in [
        "--connect-to ::api.test: https://other.test/",
        "--connect-to ::203.0.113.10: https://other.test/",
        "--proxytunnel -H 'Host: other.test' http://api.test/",
    ] {
        assert_ne!(world.exec(&format!("curl -sS {arguments}")).code, Some(0));
        assert!(site.heard().is_empty());
    }
    assert_eq!(world.activity(&[]).iter().filter(|it| it["rule"] == "server name").count(), 3);
    world.outside("curl -sS --connect-to ::api.test: https://other.test/").prints("reached");
}

/// A download that has begun, and goes on for as long as `feed`'s stream does.
pub fn open_download(world: &World, url: &str, feed: impl FnOnce()) -> Child {
    let mut client = world.command(&["sandbox", "exec", "box", "--", "curl", "-sN", url]);
    let mut client = client.stdout(Stdio::piped()).spawn().unwrap();
    feed();
    let mut line = String::new();
    BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "begun\n");
    client
}

#[test]
fn a_block_cuts_open_connections_and_unblock_lifts_it() {
    let Some(world) = lab::enter() else { return };
    let (answer, streams) = site::streaming();
    let _site = Site::in_lab(answer);
    world.start_box_with(&[("T", "secret")], &["--pack=open", "--credential=T=b.sites.test"]);
    let mut feeds = Vec::new();
    let mut open = |url| {
        open_download(&world, url, || {
            feeds.push(streams.recv_timeout(PATIENCE).unwrap());
            feeds.last().unwrap().send("begun\n".into()).unwrap();
        })
    };
    let mut spared = open("https://api.test/");
    let doomed =
        ["https://a.sites.test/", "http://a.sites.test/", "https://b.sites.test/"].map(&mut open);

    world.sandbox("policy block *.sites.test").succeeds();
    doomed.into_iter().for_each(|mut client| assert!(!client.wait().unwrap().success()));
    world.assert_logged("connection", "a.sites.test:443", "deny");
    assert_ruling(&world, "a.sites.test", Some("policy allow"));
    world.sandbox("unblock *.sites.test").succeeds();
    let mut again = open("https://a.sites.test/");

    // An edit of a file needs no command.
    world.rules(&[("deny", "sandbox_network", "a.sites.test")]);
    assert!(!again.wait().unwrap().success());
    drop(feeds);
    assert!(spared.wait().unwrap().success());
}

#[test]
fn kiro_and_its_user_learn_why_an_https_connection_was_refused() {
    let world = World::new(Account::Ordinary);
    world.install_kiro();
    let calls = ["curl -s https://unlisted.invalid/", "touch held", "touch repeated"];
    let remedy = "`defenseclaw sandbox unblock unlisted.invalid`";
    let run = world.run_kiro(&calls.map(shell_call), &[]).succeeds();
    run.prints("Blocked: This call has not run").prints(remedy).says("allow list").says(remedy);
    assert!(!world.project.join("held").exists() && world.project.join("repeated").exists());
}
