//! Dev servers in a sandbox, reached from the host.

use std::net::{TcpListener, TcpStream};

use super::credentials::WEBSOCKET_SERVER;
use super::lab;
use crate::support::archive::{noise, sha256};
use crate::support::eventually;

#[test]
fn a_published_port_answers_on_the_hosts_loopback_alone() {
    let Some(world) = lab::enter() else { return };
    let data = noise(4 << 20);
    world.write(&world.project.join("page"), &data);
    world.write(&world.project.join("sockets.py"), WEBSOCKET_SERVER);
    let servers = "python3 sockets.py 3001 & python3 -m http.server 3000 --bind ::1";
    let flags = ["--publish=8080:3000", "--publish=3001", "--", "sh", "-c", servers];
    world.start_box(&flags);

    let is_served =
        || world.outside("curl -s localhost:8080/page | sha256sum").stdout.contains(&sha256(&data));
    eventually("the page is served", is_served);
    let client = "python3 -c \"import websocket
socket = websocket.create_connection('ws://127.0.0.1:3001/')
socket.recv(); socket.send('both ways'); print(socket.recv())\"";
    eventually("the WebSocket answers", || world.outside(client).stdout == "both ways\n");
    let _everywhere = TcpListener::bind("0.0.0.0:8081").unwrap();
    assert!(TcpStream::connect("203.0.113.10:8081").is_ok());
    assert!(TcpStream::connect("203.0.113.10:8080").is_err());

    world.run(&["gateway", "stop"]).succeeds();
    world.sandbox("list").succeeds();
    eventually("a new gateway serves it", is_served);
    world.inside(&["--publish=8080"], "true").exits(1).says("port 8080 of this machine");
    world.inside(&["--publish=9000:18972"], "true").exits(1).says("leads back out");
    world.sandbox("stop box").succeeds();
    world.start_box(&flags);
    eventually("the next start serves it", is_served);
}
