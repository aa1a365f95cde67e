//! Judges a destination, records the verdict, and connects to the address that was judged.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::address::{is_metadata, is_public};
use super::allow::Reach;
use super::link::Link;
use super::outbound::{connect, resolve};
use super::problem::Refusal;
use super::ruling::{Admission, Concern, OPEN, Ruling, UNLISTED};
use super::upstream::{Proxy, Unusable};
use super::{Destination, Network, Topic};
use crate::audit::{Event, Kind};

/// Behind a company's proxy, public names often have no answer here, and the proxy looks them up.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

/// What the connection is going to carry.
#[derive(Clone, Copy, PartialEq)]
pub enum Carrying {
    Anything,
    /// An upstream proxy takes these as they are, and may refuse a tunnel to their port.
    PlainRequests,
}

/// The far side of one of the sandbox's connections.
pub struct Outside {
    pub stream: TcpStream,
    pub link: Arc<Link>,
    /// The upstream proxy, if that is who will read the requests.
    pub forwarder: Option<Proxy>,
}

impl Network {
    /// `how` says in the log how the sandbox asked.
    pub(super) async fn dial(
        self: &Arc<Self>,
        destination: &Destination,
        how: &str,
        carrying: Carrying,
    ) -> Result<Outside, Refusal> {
        let refuse = |refusal| self.refuse(destination, how, refusal);
        let unreachable = |error| self.unreachable(destination, error);
        // Before any lookup, because a name can carry data out by itself.
        let mut admission = self.admit(destination).await.map_err(refuse)?;

        let proxy = match self.setup.allow_list.is_host_port(destination) {
            true => None,
            false => {
                self.confided()?.outbound.proxy_for(destination, carrying).map_err(unreachable)?
            }
        };
        let resolved = match proxy {
            Some(_) => {
                timeout(LOOKUP_BEHIND_PROXY, resolve(destination)).await.unwrap_or(Ok(Vec::new()))
            }
            None => resolve(destination).await,
        };
        let addresses = resolved.as_deref().unwrap_or_default();
        if let Err(refusal) = vet(destination, admission.reach, addresses) {
            if admission.rule != OPEN {
                return Err(refuse(refusal));
            }
            // It may be the download host of a company's mirror, which nothing has needed yet.
            self.overseer.learn(destination, &self.confided()?.outbound).await;
            admission = self.admit(destination).await.map_err(refuse)?;
            vet(destination, admission.reach, addresses).map_err(refuse)?;
        }
        let event = Event::allowed(Kind::Connection, how, destination.to_string());
        self.record_admission(Event { rule: Some(admission.rule), ..event }).await?;

        let stream = match (&proxy, carrying) {
            (None, _) => connect(resolved.map_err(unreachable)?).await,
            (Some(proxy), Carrying::Anything) => Box::pin(proxy.tunnel_to(destination)).await,
            (Some(proxy), Carrying::PlainRequests) => Box::pin(proxy.connect()).await,
        };
        let forwarder = proxy.filter(|_| carrying == Carrying::PlainRequests);
        let stream = stream.map_err(unreachable)?;
        Ok(Outside { stream, link: Link::open(self, destination, admission.limits), forwarder })
    }

    pub(super) fn unreachable(&self, destination: &Destination, error: io::Error) -> Refusal {
        if error.get_ref().is_some_and(|cause| cause.is::<Unusable>()) {
            self.warn(
                "upstream proxy",
                error.to_string(),
                &format!("A connection failed: {error}."),
            );
        }
        Refusal::Unreachable(destination.clone(), error)
    }

    pub(super) async fn admit(&self, destination: &Destination) -> Result<Admission, Refusal> {
        let mut ruling = self.rule_on(destination);
        if matches!(&ruling, Ruling::Ask(concern) if concern.rule == UNLISTED) {
            self.overseer.learn(destination, &self.confided()?.outbound).await;
            ruling = self.rule_on(destination);
        }
        if let Ruling::Ask(concern) = ruling {
            let is_moot = || !matches!(self.rule_on(destination), Ruling::Ask(_));
            Box::pin(self.obtain_consent(Topic::Connection, destination, concern, is_moot)).await?;
            ruling = self.rule_on(destination);
        }
        match ruling {
            Ruling::Admit(admission) => Ok(admission),
            Ruling::Ask(concern) | Ruling::Refuse(concern) => Err(Refusal::Judged(concern)),
        }
    }
}

/// Every answer must pass, for any of them may be the one that is dialled.
fn vet(destination: &Destination, reach: Reach, addresses: &[SocketAddr]) -> Result<(), Refusal> {
    for address in addresses.iter().map(SocketAddr::ip) {
        let admitting = match reach {
            _ if is_metadata(address) && destination.address().is_none() => {
                let exact = SocketAddr::new(address, destination.port);
                format!("Only that address can be admitted, with `--allow {exact}`.")
            }
            Reach::PublicAddresses if !is_public(address) || is_own(address) => {
                format!("To admit it, the user can run the sandbox with `--allow {destination}`.")
            }
            _ => continue,
        };
        let what = format!(
            "{destination}, which resolves to {address}, an address of this machine or a private \
             network."
        );
        return Err(Refusal::Judged(Concern::new("private address", what, admitting)));
    }
    Ok(())
}

/// Whether this machine has the address. Connecting a UDP socket picks a route, and sends nothing.
fn is_own(address: IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect((address, 9)).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}
