//! Judges a destination, records the verdict, and connects to the address that was judged.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::address::is_public;
use super::allow::{AllowList, Allowed, Reach};
use super::destination::Destination;
use super::meter::Meter;
use crate::audit::{AuditError, Event, Kind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address gets before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "DefenseClaw refused {0}, which is not on this sandbox's allow list. To admit it, the user \
         can run the sandbox with `--allow {0}`."
    )]
    Unlisted(Destination),
    #[error(
        "DefenseClaw refused {0}, which resolves to {1}, an address of this machine or a private \
         network. To admit it, the user can run the sandbox with `--allow {0}`."
    )]
    Private(Destination, IpAddr),
    #[error("DefenseClaw allows {0}, but could not reach it: {1}")]
    Unreachable(Destination, io::Error),
    #[error("DefenseClaw refused the connection because {0}")]
    Unrecorded(#[from] AuditError),
}

type Record = Box<dyn Fn(&Event) -> Result<(), AuditError> + Send + Sync>;

/// One sandbox's access to the network.
pub struct Dialer {
    pub allow_list: AllowList,
    pub record: Record,
    /// The hosts that serve the agent's model, and the count of their traffic.
    pub model_hosts: Vec<Allowed>,
    pub model_meter: Arc<Meter>,
}

/// The far side of one of the sandbox's connections.
pub struct Outside {
    pub stream: TcpStream,
    pub meter: Arc<Meter>,
}

impl Dialer {
    /// `how` says in the log how the sandbox asked.
    pub async fn dial(&self, destination: &Destination, how: &str) -> Result<Outside, Refusal> {
        let mut event = Event::allowed(Kind::Connection, how, destination.to_string());
        let unreachable = |error| Refusal::Unreachable(destination.clone(), error);
        let refuse = |event: Event, rule, refusal: Refusal| {
            (self.record)(&event.denied(rule, &refusal))?;
            Err(refusal)
        };

        // Before any lookup, because a name can carry data out by itself.
        let Some((reach, rule)) = self.allow_list.admit(destination) else {
            return refuse(event, "unlisted", Refusal::Unlisted(destination.clone()));
        };
        let resolved = resolve(destination).await;
        let mut addresses = resolved.iter().flatten().map(SocketAddr::ip);
        if reach == Reach::PublicAddresses
            && let Some(private) = addresses.find(|&ip| !is_public(ip) || is_own(ip))
        {
            return refuse(
                event,
                "private address",
                Refusal::Private(destination.clone(), private),
            );
        }
        event.rule = Some(rule.into());
        (self.record)(&event)?;

        let connecting = timeout(CONNECT_TIMEOUT, connect(resolved.map_err(unreachable)?));
        let stream =
            connecting.await.unwrap_or_else(|late| Err(late.into())).map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let is_model = self.model_hosts.iter().any(|host| host.reach(destination).is_some());
        Ok(Outside {
            stream,
            meter: if is_model { self.model_meter.clone() } else { Arc::default() },
        })
    }
}

async fn resolve(destination: &Destination) -> io::Result<Vec<SocketAddr>> {
    if let Some(address) = destination.address() {
        return Ok(vec![(address, destination.port).into()]);
    }
    Ok(tokio::net::lookup_host((destination.host.to_string(), destination.port)).await?.collect())
}

/// Whether this machine has the address. Connecting a UDP socket picks a route, and sends nothing.
fn is_own(address: IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect((address, 9)).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}

/// The first connection to succeed, so that a broken IPv6 route costs a moment and not a timeout.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if let [only] = addresses[..] {
        return TcpStream::connect(only).await;
    }
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(failure),
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Err(_) => {}
        }
    }
}
