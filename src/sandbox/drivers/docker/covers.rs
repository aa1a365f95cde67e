//! Mounts over parts of the project in a running container.
//!
//! No engine can add a mount to a container. So a second, short-lived one runs the guest with the right
//! to mount, and that enters the first one's mount namespace. It runs nothing else of the image's.

use std::io;
use std::path::Path;

use bollard::models::{ContainerCreateBody, HostConfig, Mount};
use bollard::query_parameters::InspectContainerOptions;
use futures_util::TryStreamExt;
use launchers::layout::CONTAINER_COVERS_ROLE;
use launchers::wire::{Cover, frame};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::container::{bind, confined};
use super::engine::{Client, REQUEST_PATIENCE};
use super::{Place, connection};
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::guest_command;

/// To open the guest's namespace, enter it, find the place in a private folder, and mount.
const CAPABILITIES: [&str; 4] = ["SYS_PTRACE", "SYS_CHROOT", "DAC_READ_SEARCH", "SYS_ADMIN"];
/// The usual profiles forbid mounting.
const SECURITY: [&str; 4] =
    ["no-new-privileges", "seccomp=unconfined", "apparmor=unconfined", "label=disable"];

/// An engine would follow a link on the host, and show the agent whatever that leads to. It takes
/// names as text.
pub fn is_for_engine(cover: &Cover) -> bool {
    !Path::new(&cover.target).is_symlink() && cover.target.to_str().is_some()
}

impl Place {
    pub(super) fn mounter(&self) -> String {
        format!("{}-mounter", self.container)
    }

    pub fn cover(&self, covers: Vec<Cover>) -> Result<()> {
        let client = self.endpoint.connect()?;
        let Client { docker, runtime } = &client;
        // The agent's own call waits for such a one. Unlike the others, nobody would try it again after a
        // kill of ours, and so end the pause.
        if covers.iter().all(|cover| cover.writable) {
            return self.run_mounter(&client, covers);
        }
        // A container takes a moment to start, in which a watcher inside would read a new secret.
        // Without cgroups an engine cannot pause, and after a kill of ours it has done so already.
        let _ = runtime.block_on(docker.pause_container(&self.container));
        let mounted = self.run_mounter(&client, covers.clone());
        let _ = runtime.block_on(docker.unpause_container(&self.container));
        match mounted {
            // Podman lets no container join a paused one.
            Err(DriverError::Docker(_)) => self.run_mounter(&client, covers),
            mounted => mounted,
        }
    }

    fn run_mounter(&self, client: &Client, mut covers: Vec<Cover>) -> Result<()> {
        let mut sources = Vec::new();
        for source in covers.iter_mut().filter_map(|cover| cover.source.as_mut()) {
            let inside = format!("/sources/{}", sources.len());
            sources.push(bind(Path::new(source), inside.as_ref(), true));
            *source = inside.into();
        }
        let (docker, name) = (&client.docker, self.mounter());
        client.remove_container(&name)?;
        let run = async {
            let found = docker.inspect_container(&self.container, None::<InspectContainerOptions>);
            let mounter = self.describe_mounter(found.await?.image, sources);
            let mut attached = connection::run(docker, &name, mounter).await?;
            attached.input.write_all(&frame::encode(&covers)?).await?;
            let mut answer = Vec::new();
            while let Some(piece) = attached.output.try_next().await? {
                answer.extend(piece.as_ref());
                if let Ok(outcome) = frame::read::<std::result::Result<(), String>>(&answer[..]) {
                    return outcome.map_err(DriverError::CannotCover);
                }
            }
            Err(DriverError::CannotCover("the container that mounts gave no answer".into()))
        };
        let limited = client.runtime.block_on(async { timeout(REQUEST_PATIENCE, run).await });
        limited.map_err(io::Error::from)?
    }

    fn describe_mounter(&self, image: Option<String>, sources: Vec<Mount>) -> ContainerCreateBody {
        let host_config = HostConfig {
            pid_mode: Some(format!("container:{}", self.container)),
            cap_add: Some(CAPABILITIES.map(String::from).into()),
            security_opt: Some(SECURITY.map(String::from).into()),
            mounts: Some(sources),
            ..confined()
        };
        ContainerCreateBody {
            image,
            entrypoint: Some(guest_command(CONTAINER_COVERS_ROLE)),
            user: Some("0:0".into()),
            network_disabled: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        }
    }
}
