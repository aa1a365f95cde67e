//! Reads the first bytes of a tunnel, to learn which host the client really asks for.
//!
//! One address may serve many hosts, so a tunnel to an admitted name could otherwise reach any.

use std::io;

use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio::net::tcp::ReadHalf;

use super::Destination;
use super::problem::Refusal;
use super::ruling::Concern;

pub const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 100;

#[derive(Debug, PartialEq)]
pub enum Opening {
    Tls {
        name: Option<String>,
        protocols: Vec<Vec<u8>>,
    },
    Http {
        hosts: Vec<String>,
    },
    /// It starts as TLS or HTTP does, and is then unreadable or too long.
    Malformed,
    Other,
}

impl Opening {
    /// Adds to `bytes` until they can be told apart.
    pub async fn read(from: &mut ReadHalf<'_>, bytes: &mut Vec<u8>, port: u16) -> io::Result<Self> {
        loop {
            match Self::of(bytes, port) {
                Some(opening) => return Ok(opening),
                None if bytes.len() >= MAX_HEAD_BYTES => return Ok(Self::Malformed),
                None => bytes.reserve(2048),
            }
            if from.read_buf(bytes).await? == 0 {
                return Ok(Self::Other);
            }
        }
    }

    /// `None` if more bytes are needed.
    fn of(bytes: &[u8], port: u16) -> Option<Self> {
        match bytes {
            [] | [22] | [22, 3] => None,
            [22, 3, 0..=4, ..] => Self::of_tls(bytes),
            // Any record, since a server may skip those that come before the greeting.
            [20..=23] | [20..=23, 3, ..] if port == 443 => Self::of_tls(bytes),
            _ => Self::of_plain(bytes, port),
        }
    }

    fn of_tls(mut bytes: &[u8]) -> Option<Self> {
        let mut acceptor = Acceptor::default();
        while !bytes.is_empty() {
            match acceptor.read_tls(&mut bytes).map(|_| acceptor.accept()) {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(accepted))) => {
                    let hello = accepted.client_hello();
                    let protocols = hello.alpn().into_iter().flatten().map(Vec::from).collect();
                    return Some(Self::Tls {
                        name: hello.server_name().map(Into::into),
                        protocols,
                    });
                }
                _ => return Some(Self::Malformed),
            }
        }
        None
    }

    fn of_plain(bytes: &[u8], port: u16) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(bytes) {
            Ok(httparse::Status::Complete(_)) => {
                let hosts =
                    request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("host"));
                let hosts = hosts.map(|header| String::from_utf8_lossy(header.value).into());
                let target = request.path.and_then(|path| url::Url::parse(path).ok());
                let target = target.and_then(|url| url.host_str().map(String::from));
                Some(Self::Http { hosts: hosts.chain(target).collect() })
            }
            // Elsewhere, a few letters may be all that another protocol sends before it listens.
            Ok(httparse::Status::Partial) if request.version.is_some() || port == 80 => None,
            Err(_) if request.version.is_some() => Some(Self::Malformed),
            _ => Some(Self::Other),
        }
    }

    pub fn agrees_with(&self, destination: &Destination) -> Result<(), Refusal> {
        let names = match self {
            Self::Tls { name, .. } => name.as_slice(),
            Self::Http { hosts } => hosts,
            Self::Other => &[],
            Self::Malformed => {
                let what = format!("a tunnel to {destination}, whose first message is unreadable.");
                return Err(Refusal::Judged(Concern::new("server name", what, "")));
            }
        };
        names.iter().try_for_each(|name| check_name(destination, name))
    }
}

pub fn check_name(destination: &Destination, name: &str) -> Result<(), Refusal> {
    if destination.is_named(name) {
        return Ok(());
    }
    let name = crate::text::shortened(name, 255);
    let what = format!("a tunnel to {destination}, in which the client asked for {name}.");
    let remedy = "Connect to that host by its own name, so that it can be judged.";
    Err(Refusal::Judged(Concern::new("server name", what, remedy)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_greeting_is_read_however_it_is_cut_into_records() {
        let config = rustls::ClientConfig::builder_with_provider(crate::egress::roots::provider());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(rustls::RootCertStore::empty());
        for record_bytes in [None, Some(32)] {
            let mut config = config.clone().with_no_client_auth();
            config.max_fragment_size = record_bytes;
            let name = "a.example".try_into().unwrap();
            let mut client = rustls::ClientConnection::new(Arc::new(config), name).unwrap();
            let mut bytes = Vec::new();
            while client.wants_write() {
                client.write_tls(&mut bytes).unwrap();
            }
            assert!((0..bytes.len()).all(|length| Opening::of(&bytes[..length], 443).is_none()));
            let expected = Opening::Tls { name: Some("a.example".into()), protocols: Vec::new() };
            assert_eq!(Opening::of(&bytes, 443), Some(expected));
        }
    }

    #[test]
    fn other_protocols_are_not_kept_waiting() {
        for bytes in [&b"SSH-2.0-x\r\n"[..], b"PING", b"\0\0\0\x08", b"PRI * HTTP/2.0\r\n"] {
            assert_eq!(Opening::of(bytes, 5000), Some(Opening::Other));
        }
    }

    #[test]
    fn fuzzed() {
        let seeds = [
            &b"GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"[..],
            b"\x16\x03\x01\0\x05\x01\0\0\x01\x03",
        ];
        crate::fuzzing::fuzz(&seeds, |bytes| drop([80, 443].map(|port| Opening::of(bytes, port))));
    }
}
