//! Serves a published port. Each connection goes in by the sandbox's door, as a command's does.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use launchers::wire::Request;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpStream, UnixStream};
use tokio::task::spawn_blocking;

use super::watch::{patiently, serve_port};
use crate::sandbox::Folder;
use crate::sandbox::door::Door;
use crate::sandbox::published::Published;

/// Listens before it returns, unless the port was taken while no gateway held it.
pub fn serve(folder: Folder, port: Published) -> impl Future<Output = ()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port.host));
    let listen = move || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        super::watch::listener(listener.into())
    };
    let first = listen();
    async move {
        let listener = match first {
            Ok(listener) => listener,
            Err(_) => patiently(|| async move { listen() }).await,
        };
        serve_port(listener, move |client| {
            let carrying = carry(folder.clone(), port.inside, client);
            async { drop(carrying.await) }
        })
        .await;
    }
}

async fn carry(folder: Folder, port: u16, mut client: TcpStream) -> io::Result<()> {
    let enter = move || {
        let door = Door::of_running(&folder)?;
        door.ask(&Request::Connect(port)).map(|_| door.stream)
    };
    let inside = spawn_blocking(enter).await?.map_err(io::Error::other)?;
    inside.set_nonblocking(true)?;
    client.set_nodelay(true)?;
    let mut inside = UnixStream::from_std(inside)?;
    copy_bidirectional_with_sizes(&mut client, &mut inside, 16 << 10, 64 << 10).await.map(drop)
}
