//! A host and port, in the one spelling that is both judged and dialled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DestinationError {
    #[error("`{0}` is not a host name or address")]
    Host(String),
    #[error("`{0}` is not a port")]
    Port(String),
    #[error("`{0}` is a URL: give HOST or HOST:PORT alone")]
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Parses `HOST[:PORT]`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, DestinationError> {
        let (host, port) = host_and_port(text)?;
        Ok(Self { host, port: port.unwrap_or(default_port) })
    }

    /// The address, if the host is one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub fn on_loopback(port: u16) -> Self {
        Self { host: Host::Ipv4(Ipv4Addr::LOCALHOST), port }
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }

    /// As far as can be told with no lookup.
    pub fn may_be_public(&self) -> bool {
        // An upstream proxy may resolve these, where this machine does not.
        let is_local = matches!(&self.host, Host::Domain(name) if name.ends_with(".localhost"));
        !is_local && !self.is_loopback() && self.address().is_none_or(super::address::is_public)
    }

    /// The host as a certificate has it, which is without brackets.
    pub fn name(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    /// Whether a server name or a `Host` header means this host.
    pub fn is_named(&self, text: &str) -> bool {
        host_and_port(text)
            .is_ok_and(|(host, _)| host == self.host || is_loopback(&host) && self.is_loopback())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

pub(super) fn host_and_port(text: &str) -> Result<(Host, Option<u16>), DestinationError> {
    if text.contains("://") {
        return Err(DestinationError::Url(text.into()));
    }
    if let Ok(address) = text.parse::<Ipv6Addr>() {
        return Ok((canonical(&format!("[{address}]"))?, None));
    }
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        None => Ok((canonical(text)?, None)),
        Some((host, port)) => match port.parse() {
            Ok(port @ 1..) => Ok((canonical(host)?, Some(port))),
            _ => Err(DestinationError::Port(port.into())),
        },
    }
}

/// Lower case, punycode and no final dot; an IPv4 address in dotted form however it was written.
fn canonical(text: &str) -> Result<Host, DestinationError> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match Host::parse(text.strip_suffix('.').unwrap_or(text)) {
        Ok(Host::Domain(name)) if name.len() <= 253 && name.split('.').all(is_label) => {
            Ok(Host::Domain(name))
        }
        Ok(Host::Ipv6(address)) => {
            Ok(address.to_ipv4_mapped().map_or(Host::Ipv6(address), Host::Ipv4))
        }
        Ok(address @ Host::Ipv4(_)) => Ok(address),
        _ => Err(DestinationError::Host(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_one_canonical_form() {
        for (spelling, canonical) in [
            ("Example.COM.", "example.com:443"),
            ("bücher.example:80", "xn--bcher-kva.example:80"),
            ("2130706433", "127.0.0.1:443"),
            ("0x7f.1:8", "127.0.0.1:8"),
            ("0177.0.0.1", "127.0.0.1:443"),
            ("[::ffff:127.0.0.1]:8", "127.0.0.1:8"),
            ("::1", "[::1]:443"),
            ("[0:0::1]", "[::1]:443"),
        ] {
            assert_eq!(Destination::parse(spelling, 443).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn what_a_resolver_might_read_differently_is_refused() {
        let malformed =
            ["", "a\0.b", "a%00.b", "a b", "a..b", "u@a", "a/b", "a:0", "a:65536", "*.a"];
        for text in malformed {
            assert!(Destination::parse(text, 443).is_err(), "{text:?}");
        }
    }
}
