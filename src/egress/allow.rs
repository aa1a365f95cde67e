//! The destinations that a sandbox may reach.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

use super::destination::{Destination, DestinationError, host_and_port, is_loopback};

pub const WEB_PORTS: [u16; 2] = [80, 443];

/// `HOST`, `HOST:PORT`, `*.DOMAIN` or `*.DOMAIN:PORT`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Allowed {
    host: Host,
    /// The names below `host`, and not `host` itself.
    subdomains: bool,
    port: Option<u16>,
}

/// How far an entry's permission goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    PublicAddresses,
    /// The user named this very destination, so it may be a private one.
    AnyAddress,
}

impl Allowed {
    /// The host, when this names one that is also a name of the sandbox itself.
    pub fn loopback_name(&self) -> Option<String> {
        is_loopback(&self.host).then(|| self.example().name())
    }

    /// The port, when this names one of the host's usual loopback address.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port
            .filter(|_| matches!(self.loopback_name().as_deref(), Some("localhost" | "127.0.0.1")))
    }

    /// That destination alone, at whatever address.
    pub fn exactly(Destination { host, port }: &Destination) -> Self {
        Self { host: host.clone(), subdomains: false, port: Some(*port) }
    }

    /// The server of a URL, at whatever address.
    pub fn of_url(url: &url::Url) -> Option<Self> {
        format!("{}:{}", url.host()?, url.port_or_known_default()?).parse().ok()
    }

    /// What an approval of `destination` covers. A web site's name must stay a public one.
    pub fn around(destination: &Destination) -> Self {
        let is_site = destination.address().is_none() && WEB_PORTS.contains(&destination.port);
        Self { port: (!is_site).then_some(destination.port), ..Self::exactly(destination) }
    }

    /// One destination that this admits.
    pub fn example(&self) -> Destination {
        let host = match &self.host {
            Host::Domain(parent) if self.subdomains => Host::Domain(format!("www.{parent}")),
            host => host.clone(),
        };
        Destination { host, port: self.port.unwrap_or(443) }
    }

    pub fn reach(&self, destination: &Destination) -> Option<Reach> {
        let host_matches = match (&self.host, &destination.host) {
            (Host::Domain(parent), Host::Domain(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|label| label.ends_with('.'))
            }
            (ours, theirs) => ours == theirs,
        };
        let port = destination.port;
        let port_matches = self.port.map_or(WEB_PORTS.contains(&port), |ours| ours == port);
        let is_exact = !self.subdomains && (self.port.is_some() || destination.address().is_some());
        let reach = if is_exact { Reach::AnyAddress } else { Reach::PublicAddresses };
        (host_matches && port_matches).then_some(reach)
    }
}

/// How far the most generous of `entries` goes for `destination`.
pub fn widest<'a>(
    entries: impl IntoIterator<Item = &'a Allowed>,
    destination: &Destination,
) -> Option<Reach> {
    entries.into_iter().filter_map(|entry| entry.reach(destination)).max()
}

impl FromStr for Allowed {
    type Err = DestinationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parent = text.strip_prefix("*.");
        match host_and_port(parent.unwrap_or(text))? {
            (Host::Ipv4(_) | Host::Ipv6(_), _) if parent.is_some() => {
                Err(DestinationError::Host(text.into()))
            }
            (host, port) => Ok(Self { host, subdomains: parent.is_some(), port }),
        }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for Allowed {
    type Error = DestinationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Allowed> for String {
    fn from(allowed: Allowed) -> Self {
        allowed.to_string()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllowList {
    /// What the harness needs in order to work.
    pub service_hosts: Vec<Allowed>,
    pub allow: Vec<Allowed>,
    /// The hosts that a credential is bound to.
    pub credential_hosts: Vec<Allowed>,
    /// They wait for the user's consent to a login inside, whatever else would admit them.
    pub login_hosts: Vec<Allowed>,
    /// Unless something admits them, they are refused without a question.
    pub unasked_hosts: Vec<Allowed>,
    pub ssh: Vec<Allowed>,
    /// Ports of the host's loopback.
    pub host_ports: Vec<u16>,
}

impl AllowList {
    /// The rule that admits `destination`, if any does.
    pub fn admit(&self, destination: &Destination) -> Option<(Reach, &'static str)> {
        let rules = [
            (widest(&self.credential_hosts, destination), "credential host"),
            (widest(&self.ssh, destination), "--ssh"),
            (self.is_host_port(destination).then_some(Reach::AnyAddress), "--host-port"),
            (widest(&self.allow, destination), "--allow"),
            (widest(&self.service_hosts, destination), "service host"),
        ];
        let admitting = rules.into_iter().filter_map(|(reach, rule)| Some((reach?, rule)));
        admitting.max_by_key(|(reach, _)| *reach)
    }

    pub fn is_host_port(&self, destination: &Destination) -> bool {
        self.host_ports.contains(&destination.port)
            && *destination == Destination::on_loopback(destination.port)
    }
}

#[cfg(test)]
mod tests {
    use super::Reach::{AnyAddress, PublicAddresses};
    use super::*;

    #[test]
    fn an_entry_admits_what_it_names_and_no_more() {
        for (entry, destination, expected) in [
            ("example.com", "EXAMPLE.com.:443", Some(PublicAddresses)),
            ("example.com", "example.com:22", None),
            ("example.com", "www.example.com:443", None),
            ("example.com:22", "example.com:22", Some(AnyAddress)),
            ("example.com:22", "example.com:443", None),
            ("*.example.com", "a.b.example.com:80", Some(PublicAddresses)),
            ("*.example.com:22", "a.example.com:22", Some(PublicAddresses)),
            ("*.example.com", "example.com:443", None),
            ("*.example.com", "badexample.com:443", None),
            ("10.0.0.1", "10.0.0.1:443", Some(AnyAddress)),
            ("127.0.0.1:80", "localhost:80", None),
        ] {
            let reach = entry
                .parse::<Allowed>()
                .unwrap()
                .reach(&Destination::parse(destination, 1).unwrap());
            assert_eq!(reach, expected, "{entry} {destination}");
        }
    }

    #[test]
    fn an_empty_list_admits_nothing() {
        assert_eq!(
            AllowList::default().admit(&Destination::parse("example.com", 443).unwrap()),
            None
        );
    }
}
