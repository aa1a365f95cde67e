//! Passes a client's requests to their server, with stand-ins swapped, and streams the replies back.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::credentials::{Echoes, websocket};
use super::dial::{Carrying, Outside};
use super::intercept::Stream;
use super::link::{Link, Metered};
use super::opening::MAX_HEAD_BYTES;
use super::problem::{Body, Failure, Problem, Refusal};
use super::upstream::Proxy;
use super::{Destination, Network, Pending, lock};

pub const HTTP1: &[u8] = b"http/1.1";
pub const HTTP2: &[u8] = b"h2";
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

/// How we take HTTP/1 requests from the sandbox.
pub fn http1() -> hyper::server::conn::http1::Builder {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).auto_date_header(false);
    builder.max_buf_size(MAX_HEAD_BYTES).half_close(true).preserve_header_case(true);
    builder
}

/// Serves one connection from the sandbox.
pub struct Relay {
    pub network: Arc<Network>,
    /// The name to verify, if the server is spoken to over TLS.
    tls_name: Option<String>,
    is_http2: bool,
    /// The server of the last request, for the next one to use.
    server: tokio::sync::Mutex<Option<Server>>,
    upgrade: Mutex<Option<Upgrade>>,
}

struct Server {
    sender: Sender,
    /// Gone when the connection is.
    link: std::sync::Weak<Link>,
    forwarder: Option<Proxy>,
    has_served: bool,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

/// Both sides of a connection that has stopped speaking HTTP, as for a WebSocket.
struct Upgrade {
    inside: OnUpgrade,
    outside: OnUpgrade,
    link: Arc<Link>,
    echoes: Echoes,
}

impl Relay {
    pub fn plain(network: Arc<Network>) -> Self {
        let (server, upgrade) = Default::default();
        Self { network, tls_name: None, is_http2: false, server, upgrade }
    }

    /// Takes over a tunnel's far side. `tls` has the server's name, and whether to offer HTTP/2.
    pub async fn adopting(outside: Outside, tls: Option<(String, bool)>) -> Self {
        let (tls_name, offers_http2) = tls.unzip();
        let mut relay = Self { tls_name, ..Self::plain(outside.link.network.clone()) };
        let offers: &[_] = if offers_http2 == Some(true) { &[HTTP2, HTTP1] } else { &[HTTP1] };
        // After a failure the first request tries again, and so has a reply to put the cause in.
        let server = relay.greet(outside, offers).await.ok();
        relay.is_http2 = matches!(server, Some(Server { sender: Sender::Http2(_), .. }));
        relay.server = server.into();
        relay
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2
    }

    pub async fn forward(
        &self,
        mut request: Request<Incoming>,
        destination: &Destination,
    ) -> Result<Response<Body>, Problem> {
        let wants_upgrade = request.headers().contains_key(header::UPGRADE);
        let inside = wants_upgrade.then(|| hyper::upgrade::on(&mut request));
        remove_hop_headers(request.headers_mut(), wants_upgrade);

        let mut last = self.server.lock().await;
        let (mut server, link) = match Server::if_usable(last.take(), destination).await {
            Some(usable) => usable,
            None => self.connect(destination, request.method().as_str()).await?,
        };
        link.clear_upload(request.body().size_hint().lower()).await?;
        let vault = &self.network.confided()?.vault;
        let request = request.map(|body| body.map_err(Failure::from).boxed_unsync());
        let is_encrypted = self.tls_name.is_some();
        let (request, mut exchange) = vault.send(request, destination, is_encrypted).await?;
        let is_reused = std::mem::replace(&mut server.has_served, true);
        let is_trace = request.method() == Method::TRACE;
        let (replying, forwarder) = (server.send(request, destination)?, server.forwarder.clone());
        *last = Some(server);
        drop(last);

        let mut reply = match replying.await {
            Err(_) if is_reused => return Err(Problem::Stale),
            reply => reply?,
        };
        if let Some(proxy) = forwarder {
            if reply.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
                let cause = proxy.wants_login(reply.headers(), "HTTP_PROXY");
                return Err(self.network.unreachable(destination, cause).into());
            }
            // The proxy may have answered these by itself, and some then quote the whole request.
            if let Some(login) =
                proxy.authorization.filter(|_| is_trace || reply.status().as_u16() >= 400)
            {
                exchange.hide_login(&login);
            }
        }
        let inside = inside.filter(|_| reply.status() == StatusCode::SWITCHING_PROTOCOLS);
        remove_hop_headers(reply.headers_mut(), inside.is_some());
        if let Some(inside) = inside {
            let (outside, echoes) = (hyper::upgrade::on(&mut reply), exchange.echoes());
            *lock(&self.upgrade) = Some(Upgrade { inside, outside, link, echoes });
        }
        let reply = reply.map(|body| body.map_err(Failure::from).boxed_unsync());
        Ok(exchange.receive(reply).await?)
    }

