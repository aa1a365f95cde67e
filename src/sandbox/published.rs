//! `--publish`: a port of the host's loopback that leads to a server in the sandbox.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::{Duration, Instant};

use launchers::layout::PROXY_PORT;
use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use super::Options;

/// The gateway lets go of a port just after the sandbox that had it has stopped.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum PublishError {
    #[error("cannot publish on port {} of this machine", .0.host)]
    #[diagnostic(help("choose another, as in `--publish 8080:{}`", .0.inside))]
    Unavailable(Published, #[source] io::Error),
    #[error("port {0} cannot be published: in the sandbox, it leads back out")]
    #[diagnostic(help("give the server a port that is neither the proxy's nor a host port"))]
    LeadsOut(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub host: u16,
    pub inside: u16,
}

/// Fails now for a port that the gateway would not get.
pub fn check(options: &Options) -> Result<(), PublishError> {
    let mut held = Vec::new();
    for &port in &options.published {
        // Anyone on this machine could then use the sandbox's credentials.
        if port.inside == PROXY_PORT || options.host_ports.contains(&port.inside) {
            return Err(PublishError::LeadsOut(port.inside));
        }
        let deadline = Instant::now() + HANDOVER;
        held.push(loop {
            match TcpListener::bind((Ipv4Addr::LOCALHOST, port.host)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                bound => break bound.map_err(|error| PublishError::Unavailable(port, error))?,
            }
        });
    }
    Ok(())
}

impl FromStr for Published {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |text: &str| {
            let port = text.parse::<NonZeroU16>().map(u16::from);
            port.map_err(|_| "give PORT or HOST_PORT:PORT, each from 1 to 65535")
        };
        let (host, inside) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { host: port(host)?, inside: port(inside)? })
    }
}

impl fmt::Display for Published {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "127.0.0.1:{} to port {}", self.host, self.inside)
    }
}
