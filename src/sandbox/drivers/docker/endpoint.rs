//! Finds the user's Docker engine, and connects to it.

use std::ffi::OsString;
use std::path::PathBuf;

use bollard::errors::Error;
use bollard::{API_DEFAULT_VERSION, Docker, KnownHosts, SshOptions};
use serde::{Deserialize, Serialize};
use url::Url;

use super::engine::{Client, PROBE_PATIENCE, REQUEST_PATIENCE};
use crate::digest::Digest;
use crate::sandbox::drivers::error::{DriverError, Result};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const PLAIN_PORT: u16 = 2375;
const TLS_PORT: u16 = 2376;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    /// Holds `ca.pem`, `cert.pem` and `key.pem`.
    certificates: Option<PathBuf>,
}

impl Endpoint {
    /// As the `docker` command chooses, and failing that a rootless engine or Podman.
    pub fn from_env() -> Result<Self> {
        let home = std::env::home_dir().unwrap_or_default();
        let config = variable("DOCKER_CONFIG").map_or_else(|| home.join(".docker"), PathBuf::from);

        let runtime_dir = variable("XDG_RUNTIME_DIR").map(PathBuf::from);
        let own =
            ["docker.sock", "podman/podman.sock"].map(|it| Some(runtime_dir.as_ref()?.join(it)));
        let mut sockets = [Some(DOCKER_SOCKET.into())].into_iter().chain(own).flatten();
        let may_use = |it: &PathBuf| rustix::fs::access(it, rustix::fs::Access::WRITE_OK).is_ok();
        let default = sockets.find(may_use).unwrap_or_else(|| DOCKER_SOCKET.into());
        let host = bollard::context::resolve_host(&format!("unix://{}", default.display()))?;

        let certificates = match bollard::context::current_context_name() {
            Some(context) if variable("DOCKER_HOST").is_none() => {
                let id = Digest::of(context.as_bytes()).hex();
                Some(config.join(format!("contexts/tls/{id}/docker"))).filter(|it| it.is_dir())
            }
            // The second would have `docker` trust any server, which we do not.
            _ => variable("DOCKER_TLS_VERIFY")
                .or_else(|| variable("DOCKER_TLS"))
                .map(|_| variable("DOCKER_CERT_PATH").map_or(config, PathBuf::from)),
        };
        let host = in_full(&host, certificates.is_some()).ok_or(DriverError::Setting {
            variable: "DOCKER_HOST, or the context's address,",
            expected: "unix:///PATH, tcp://HOST[:PORT] or ssh://[USER@]HOST[:PORT]",
        })?;
        let certificates = certificates.filter(|_| host.starts_with("tcp://"));
        Ok(Self { host, certificates: certificates.map(std::path::absolute).transpose()? })
    }

    pub fn is_local(&self) -> bool {
        self.host.starts_with("unix://")
    }

    /// What the environment says by now has no bearing on it.
    pub fn connect(&self) -> Result<Client> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        let docker = match self.is_local() {
            true => Docker::connect_with_host(&self.host),
            false => self.remote().and_then(|docker| runtime.block_on(docker.negotiate_version())),
        };
        let docker = docker.map_err(|error| self.unreachable(error))?;
        Ok(Client { docker: docker.with_timeout(REQUEST_PATIENCE), runtime })
    }

    fn remote(&self) -> std::result::Result<Docker, Error> {
        let (host, seconds, version) = (&self.host, PROBE_PATIENCE.as_secs(), API_DEFAULT_VERSION);
        if host.starts_with("ssh://") {
            // The library would take any key from a host that is not known, and send it the project.
            let options = SshOptions::default().with_known_hosts_check(KnownHosts::Strict);
            return Docker::connect_with_ssh_options(host, seconds, version, options);
        }
        let Some(folder) = &self.certificates else {
            return Docker::connect_with_http(host, seconds, version);
        };
        #[expect(deprecated, reason = "the alternative, aws-lc, needs a heavier C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let [key, own, authority] = ["key.pem", "cert.pem", "ca.pem"].map(|it| folder.join(it));
        Docker::connect_with_ssl(host, &key, &own, &authority, seconds, version)
    }

    pub(super) fn unreachable(&self, error: Error) -> DriverError {
        let remedy = match self.host.split_once(':') {
            Some(("ssh", _)) => {
                "check that `ssh HOST docker version` works without a question: the host's key must \
                 be known, and yours be in an agent or have no passphrase"
            }
            Some(("tcp", _)) => {
                "check that `docker version` works. For TLS, set DOCKER_TLS_VERIFY=1, and \
                 DOCKER_CERT_PATH to the folder with ca.pem, cert.pem and key.pem"
            }
            _ => {
                "start Docker (`sudo systemctl start docker`) or Podman's socket (`systemctl --user \
                 start podman.socket`), check that you may use it, or set DOCKER_HOST"
            }
        };
        DriverError::NoEngine { endpoint: self.host.clone(), remedy, source: error.into() }
    }
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// With the scheme and the port that `docker` assumes. The library would drop a path, and so reach
/// another engine than was meant.
fn in_full(host: &str, has_tls: bool) -> Option<String> {
    let host = host.trim();
    if host.starts_with("unix:///") {
        return Some(host.into());
    }
    let scheme = if host.contains("://") { "" } else { "tcp://" };
    let mut url = Url::parse(&format!("{scheme}{host}")).ok()?;
    if !url.has_host() || !matches!(url.path(), "" | "/") || url.password().is_some() {
        return None;
    }
    url.set_path("");
    match url.scheme() {
        "tcp" if url.port().is_none() => {
            url.set_port(Some(if has_tls { TLS_PORT } else { PLAIN_PORT })).ok()?;
        }
        "tcp" | "ssh" => {}
        _ => return None,
    }
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::in_full;

    #[test]
    fn an_address_is_completed_as_docker_does_or_refused() {
        for (given, has_tls, expected) in [
            ("unix:///run/a b.sock", false, Some("unix:///run/a b.sock")),
            ("engine.test", false, Some("tcp://engine.test:2375")),
            ("engine.test:99", false, Some("tcp://engine.test:99")),
            ("tcp://[::1]/", true, Some("tcp://[::1]:2376")),
            ("ssh://me@engine.test", false, Some("ssh://me@engine.test")),
            ("ssh://me@engine.test/run/user/1/docker.sock", false, None),
            ("ssh://me:secret@engine.test", false, None),
            ("https://engine.test", true, None),
            ("unix://relative", false, None),
        ] {
            assert_eq!(in_full(given, has_tls).as_deref(), expected, "{given}");
        }
    }
}
