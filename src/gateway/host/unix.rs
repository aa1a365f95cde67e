//! The host side's Unix socket. Each end checks by peer credentials that the other is this user.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use launchers::wire::host::SOCKET;
use rustix::process::geteuid;
use tokio::net::UnixListener;

use super::{Desk, Office};
use crate::gateway::server::Gateway;
use crate::gateway::{GatewayError, client, watch};
use crate::home::Home;
use crate::socket;

pub type Stream = UnixStream;

impl Office for Gateway {
    fn desk(&self) -> Desk<'_> {
        Desk { home: &self.home, log: &self.log, engine: &self.engine, twins: &self.twins }
    }
}

/// Starts answering. It must come before the gateway tells its starter that it listens.
pub(in crate::gateway) fn listen(gateway: &Arc<Gateway>) -> io::Result<()> {
    launchers::tree::remove(&gateway.home.store().join(SOCKET))?;
    let listener = socket::listen(&gateway.home.store(), SOCKET)?;
    listener.set_nonblocking(true)?;
    tokio::spawn(accept(gateway.clone(), UnixListener::from_std(listener)?));
    super::mend_hooks(&gateway.home);
    Ok(())
}

async fn accept(gateway: Arc<Gateway>, listener: UnixListener) {
    loop {
        let (stream, _) = watch::patiently(|| listener.accept()).await;
        if stream.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw()) {
            let (gateway, in_use) = (gateway.clone(), gateway.in_use());
            tokio::spawn(async move { (super::serve(gateway, stream).await, in_use).0 });
        }
    }
}

/// `None` if no gateway listens.
pub fn connect(home: &Home, patience: Duration) -> io::Result<Option<Stream>> {
    let stream = match socket::connect(&home.store(), SOCKET) {
        Err(error) if socket::is_absent(&error) => return Ok(None),
        result => result?,
    };
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    if !peer::is_this_user(&stream)? {
        return Err(io::Error::other("another user is listening on the gateway's socket"));
    }
    Ok(Some(stream))
}

pub fn start(home: &Home) -> Result<(), GatewayError> {
    client::ensure_running(home).map(drop)
}

#[cfg(target_os = "linux")]
mod peer {
    use rustix::net::sockopt::socket_peercred;

    use super::*;

    pub fn is_this_user(stream: &Stream) -> io::Result<bool> {
        Ok(socket_peercred(stream)?.uid == geteuid())
    }
}

#[cfg(not(target_os = "linux"))]
mod peer {
    use super::*;

    /// Tokio is the only dependency that asks for credentials on every Unix.
    pub fn is_this_user(stream: &Stream) -> io::Result<bool> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _entered = runtime.enter();
        stream.set_nonblocking(true)?;
        let peer = tokio::net::UnixStream::from_std(stream.try_clone()?)?.peer_cred()?;
        stream.set_nonblocking(false)?;
        Ok(peer.uid() == geteuid().as_raw())
    }
}
