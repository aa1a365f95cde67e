//! The proxy, and host ports.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::archive::{noise, sha256};
use crate::support::{Account, Server, World};

as_both_accounts!(
    only_the_allowed_destination_is_reached,
    one_host_port_is_reached_and_its_neighbour_is_not
);

fn only_the_allowed_destination_is_reached(account: Account) {
    let (world, allowed, other) = (World::new(account), Server::start(), Server::start());
    let data = noise(8 << 20);
    let (file, page) = (allowed.serve("/a%2fb", &data), other.serve("/page", "reached"));
    world.outside(&format!("curl -sS {page}")).prints("reached");
    world.start_box(&["--allow", &allowed.address.to_string()]);

    for tunnel in ["", "--proxytunnel"] {
        world.exec(&format!("curl -sSf {tunnel} {file} | sha256sum")).prints(&sha256(&data));
        world.exec(&format!("curl -sSf {tunnel} {page}")).says("403");
    }
    // The second request, on the same connection to the proxy, is judged by itself.
    world
        .exec(&format!("curl -sS -o /dev/null {file} {page}"))
        .prints(&format!("--allow {}", other.address));
    world.exec(&format!("curl -sS --noproxy '*' {file}")).exits(7);
    assert_eq!(other.requests("/").len(), 1, "only the request from outside");
    world.assert_logged("connection", &allowed.address.to_string(), "allow");
    world.assert_logged("connection", &other.address.to_string(), "deny");
}

#[test]
fn the_server_sees_the_judged_host_and_none_of_the_proxys_headers() {
    let (world, server) = (World::new(Account::Ordinary), Server::start());
    let script = format!("curl -sSf -H 'Host: other.example' -U a:b {}", server.serve("/page", ""));
    world.inside(&["--allow", &server.address.to_string()], &script).succeeds();
    let headers = &server.requests("/page")[0].headers;
    assert_eq!(headers["host"], server.address.to_string());
    assert!(!headers.keys().any(|name| name.starts_with("proxy-")), "{headers:?}");
}

#[test]
fn tls_passes_through_untouched() {
    let world = World::new(Account::Ordinary);
    let (server, certificate) = Server::start_tls(&["localhost"]);
    server.serve("/page", "private");
    world.write(&world.project.join("root.pem"), certificate);
    let destination = format!("localhost:{}", server.address.port());
    let script = format!("curl -sS --cacert root.pem https://{destination}/page");
    world.inside(&["--allow", &destination], &script).prints("private");
}

#[test]
fn a_listed_name_that_resolves_to_loopback_is_refused() {
    let world = World::new(Account::Ordinary);
    world.override_manifest("shell", &json!({ "service_hosts": ["localhost"] }));
    let script = "curl -sS --noproxy '' http://LOCALHOST./";
    world
        .inside(&[], script)
        .prints("refused localhost:80, which resolves to")
        .prints("--allow localhost:80");
}

#[test]
fn a_harnesss_service_hosts_need_no_flag() {
    let (world, server) = (World::new(Account::Ordinary), Server::start());
    world.override_manifest("shell", &json!({ "service_hosts": [server.address] }));
    world
        .inside(&[], &format!("curl -sS --noproxy '' {}", server.serve("/page", "reached")))
        .prints("reached");
}

#[test]
fn malformed_requests_are_refused_and_the_proxy_goes_on() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    let send = |request: &str| {
        world.exec(&format!("exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}\\r\\n\\r\\n' >&3; head -1 <&3"))
    };
    for request in [
        r"CONNECT a\0.invalid:443 HTTP/1.1",
        "CONNECT a..invalid:443 HTTP/1.1",
        "GET / HTTP/1.1",
        "\\026\\003",
    ] {
        send(request).prints(" 400 ");
    }
    send("CONNECT unlisted.invalid:443 HTTP/1.1").prints(" 403 ");
}

fn one_host_port_is_reached_and_its_neighbour_is_not(account: Account) {
    let world = World::new(account);
    world.add_probe();
    let [granted, neighbour] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let port = granted.local_addr().unwrap().port();
    // It speaks first, as a database does.
    let server = std::thread::spawn(move || {
        let (mut stream, _) = granted.accept().unwrap();
        stream.write_all(b"greeting\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    });
    world.start_box(&["--host-port", &port.to_string()]);

    world
        .exec(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}; head -1 <&3; echo reply >&3"))
        .prints("greeting");

    assert_eq!(server.join().unwrap(), "reply\n");
    let probe = format!("./probe tcp {}", neighbour.local_addr().unwrap());
    world.outside(&probe).prints("ok");
    world.exec(&probe).prints("refused");
}
