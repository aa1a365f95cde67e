//! Starts the container, and carries the channel over its standard streams.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bollard::Docker;
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{ContainerCreateBody, ExecConfig};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use bollard::query_parameters::{InspectContainerOptions, StartContainerOptions};
use futures_util::{Stream, StreamExt};
use launchers::layout::ATTACH_ROLE;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufReader};

use super::Place;
use super::engine::{Client, unless_absent};
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::relay::Engine;
use crate::sandbox::drivers::{guest_command, programs};

const BUFFER_BYTES: usize = 256 << 10;
const MAX_COMPLAINT_BYTES: usize = 4096;
/// Not the agent's id, which keeps the agent away from this command's streams.
const NOBODY: &str = "65534:65534";

type Output =
    Pin<Box<dyn Stream<Item = std::result::Result<LogOutput, bollard::errors::Error>> + Send>>;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub place: Place,
    pub container: ContainerCreateBody,
    /// The generated files, unless they are mounted.
    pub files: Vec<(PathBuf, String)>,
}

pub struct Connection {
    client: Client,
    launch: Launch,
    /// The start of the guest's standard error.
    complaint: Arc<Mutex<Vec<u8>>>,
}

impl Launch {
    pub fn into_engine(self) -> Result<Connection> {
        Ok(Connection {
            client: self.place.endpoint.connect()?,
            launch: self,
            complaint: Arc::default(),
        })
    }
}

impl Engine for Connection {
    fn start(&mut self) -> Result<UnixStream> {
        let (docker, Launch { place, container, files }) = (&self.client.docker, &self.launch);
        self.client.runtime.block_on(async {
            let mut container = container.clone();
            if !files.is_empty() {
                let image = container.image.replace(place.settings_image());
                place.make_settings_image(docker, image, files).await?;
            }
            let attached = run(docker, &place.container, container).await?;
            Ok(self.bridge(attached.output, attached.input)?)
        })
    }

    fn dial(&mut self) -> Result<Option<UnixStream>> {
        let (docker, name) = (&self.client.docker, &self.launch.place.container);
        self.client.runtime.block_on(async {
            let found = docker.inspect_container(name, None::<InspectContainerOptions>).await;
            if unless_absent(found)?.and_then(|found| found.state?.running) != Some(true) {
                return Ok(None);
            }
            let command = ExecConfig {
                cmd: Some(guest_command(ATTACH_ROLE)),
                user: Some(NOBODY.into()),
                working_dir: Some("/".into()),
                attach_stdin: Some(true),
                attach_stdout: Some(true),
                ..ExecConfig::default()
            };
            let id = docker.create_exec(name, command).await?.id;
            let options =
                StartExecOptions { output_capacity: Some(BUFFER_BYTES), ..Default::default() };
            Ok(match docker.start_exec(&id, Some(options)).await? {
                StartExecResults::Attached { output, input } => Some(self.bridge(output, input)?),
                StartExecResults::Detached => None,
            })
        })
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn explain(&mut self, failure: &io::Error) -> DriverError {
        let complaint = self.complaint.lock().unwrap_or_else(PoisonError::into_inner);
        DriverError::NoAnswer(
            programs::last_lines(&complaint).unwrap_or_else(|| failure.to_string()),
        )
    }
}

/// Makes a container and starts it, attached to its standard streams.
pub async fn run(
    docker: &Docker,
    name: &str,
    container: ContainerCreateBody,
) -> Result<AttachContainerResults> {
    let named = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
    docker.create_container(Some(named), container).await?;
    let (stream, stdin, stdout, stderr) = (true, true, true, true);
    let all = AttachContainerOptions { stream, stdin, stdout, stderr, ..Default::default() };
    let attached = docker.attach_container(name, Some(all)).await?;
    docker.start_container(name, None::<StartContainerOptions>).await?;
    Ok(attached)
}

impl Connection {
    fn bridge(
        &self,
        mut output: Output,
        mut input: Pin<Box<dyn AsyncWrite + Send>>,
    ) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, mut writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let complaint = self.complaint.clone();
        let from_guest = async move {
            while let Some(Ok(piece)) = output.next().await {
                if let LogOutput::StdErr { message } = piece {
                    let mut complaint = complaint.lock().unwrap_or_else(PoisonError::into_inner);
                    complaint.extend(message);
                    complaint.truncate(MAX_COMPLAINT_BYTES);
                } else if writer.write_all(piece.as_ref()).await.is_err() {
                    break;
                }
            }
        };
        let to_guest = async move {
            let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
            if tokio::io::copy_buf(&mut reader, &mut input).await.is_err() {
                // The guest's last words may still be on their way.
                std::future::pending::<()>().await;
            }
        };
        tokio::spawn(async move {
            tokio::select! { () = from_guest => {}, () = to_guest => {} }
        });
        Ok(theirs)
    }
}