    /// To be called when the client's connection has stopped speaking HTTP.
    pub async fn carry_upgraded(&self) {
        let Some(Upgrade { inside, outside, link, echoes }) = lock(&self.upgrade).take() else {
            return;
        };
        let Ok((inside, outside)) = tokio::try_join!(inside, outside) else { return };
        let carrying = websocket::carry(TokioIo::new(inside), TokioIo::new(outside), echoes);
        link.run(Box::pin(carrying)).await;
    }

    async fn connect(&self, to: &Destination, how: &str) -> Result<(Server, Arc<Link>), Refusal> {
        let carrying =
            if self.tls_name.is_some() { Carrying::Anything } else { Carrying::PlainRequests };
        let outside = self.network.dial(to, how, carrying).await?;
        let link = outside.link.clone();
        Ok((self.greet(outside, &[if self.is_http2 { HTTP2 } else { HTTP1 }]).await?, link))
    }

    async fn greet(&self, outside: Outside, protocols: &[&[u8]]) -> Result<Server, Refusal> {
        let Outside { stream, link, forwarder } = outside;
        let outbound = &self.network.confided()?.outbound;
        let stream = Metered::new(stream, link.clone());
        let greeting = async {
            let Some(name) = &self.tls_name else { return shake(stream, false, &link).await };
            let config = outbound.tls(protocols.iter().map(|it| it.to_vec()).collect())?;
            let name = name.clone().try_into().map_err(io::Error::other)?;
            let stream = TlsConnector::from(config).connect(name, stream).await?;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
            shake(stream, is_http2, &link).await
        };
        let sender = timeout(HEAD_TIMEOUT, greeting).await.unwrap_or_else(|late| Err(late.into()));
        let sender = sender.map_err(|it| Refusal::Unreachable(link.destination().clone(), it))?;
        Ok(Server { sender, link: Arc::downgrade(&link), forwarder, has_served: false })
    }
}

async fn shake(stream: impl Stream, is_http2: bool, link: &Arc<Link>) -> io::Result<Sender> {
    let (stream, link) = (TokioIo::new(stream), link.clone());
    let (sender, connection): (_, Pending<hyper::Result<()>>) = if is_http2 {
        let shaking = http2::handshake(link.tasks(), stream);
        let (sender, connection) = shaking.await.map_err(io::Error::other)?;
        (Sender::Http2(sender), Box::pin(connection))
    } else {
        let shaking = http1::Builder::new().preserve_header_case(true).handshake(stream);
        let (sender, connection) = shaking.await.map_err(io::Error::other)?;
        (Sender::Http1(sender), Box::pin(connection.with_upgrades()))
    };
    tokio::spawn(async move { link.run(connection).await });
    Ok(sender)
}

impl Server {
    async fn if_usable(last: Option<Self>, to: &Destination) -> Option<(Self, Arc<Link>)> {
        let mut server = last?;
        let link = server.link.upgrade().filter(|link| link.destination() == to)?;
        let ready = match &mut server.sender {
            Sender::Http1(sender) => sender.ready().await,
            Sender::Http2(sender) => sender.ready().await,
        };
        ready.ok().map(|()| (server, link))
    }

    fn send(
        &mut self,
        mut request: Request<Body>,
        destination: &Destination,
    ) -> Result<Pending<'static, hyper::Result<Response<Incoming>>>, Problem> {
        if let Some(proxy) = &self.forwarder {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            let uri = format!("http://{destination}{path}").parse();
            *request.uri_mut() = uri.map_err(|_| Problem::NotForProxy)?;
            let login = proxy.authorization.clone().map(|it| (header::PROXY_AUTHORIZATION, it));
            request.headers_mut().extend(login);
        }
        Ok(match &mut self.sender {
            Sender::Http1(sender) => Box::pin(sender.send_request(request)),
            Sender::Http2(sender) => Box::pin(sender.send_request(request)),
        })
    }
}

/// Removes the headers that describe one connection and not the message.
fn remove_hop_headers(headers: &mut HeaderMap, is_upgrade: bool) {
    let protocol = headers.get(header::UPGRADE).filter(|_| is_upgrade).cloned();
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|list| list.split(',')).map(|n| n.trim().to_lowercase()).collect();
    let fixed = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"];
    for name in listed.iter().map(String::as_str).chain(fixed).filter(|name| *name != "host") {
        headers.remove(name);
    }
    // In any other protocol, we could not see what is asked for or what comes back.
    if let Some(protocol) = protocol.filter(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        headers.insert(header::UPGRADE, protocol);
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}
