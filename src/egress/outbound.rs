//! How this machine reaches the network: directly or by the user's proxy, and with which roots.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Destination;
use super::dial::Carrying;
use super::roots::Roots;
use super::upstream::{Proxy, Unusable};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address gets before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// The proxy variables of the command that started the sandbox. They may hold a password.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProxySettings {
    pub http: String,
    pub https: String,
    pub exceptions: String,
}

impl ProxySettings {
    pub fn from_env() -> Self {
        let variable = |name: &str| {
            let values = [name.to_lowercase(), name.into()].map(|name| std::env::var(name).ok());
            values.into_iter().flatten().map(|it| it.trim().to_owned()).find(|it| !it.is_empty())
        };
        let proxy = |name| variable(name).or_else(|| variable("ALL_PROXY")).unwrap_or_default();
        let exceptions = variable("NO_PROXY").unwrap_or_default();
        Self { http: proxy("HTTP_PROXY"), https: proxy("HTTPS_PROXY"), exceptions }
    }
}

pub struct Outbound {
    pub settings: ProxySettings,
    /// `None` if a variable is not an address, in which case nothing may go round it.
    matcher: Option<Matcher>,
    /// The exceptions that name a port, which the matcher does not know.
    exact_exceptions: Vec<Destination>,
    pub roots: Roots,
    tls: OnceLock<Result<ClientConfig, rustls::Error>>,
}

impl Outbound {
    pub fn new(settings: ProxySettings, roots: Roots) -> Self {
        let exceptions = settings.exceptions.split([',', ' ']).filter(|it| !it.is_empty());
        let domains = exceptions.clone().map(|it| it.strip_prefix("*.").unwrap_or(it));
        let builder = Matcher::builder().http(&*settings.http).https(&*settings.https);
        let matcher = builder.no(domains.collect::<Vec<_>>().join(",")).build_strict().ok();
        let exact_exceptions = exceptions.filter_map(|it| Destination::parse(it, 0).ok()).collect();
        Self { settings, matcher, exact_exceptions, roots, tls: OnceLock::new() }
    }

    pub(super) fn proxy_for(
        &self,
        to: &Destination,
        carrying: Carrying,
    ) -> io::Result<Option<Proxy>> {
        if self.settings.http.is_empty() && self.settings.https.is_empty()
            || self.exact_exceptions.contains(to)
        {
            return Ok(None);
        }
        let is_plain = carrying == Carrying::PlainRequests || to.port == 80;
        let uri = format!("{}://{to}", if is_plain { "http" } else { "https" });
        let uri: Uri = uri.parse().map_err(io::Error::other)?;
        let Some(found) = self.matcher.as_ref().ok_or(Unusable::Address)?.intercept(&uri) else {
            return Ok(None);
        };
        let scheme = found.uri().scheme_str().unwrap_or_default();
        let port = if scheme == "https" { 443 } else { 80 };
        let address = found.uri().authority().map(|it| Destination::parse(it.as_str(), port));
        let address = address.and_then(Result::ok).ok_or(Unusable::Address)?;
        let tls = match scheme {
            // To another machine, these names would mean that machine.
            _ if to.is_loopback() && !address.is_loopback() => return Ok(None),
            "http" => None,
            "https" => Some(self.tls(Vec::new())?),
            other => return Err(Unusable::Scheme(other.into()).into()),
        };
        Ok(Some(Proxy { address, tls, authorization: found.basic_auth().cloned() }))
    }

    /// For a client that speaks to the proxy by itself.
    pub fn proxy_url_for(&self, url: &url::Url) -> Option<String> {
        let is_plain = url.scheme() == "http";
        let carrying = if is_plain { Carrying::PlainRequests } else { Carrying::Anything };
        self.proxy_for(&super::Allowed::of_url(url)?.example(), carrying).ok()??;
        Some(if is_plain { &self.settings.http } else { &self.settings.https }.clone())
    }

    /// For servers that the proxy itself speaks TLS to. The roots are parsed at the first call.
    pub fn tls(&self, protocols: Vec<Vec<u8>>) -> io::Result<Arc<ClientConfig>> {
        let config = self.tls.get_or_init(|| {
            let mut store = RootCertStore::empty();
            let pem = self.roots.pem();
            store.add_parsable_certificates(
                CertificateDer::pem_slice_iter(pem.as_bytes()).flatten(),
            );
            let builder = ClientConfig::builder_with_provider(super::roots::provider());
            let builder = builder.with_safe_default_protocol_versions()?;
            Ok(builder.with_root_certificates(store).with_no_client_auth())
        });
        let mut config = config.clone().map_err(io::Error::other)?;
        config.alpn_protocols = protocols;
        Ok(Arc::new(config))
    }
}

pub async fn resolve(destination: &Destination) -> io::Result<Vec<SocketAddr>> {
    if let Some(address) = destination.address() {
        return Ok(vec![(address, destination.port).into()]);
    }
    Ok(tokio::net::lookup_host((destination.host.to_string(), destination.port)).await?.collect())
}

pub async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIMEOUT, race(addresses)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// The first connection to succeed, so that a broken IPv6 route costs a moment and not a timeout.
async fn race(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_read_in_each_usual_form() {
        let exceptions = "a.example, .b.example *.c.example,d.example:8443,10.0.0.0/8".into();
        let settings =
            ProxySettings { https: "p.example:3128".into(), exceptions, http: "".into() };
        let outbound = Outbound::new(settings, Roots::default());
        let is_proxied = |name| {
            let destination = Destination::parse(name, 443).unwrap();
            outbound.proxy_for(&destination, Carrying::Anything).unwrap().is_some()
        };
        let direct = "a.example x.b.example x.c.example d.example:8443 10.1.2.3 localhost";
        assert!(!direct.split(' ').any(is_proxied));
        assert!("ba.example d.example 11.1.2.3".split(' ').all(is_proxied));
    }
}
