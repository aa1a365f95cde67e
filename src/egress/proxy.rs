//! Speaks HTTP to the sandbox: CONNECT tunnels, and plain requests with a full URL.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::dial::{Carrying, Outside};
use super::problem::{Body, Problem, whole};
use super::relay::{self, Relay};
use super::{Destination, Network, lock, ssh, tunnel};

/// Until it has asked for something, a connection only takes one of the sandbox's places.
const FIRST_HEAD_TIMEOUT: Duration = Duration::from_secs(15);

/// One connection from the sandbox.
struct Client {
    network: Arc<Network>,
    /// The tunnel that this connection is about to become.
    tunnel: Mutex<Option<(OnUpgrade, FarEnd)>>,
    relay: Relay,
}

enum FarEnd {
    Server(Outside),
    Git(ssh::Session),
}

pub async fn serve(network: Arc<Network>, inside: TcpStream) {
    let _ = inside.set_nodelay(true);
    let relay = Relay::plain(network.clone());
    let client = Client { network, tunnel: Mutex::default(), relay };
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        Box::pin(async { client.answer(request).await.or_else(Problem::into_reply) })
    });
    {
        let serving = relay::http1().serve_connection(TokioIo::new(inside), service);
        let mut serving = serving.with_upgrades();
        let is_unfinished = timeout(FIRST_HEAD_TIMEOUT, &mut serving).await.is_err();
        if is_unfinished && has_asked.load(Ordering::Relaxed) {
            let _ = serving.await;
        }
    }

    let Some((upgrade, far_end)) = lock(&client.tunnel).take() else {
        return client.relay.carry_upgraded().await;
    };
    drop(client);
    let Ok(Ok(parts)) = upgrade.await.map(|it| it.downcast::<TokioIo<TcpStream>>()) else { return };
    let early = parts.read_buf.to_vec();
    drop(parts.read_buf);
    match far_end {
        FarEnd::Server(outside) => tunnel::carry(parts.io.into_inner(), early, outside).await,
        FarEnd::Git(session) => Box::pin(session.carry(parts.io.into_inner(), early)).await,
    }
}

/// Serves a connection to a port that stands for the same port of the host's loopback.
pub async fn serve_host_port(network: Arc<Network>, inside: TcpStream, port: u16) {
    let _ = inside.set_nodelay(true);
    match network.dial(&Destination::on_loopback(port), "host-port", Carrying::Anything).await {
        Ok(outside) => tunnel::carry(inside, Vec::new(), outside).await,
        Err(refusal) => network.tell_agent(&refusal),
    }
}

impl Client {
    async fn answer(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Problem> {
        let is_tunnel = request.method() == Method::CONNECT;
        let authority = request.uri().authority().filter(|_| is_tunnel || is_http(request.uri()));
        let authority = authority.ok_or(Problem::NotForProxy)?.as_str();
        let authority = authority.rsplit_once('@').map_or(authority, |(_, rest)| rest);
        let destination = Destination::parse(authority, if is_tunnel { 443 } else { 80 })?;
        if is_tunnel {
            let (network, headers) = (&self.network, request.headers());
            let far_end = if headers.contains_key(launchers::ssh::COMMAND_HEADER) {
                FarEnd::Git(Box::pin(network.start_ssh(&destination, headers)).await?)
            } else {
                let dialled = network.dial(&destination, "CONNECT", Carrying::Anything).await;
                FarEnd::Server(dialled.inspect_err(|refusal| network.tell_agent(refusal))?)
            };
            *lock(&self.tunnel) = Some((hyper::upgrade::on(request), far_end));
            return Ok(Response::new(whole("")));
        }
        // The host that was judged, whatever the header said: a server may serve many.
        let host = HeaderValue::from_str(authority).map_err(|_| Problem::NotForProxy)?;
        request.headers_mut().insert(header::HOST, host);
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        Box::pin(self.relay.forward(request, &destination)).await
    }
}

fn is_http(uri: &Uri) -> bool {
    matches!(uri.scheme_str(), Some("http" | "ws"))
}
