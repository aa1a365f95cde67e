//! Serves one running sandbox: takes over its listening sockets, and answers on them until it ends.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use launchers::wire::{Request, handover};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};

use super::keeper::{self, Keeper};
use super::pairing::Pairing;
use super::protocol::Notice;
use super::server::Gateway;
use super::silence::{self, Silence};
use super::tidings::Tidings;
use super::{hooks, lock, overseer};
use crate::audit::{AuditError, Event, Kind};
use crate::egress::{Network, proxy};
use crate::policy::Response;
use crate::sandbox::door::{self, Door, Instance};
use crate::sandbox::drivers::Manner;
use crate::sandbox::{Folder, Name, Record, SandboxError, lifecycle};
use crate::workspace::guard::Guard;

/// Past these, a sandbox's further calls and connections wait their turn.
const MAX_HOOKS: usize = 128;
const MAX_CONNECTIONS: usize = 4096;
const HANDOVER_PATIENCE: Duration = Duration::from_secs(10);
/// Gives the command that ran a temporary sandbox the first chance to delete it.
const DISCARD_DELAY: Duration = Duration::from_secs(1);

pub struct Watched {
    pub gateway: Arc<Gateway>,
    pub folder: Folder,
    pub record: Record,
    pub pairing: Mutex<Pairing>,
    pub silence: Mutex<Silence>,
    pub network: Arc<Network>,
    pub tidings: Mutex<Tidings>,
    /// One permit for each byte of hook payload that may be in memory.
    pub payload_budget: Semaphore,
    pub keeper: Keeper,
    pub han_turns: Semaphore,
}

/// Takes the sandbox off the gateway's list when its task ends, however that happens.
struct Claim(Arc<Gateway>, Instance);

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.0.watched).remove(&self.1);
        lock(&self.0.networks).remove(&self.1);
    }
}

/// Starts serving the sandbox, unless that is already so. One that has stopped needs nothing.
pub async fn ensure(gateway: &Arc<Gateway>, folder: Folder) -> Result<(), SandboxError> {
    let Ok(instance) = door::instance(&folder) else { return Ok(()) };
    if lock(&gateway.watched).insert(instance, folder.name.clone()).is_some() {
        return Ok(());
    }
    let claim = Claim(gateway.clone(), instance);
    // Before the door is tried: while we have the guard, the sandbox cannot be started anew.
    let for_guard = folder.clone();
    let guard = spawn_blocking(move || Guard::take_over(&for_guard.home, for_guard.path())).await;
    let guard = guard.map_err(io::Error::other)?.map_err(io::Error::other)?;
    let is_current = door::instance(&folder).is_ok_and(|now| now == instance);
    let Some(door) = Door::open(&folder)?.filter(|_| is_current) else {
        drop(guard);
        spawn_blocking(move || lifecycle::discard_if_spent(&folder));
        return Ok(());
    };
    let record = folder.read()?;
    door.send(&Request::Listen)?;
    let silent = |source| SandboxError::Silent { name: folder.name.clone(), source };
    let (mut stream, sockets) = take_sockets(door).await.map_err(silent)?;

    let sandbox = Arc::new(Watched {
        gateway: gateway.clone(),
        folder: folder.clone(),
        network: overseer::network_of(gateway, &folder, &record),
        tidings: Mutex::default(),
        record,
        pairing: Mutex::default(),
        silence: Mutex::default(),
        payload_budget: Semaphore::new(hooks::PAYLOAD_BUDGET),
        keeper: Keeper::new(guard),
        han_turns: Semaphore::new(super::han::TURNS),
    });
    keeper::begin(&sandbox);
    let mut served = lock(&gateway.served);
    served.retain(|_, sandbox| sandbox.strong_count() > 0);
    served.insert(folder.name.clone(), Arc::downgrade(&sandbox));
    drop(served);
    let services = sandbox.start_services(sockets).map_err(silent)?;
    lock(&gateway.networks).insert(instance, sandbox.network.clone());
    let in_use = gateway.in_use();
    tokio::spawn(async move {
        let _ = stream.read_u8().await;
        drop((services, claim));
        // If it fails, the next command that needs the sandbox tries again and says why.
        let _ = keeper::conclude(&sandbox).await;
        if sandbox.record.temporary {
            tokio::time::sleep(DISCARD_DELAY).await;
            let _ = spawn_blocking(move || lifecycle::discard_if_spent(&sandbox.folder)).await;
        }
        drop(in_use);
    });
    Ok(())
}

pub async fn settle(gateway: &Arc<Gateway>, name: &Name) -> Result<(), String> {
    let find = || lock(&gateway.served).get(name).and_then(Weak::upgrade);
    if find().is_none() {
        ensure(gateway, Folder::of(&gateway.home, name))
            .await
            .map_err(|error| error.to_string())?;
    }
    match find() {
        Some(sandbox) => keeper::settle(&sandbox).await,
        None => Ok(()),
    }
}

