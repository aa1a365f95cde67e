//! Load, and the stated limits.

use std::net::TcpListener;

use serde_json::json;

use super::lab;
use super::policy::open_download;
use super::site::{self, Site};
use crate::support::{Account, PATIENCE, World};

/// Opens every tunnel before any sends, then has each send bytes of its own and end its half.
const TUNNELS: &str = "import asyncio, os, random, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
async def connect():
    reader, writer = await asyncio.open_connection('127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2]))
    writer.write(f'CONNECT {sys.argv[1]} HTTP/1.1\\r\\n\\r\\n'.encode())
    assert b' 200 ' in await reader.readuntil(b'\\r\\n\\r\\n')
    return reader, writer
async def use(seed, reader, writer):
    data = b'\\0' + random.Random(seed).randbytes(seed * 200)
    writer.write(data)
    writer.write_eof()
    assert await reader.read() == data
    return len(data)
async def main():
    tunnels = await asyncio.gather(*[connect() for _ in range(1000)])
    print(sum(await asyncio.gather(*[use(seed, *tunnel) for seed, tunnel in enumerate(tunnels)])))
asyncio.run(main())";

#[test]
fn a_thousand_tunnels_at_once_lose_no_byte() {
    let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    files.current = files.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, files).unwrap();
    let (world, echo) = (World::new(Account::Ordinary), TcpListener::bind("127.0.0.1:0").unwrap());
    rustix::net::listen(&echo, 4096).unwrap();
    let address = echo.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in echo.incoming().flatten() {
            std::thread::spawn(move || std::io::copy(&mut &stream, &mut &stream));
        }
    });
    world.override_manifest("shell", &json!({ "service_hosts": [address] }));
    world.start_box(&[]);

    let total = 1000 + 200 * 999 * 1000 / 2;
    world
        .run(&["sandbox", "exec", "box", "python3", "-c", TUNNELS, &address])
        .prints(&total.to_string());
    let expected = json!({ "connections": 1000, "sent": total, "received": total });
    assert_eq!(world.sandbox("destinations box --json").json()[&address], expected);
}

#[test]
fn an_idle_tunnel_is_closed_and_a_silent_model_stream_is_not() {
    let Some(world) = lab::enter() else { return };
    let (answer, streams) = site::streaming();
    let _site = Site::in_lab(answer);
    world.override_manifest("shell", &json!({ "service_hosts": ["service.test"] }));
    let pack = world.home.join("brief.yaml");
    world.write(&pack, "network: {idle_seconds: 4}");
    world.start_box(&["--allow=api.test", "--pack", pack.to_str().unwrap()]);

    let mut feeds = Vec::new();
    let [mut model, mut other] = ["https://service.test/", "https://api.test/"].map(|url| {
        open_download(&world, url, || {
            feeds.push(streams.recv_timeout(PATIENCE).unwrap());
            feeds.last().unwrap().send("begun\n".into()).unwrap();
        })
    });
    assert!(!other.wait().unwrap().success());
    drop(feeds);
    assert!(model.wait().unwrap().success());
}

/// Takes every place with half a request, and then times a whole one.
const CROWD: &str = "import os, resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
def ask(text):
    client = socket.create_connection(('127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2])))
    client.sendall(text)
    return client
began = time.monotonic()
crowd = [ask(b'GET / HTTP/1.1\\r\\n') for _ in range(4096)]
assert b' 400 ' in ask(b'GET / HTTP/1.1\\r\\n\\r\\n').recv(99)
print(time.monotonic() - began)
assert all(client.recv(99) == b'' for client in crowd)";

#[test]
fn past_the_limit_a_connection_waits_until_late_heads_have_lost_their_places() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    let waited: f64 = world.python(CROWD).succeeds().stdout.trim().parse().unwrap();
    assert!(waited >= 15.0, "{waited}");
}

#[test]
fn a_head_past_the_limit_is_refused() {
    let world = World::new(Account::Ordinary);
    let send = |bytes: usize| {
        let script =
            format!("curl -si -H \"A: $(printf %0{bytes}d 0)\" http://unlisted.invalid/ | head -1");
        world.inside(&[], &script)
    };
    send(60_000).prints(" 403 ");
    send(130_000).prints(" 431 ");
}
