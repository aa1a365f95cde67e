//! Ends a tunnel's TLS, for a host that a credential is bound to, and relays its requests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::dial::Outside;
use super::opening::{MAX_HEAD_BYTES, Opening, check_name};
use super::problem::{Body, Problem};
use super::relay::{self, HEAD_TIMEOUT, HTTP1, HTTP2, Relay};
use super::{Destination, Network};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

pub async fn serve(inside: impl Stream, opening: Opening, outside: Outside) {
    let (network, destination) = (outside.link.network.clone(), outside.link.destination().clone());
    let Opening::Tls { name, protocols } = opening else {
        serve_requests(inside, Relay::adopting(outside, None).await, &destination).await;
        return;
    };
    // Behind a host port, the client's name for the host is the one that certificates have.
    let name = name.unwrap_or_else(|| destination.name());
    let offers_http2 = protocols.iter().any(|protocol| protocol == HTTP2);
    // The server chooses the protocol first, so that both sides speak the same one.
    let relay = Relay::adopting(outside, Some((name.clone(), offers_http2))).await;
    let protocol = if relay.is_http2() { HTTP2 } else { HTTP1 };
    let protocol = protocols.into_iter().filter(|offered| offered == protocol).collect();

    let config = match network.authority() {
        Ok(authority) => authority.identity(&name, protocol).map_err(|error| error.to_string()),
        Err(refusal) => Err(refusal.to_string()),
    };
    let config = match config {
        Ok(config) => config,
        Err(cause) => return warn(&network, &destination, &cause),
    };
    match timeout(HEAD_TIMEOUT, TlsAcceptor::from(config).accept(inside)).await {
        Ok(Ok(inside)) => {
            // Node and Bun look at the certificate only after the handshake.
            if !serve_requests(inside, relay, &destination).await
                && issues_logins(&network, &destination)
            {
                report_rejection(&network, &destination, &io::Error::other("it asked for nothing"));
            }
        }
        Ok(Err(error)) => report_rejection(&network, &destination, &error),
        Err(_) => {}
    }
}

/// Says whether there were any.
async fn serve_requests(inside: impl Stream, relay: Relay, destination: &Destination) -> bool {
    let (relay, destination) = (Arc::new(relay), Arc::new(destination.clone()));
    let is_used = AtomicBool::new(false);
    let service = service_fn(|request| {
        is_used.store(true, Ordering::Relaxed);
        let (relay, destination) = (relay.clone(), destination.clone());
        async move { answer(&relay, &destination, request).await.or_else(Problem::into_reply) }
    });
    let inside = TokioIo::new(inside);
    if relay.is_http2() {
        let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        builder.max_header_list_size(MAX_HEAD_BYTES as u32);
        let _ = builder.serve_connection(inside, service).await;
    } else {
        let _ = relay::http1().serve_connection(inside, service).with_upgrades().await;
        relay.carry_upgraded().await;
    }
    is_used.into_inner()
}

async fn answer(
    relay: &Relay,
    destination: &Destination,
    request: Request<Incoming>,
) -> Result<Response<Body>, Problem> {
    if request.method() == Method::CONNECT {
        return Err(Problem::NotForProxy);
    }
    // A shared front end would take the secret to whichever customer these name.
    let hosts = request.headers().get_all(HOST).iter().map(|it| it.to_str().unwrap_or("?"));
    let mut names = hosts.chain(request.uri().authority().map(|it| it.as_str()));
    if let Err(refusal) = names.try_for_each(|name| check_name(destination, name)) {
        return Err(relay.network.refuse(destination, request.method().as_str(), refusal).into());
    }
    relay.forward(request, destination).await
}

/// Some clients say why they leave, and others only hang up on seeing the certificate.
fn report_rejection(network: &Network, destination: &Destination, error: &io::Error) {
    let keeps_login = network.confided().is_ok_and(|it| it.vault.keeps_login_for(destination));
    let remedy = match keeps_login {
        true => {
            "If it cannot, run the sandbox with `--login-inside`, which keeps the login where the \
             agent can read it."
        }
        false => "Nothing was sent to the host.",
    };
    let text = format!(
        "A client left its TLS connection to {destination} ({error}), most likely because it \
         rejects DefenseClaw's certificate. Secrets for that host stay outside the sandbox, so the \
         client must trust the roots in $SSL_CERT_FILE. {remedy}"
    );
    // A client that merely no longer needs the connection hangs up in the same way.
    if error.kind() == io::ErrorKind::InvalidData || issues_logins(network, destination) {
        warn(network, destination, &text);
    }
}

fn issues_logins(network: &Network, destination: &Destination) -> bool {
    network.confided().is_ok_and(|it| it.vault.issues_logins(destination))
}

fn warn(network: &Network, destination: &Destination, text: &str) {
    network.warn("certificate", destination.to_string(), text);
}