async fn take_sockets(door: Door) -> io::Result<(UnixStream, Vec<OwnedFd>)> {
    door.stream.set_nonblocking(true)?;
    let stream = UnixStream::from_std(door.stream)?;
    let receiving = stream.async_io(Interest::READABLE, || handover::receive(&stream));
    let sockets = tokio::time::timeout(HANDOVER_PATIENCE, receiving).await??;
    sockets.iter().try_for_each(|socket| rustix::io::ioctl_fionbio(socket, true))?;
    Ok((stream, sockets))
}

/// Tries until it works. Accepting fails when descriptors run out, and they come back.
pub async fn patiently<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

impl Watched {
    pub fn record(&self, event: &Event) -> Result<(), AuditError> {
        self.gateway.log.record(self.record.name.as_str(), &self.record.id, event)
    }

    /// Records a sign that the agent has got round its hooks, and stops the sandbox if the pack says so.
    pub async fn raise_alarm(&self, rule: &str, subject: &str, what: &str, response: Response) {
        let name = &self.record.name;
        let text = match response {
            Response::Alert => what.to_owned(),
            Response::Stop => {
                format!("{what} The {} pack stops {name} for that.", self.record.resolved.pack)
            }
        };
        // The alarm goes ahead even if the log cannot be written.
        let _ = self.record(&Event::allowed(Kind::Alert, rule, subject).denied(rule, &text));
        self.gateway.audience.tell(name, &Notice::Alert(text));
        if response == Response::Stop {
            let folder = self.folder.clone();
            let _ = spawn_blocking(move || lifecycle::halt(&folder, Manner::Forced)).await;
        }
    }

    /// Dropping the set ends the services, and every connection that they have.
    fn start_services(self: &Arc<Self>, sockets: Vec<OwnedFd>) -> io::Result<JoinSet<()>> {
        let mut sockets = sockets.into_iter();
        let mut next =
            || sockets.next().ok_or_else(|| io::Error::other("it is of another version"));
        let mut services = JoinSet::new();
        services.spawn(keeper::listen(self.clone()));
        services.spawn(self.clone().serve_hooks(UnixListener::from_std(next()?.into())?));

        services.spawn(self.network.clone().tend());
        services.spawn(silence::listen(self.clone(), self.network.model_meter.clone()));
        let for_proxy = self.network.clone();
        let proxy = move |stream| proxy::serve(for_proxy.clone(), stream);
        services.spawn(serve_port(listener(next()?)?, proxy));
        for &port in &self.record.options.host_ports {
            let network = self.network.clone();
            let forward = move |stream| proxy::serve_host_port(network.clone(), stream, port);
            services.spawn(serve_port(listener(next()?)?, forward));
        }
        for &port in &self.record.options.published {
            services.spawn(super::publish::serve(self.folder.clone(), port));
        }
        Ok(services)
    }

    async fn serve_hooks(self: Arc<Self>, listener: UnixListener) {
        let mut calls = JoinSet::new();
        loop {
            make_room(&mut calls, MAX_HOOKS).await;
            let (stream, _) = patiently(|| listener.accept()).await;
            calls.spawn(hooks::serve(self.clone(), stream));
        }
    }
}

pub async fn serve_port<F>(port: AsyncFd<OwnedFd>, serve: impl Fn(TcpStream) -> F + Send + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    // Many sandboxes make no connection, and need no thread for one.
    drop(port.readable().await);
    let socket = port.into_inner();
    super::carrier::run(async move {
        let port = patiently(|| async { listener(socket.try_clone()?) }).await;
        let mut connections = JoinSet::new();
        loop {
            make_room(&mut connections, MAX_CONNECTIONS).await;
            let stream = patiently(|| accept(&port)).await;
            connections.spawn(serve(stream));
        }
    })
    .await;
}

#[expect(
    deprecated,
    reason = "its hazard is a descriptor that is closed elsewhere, and this is owned"
)]
pub fn listener(socket: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    crate::egress::stop_pacing(&socket);
    AsyncFd::new(socket)
}

/// A relay's listener is a Unix socket, which no other user can reach. Its connections read, write
/// and splice as TCP's do, and have no address.
async fn accept(listener: &AsyncFd<OwnedFd>) -> io::Result<TcpStream> {
    let socket = listener.async_io(Interest::READABLE, crate::socket::accept).await?;
    TcpStream::from_std(socket.into())
}

async fn make_room<T: 'static>(tasks: &mut JoinSet<T>, limit: usize) {
    while tasks.try_join_next().is_some() {}
    if tasks.len() >= limit {
        tasks.join_next().await;
    }
}
