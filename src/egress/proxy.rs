//! Speaks HTTP to the sandbox: CONNECT tunnels, and plain requests with a full URL.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_util::io::{InspectReader, InspectWriter};

use super::{Destination, Dialer, Outside, Refusal, splice};

const HEADER_TIMEOUT: Duration = Duration::from_secs(60);

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// One connection from the sandbox.
struct Client {
    dialer: Arc<Dialer>,
    /// The far end of the tunnel that this connection is about to become.
    tunnel: Mutex<Option<Outside>>,
    /// The server of the last plain request, for the next one to use.
    server: Mutex<Option<(Destination, SendRequest<Incoming>)>>,
}

pub async fn serve(dialer: Arc<Dialer>, inside: TcpStream) {
    let _ = inside.set_nodelay(true);
    let client = Arc::new(Client { dialer, tunnel: Mutex::default(), server: Mutex::default() });
    let answering = client.clone();
    let service = service_fn(move |request| {
        let client = answering.clone();
        Box::pin(async move {
            Ok::<_, Infallible>(client.answer(request).await.unwrap_or_else(Problem::into_reply))
        })
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .half_close(true)
        .serve_connection(TokioIo::new(inside), service);
    let Ok(parts) = connection.without_shutdown().await else { return };
    let Some(mut outside) = client.tunnel.lock().await.take() else { return };
    let inside = parts.io.into_inner();
    // A client may send its first bytes without waiting for our reply.
    if outside.stream.write_all(&parts.read_buf).await.is_ok() {
        drop(parts.read_buf);
        let _ = splice::join(&inside, &outside).await;
    }
}

/// Serves a connection to a port that stands for the same port of the host's loopback.
pub async fn serve_host_port(dialer: Arc<Dialer>, inside: TcpStream, port: u16) {
    let _ = inside.set_nodelay(true);
    let destination = Destination { host: url::Host::Ipv4(Ipv4Addr::LOCALHOST), port };
    if let Ok(outside) = dialer.dial(&destination, "host-port").await {
        let _ = splice::join(&inside, &outside).await;
    }
}

impl Client {
    async fn answer(&self, request: Request<Incoming>) -> Result<Reply, Problem> {
        let is_tunnel = request.method() == Method::CONNECT;
        let authority = request.uri().authority().filter(|_| is_tunnel || is_http(request.uri()));
        let authority = authority.ok_or(Problem::NotForProxy)?.as_str();
        let authority = authority.rsplit_once('@').map_or(authority, |(_, rest)| rest).to_owned();
        let destination = Destination::parse(&authority, if is_tunnel { 443 } else { 80 })?;
        if is_tunnel {
            *self.tunnel.lock().await = Some(self.dialer.dial(&destination, "CONNECT").await?);
            return Ok(Response::new(Either::Right(Full::default())));
        }
        self.forward(request, destination, &authority).await
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        destination: Destination,
        authority: &str,
    ) -> Result<Reply, Problem> {
        let path = request.uri().path_and_query().cloned();
        *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
        remove_hop_headers(request.headers_mut());
        // The host that was judged, whatever the header said: a server may serve many.
        let host = HeaderValue::from_str(authority).map_err(|_| Problem::NotForProxy)?;
        request.headers_mut().insert(header::HOST, host);

        let mut last = self.server.lock().await;
        let mut open = last.take().filter(|(known, _)| *known == destination).map(|(_, open)| open);
        if let Some(server) = &mut open
            && server.ready().await.is_err()
        {
            open = None;
        }
        let mut server = match open {
            Some(server) => server,
            None => {
                let Outside { stream, meter } =
                    self.dialer.dial(&destination, request.method().as_str()).await?;
                let sent = meter.clone();
                let stream = InspectWriter::new(stream, move |bytes| sent.add_sent(bytes.len()));
                let stream =
                    InspectReader::new(stream, move |bytes| meter.add_received(bytes.len()));
                let (server, connection) = handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                server
            }
        };
        let mut response = server.send_request(request).await?;
        *last = Some((destination, server));
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }
}

fn is_http(uri: &Uri) -> bool {
    uri.scheme() == Some(&hyper::http::uri::Scheme::HTTP)
}

/// Removes the headers that describe one connection and not the message.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> =
        listed.flat_map(|list| list.split(',')).map(|n| n.trim().to_owned()).collect();
    let fixed = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"];
    for name in listed.iter().map(String::as_str).chain(fixed) {
        headers.remove(name);
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("This is DefenseClaw's proxy. It takes CONNECT, and requests for a full http:// URL.")]
    NotForProxy,
    #[error("DefenseClaw refused the request: {0}.")]
    Destination(#[from] super::DestinationError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("The server's reply was cut or malformed: {0}.")]
    Server(#[from] hyper::Error),
}

impl Problem {
    fn into_reply(self) -> Reply {
        let mut reply = Response::new(Either::Right(Full::from(format!("{self}\n"))));
        *reply.status_mut() = match self {
            Self::NotForProxy | Self::Destination(_) => StatusCode::BAD_REQUEST,
            Self::Server(_) | Self::Refused(Refusal::Unreachable(..)) => StatusCode::BAD_GATEWAY,
            Self::Refused(_) => StatusCode::FORBIDDEN,
        };
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        reply.headers_mut().insert(header::CONTENT_TYPE, text);
        reply
    }
}
