//! Asks an engine what kind it is, and gives it images.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::{ImportImageOptions, InspectImageOptions, RemoveContainerOptions};
use futures_util::TryStreamExt;
use tokio::runtime::Runtime;

use super::Endpoint;
use crate::home::Home;
use crate::image::{Image, Store};
use crate::sandbox::drivers::error::{DriverError, Result};

pub const REQUEST_PATIENCE: Duration = Duration::from_secs(120);
pub const PROBE_PATIENCE: Duration = Duration::from_secs(20);
/// An image of gigabytes may go over a slow line.
const LOAD_PATIENCE: Duration = Duration::from_secs(3600);
const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    pub docker: Docker,
    pub runtime: Runtime,
}

#[derive(Clone, Debug)]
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
    /// A command asks the engine once.
    pub fn traits(&self) -> Result<Traits> {
        static ASKED: OnceLock<(Endpoint, Traits)> = OnceLock::new();
        match ASKED.get() {
            Some((endpoint, traits)) if endpoint == self => Ok(traits.clone()),
            _ => self.ask_traits().inspect(|it| drop(ASKED.set((self.clone(), it.clone())))),
        }
    }

    fn ask_traits(&self) -> Result<Traits> {
        let Client { docker, runtime } = self.connect()?;
        let info = runtime.block_on(docker.with_timeout(PROBE_PATIENCE).info());
        let info = info.map_err(|error| self.unreachable(error))?;
        let processor = info.architecture.unwrap_or_default();
        let processor = processor.replace("amd64", "x86_64").replace("arm64", "aarch64");
        if processor != std::env::consts::ARCH {
            return Err(DriverError::OtherProcessor(processor));
        }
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
            let docker = self.docker.clone().with_timeout(LOAD_PATIENCE);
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

    pub fn remove_container(&self, name: &str) -> Result<()> {
        let forced = || Some(RemoveContainerOptions { force: true, ..Default::default() });
        self.patiently(|| self.docker.remove_container(name, forced()))
    }

    /// The engine reports a conflict while it is removing a container by itself.
    pub fn patiently<T, F>(&self, remove: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = std::result::Result<T, Error>>,
    {
        let since = Instant::now();
        loop {
            match self.runtime.block_on(remove()) {
                Err(Error::DockerResponseServerError { status_code: 409 | 500, .. })
                    if since.elapsed() < REMOVAL_PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(2).max(since.elapsed() / 20));
                }
                result => return unless_absent(result).map(drop),
            }
        }
    }
}

pub fn unless_absent<T>(result: std::result::Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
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
