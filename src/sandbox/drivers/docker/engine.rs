//! Finds the user's Docker engine, and asks what kind it is.

use std::io::{self, Read};
use std::path::PathBuf;

use bollard::errors::Error;
use bollard::query_parameters::{ImportImageOptions, InspectImageOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::digest::Digest;
use crate::home::Home;
use crate::image::{Image, Store};
use crate::sandbox::drivers::error::{DriverError, Result};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";
const REQUEST_SECONDS: u64 = 120;
/// An image of gigabytes may go over a slow line.
const LOAD_SECONDS: u64 = 3600;
const PROBE_SECONDS: u64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    /// Holds `ca.pem`, `cert.pem` and `key.pem`.
    certificates: Option<PathBuf>,
}

pub struct Client {
    pub docker: Docker,
    pub runtime: Runtime,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    pub name: String,
    /// It can mount our folders, and the agent can be their owner.
    pub shares_files: bool,
    /// Root in a container is the user on the host.
    pub maps_root_to_user: bool,
    pub has_selinux: bool,
    pub can_limit_processes: bool,
    pub can_limit_memory: bool,
    pub can_limit_cpu: bool,
    pub memory_bytes: u64,
}

impl Endpoint {
    /// As the `docker` command chooses, and failing that a rootless engine or Podman.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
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
            _ => variable("DOCKER_TLS_VERIFY")
                .map(|_| variable("DOCKER_CERT_PATH").map_or(config, PathBuf::from)),
        };
        Ok(Self { host, certificates: certificates.map(std::path::absolute).transpose()? })
    }

    pub fn is_local(&self) -> bool {
        self.host.starts_with("unix://")
    }

    pub fn connect(&self) -> Result<Client> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        let docker = match &self.certificates {
            Some(folder) if self.host.starts_with("tcp://") => {
                #[expect(deprecated, reason = "the alternative, aws-lc, needs a heavier C build")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let [key, own, authority] =
                    ["key.pem", "cert.pem", "ca.pem"].map(|it| folder.join(it));
                let (seconds, version) = (PROBE_SECONDS, API_DEFAULT_VERSION);
                Docker::connect_with_ssl(&self.host, &key, &own, &authority, seconds, version)
                    .and_then(|docker| runtime.block_on(docker.negotiate_version()))
            }
            _ => Docker::connect_with_host(&self.host),
        };
        let docker = docker.map_err(|error| self.unreachable(error))?;
        Ok(Client { docker: with_seconds(docker, REQUEST_SECONDS), runtime })
    }

    pub fn traits(&self) -> Result<Traits> {
        let Client { docker, runtime } = self.connect()?;
        let info = runtime.block_on(with_seconds(docker, PROBE_SECONDS).info());
        let info = info.map_err(|error| self.unreachable(error))?;
        let options = info.security_options.unwrap_or_default();
        let has =
            |name: &str| options.iter().any(|option| option.starts_with(&format!("name={name}")));
        let system = info.operating_system.unwrap_or_default();
        let is_linux_desktop = system == "Docker Desktop" && cfg!(target_os = "linux");
        Ok(Traits {
            name: format!("version {} on {system}", info.server_version.unwrap_or_default()),
            // Under `userns-remap`, no id in a container is the user's.
            shares_files: self.is_local() && !has("userns"),
            maps_root_to_user: has("rootless") || is_linux_desktop,
            has_selinux: has("selinux"),
            can_limit_processes: info.pids_limit.unwrap_or(false),
            can_limit_memory: info.memory_limit.unwrap_or(false),
            can_limit_cpu: info.cpu_cfs_quota.unwrap_or(false),
            memory_bytes: info.mem_total.unwrap_or_default().unsigned_abs(),
        })
    }

    fn unreachable(&self, error: Error) -> DriverError {
        DriverError::NoEngine { endpoint: self.host.clone(), source: error.into() }
    }
}

impl Client {
    /// Gives the image's name in the engine, and loads it unless it is there.
    pub fn ensure_loaded(&self, home: &Home, image: &Image, note: &dyn Fn(&str)) -> Result<String> {
        let name = image.engine_name();
        let inspected = self.docker.inspect_image(&name, None::<InspectImageOptions>);
        if unless_absent(self.runtime.block_on(inspected))?.is_some() {
            return Ok(name);
        }
        note("loading the image into the engine");
        let (store, (archive, writer)) = (Store::open(home)?, io::pipe()?);
        std::thread::scope(|scope| {
            let export = scope.spawn(move || store.export(image, writer));
            let docker = with_seconds(self.docker.clone(), LOAD_SECONDS);
            let options = ImportImageOptions { quiet: true, ..Default::default() };
            let loading =
                docker.import_image(options, bollard::body_try_stream(chunks(archive)), None);
            let loaded = self.runtime.block_on(loading.try_for_each(async |_| Ok(())));
            match export.join() {
                // Otherwise it has only noticed that the engine stopped reading.
                Ok(Err(error)) if !matches!(error, crate::image::ImageError::Io(_)) => {
                    Err(error.into())
                }
                _ => Ok(loaded.map(|()| name)?),
            }
        })
    }
}

pub fn unless_absent<T>(result: std::result::Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}

fn with_seconds(docker: Docker, seconds: u64) -> Docker {
    docker.with_timeout(std::time::Duration::from_secs(seconds))
}

/// It blocks the runtime's worker, which has nothing else to do meanwhile.
fn chunks(
    mut archive: io::PipeReader,
) -> impl futures_util::Stream<Item = io::Result<bytes::Bytes>> {
    futures_util::stream::iter(std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(1 << 18);
        let read = (&mut archive).take(1 << 18).read_to_end(&mut chunk);
        read.map(|length| (length > 0).then(|| chunk.into())).transpose()
    }))
}
