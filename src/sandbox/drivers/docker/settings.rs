//! Gives a start's generated files to an engine that cannot mount them, as one more layer.
//!
//! So they can be anywhere, and are root's and read-only like the rest of the image.

use std::io;
use std::path::PathBuf;

use bollard::Docker;
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{CommitContainerOptions, CreateContainerOptions};
use bollard::query_parameters::{RemoveContainerOptions, UploadToContainerOptions};
use launchers::layout::DOCKER_ROLE;

use super::Place;
use crate::sandbox::drivers::error::Result;
use crate::sandbox::drivers::guest_command;

const REPOSITORY: &str = "localhost/defenseclaw-settings";

impl Place {
    pub(super) fn settings_image(&self) -> String {
        format!("{REPOSITORY}:{}", self.container)
    }

    /// The container that takes the files never starts. It has the real one's name, so that whoever
    /// clears up finds it.
    pub(super) async fn make_settings_image(
        &self,
        docker: &Docker,
        image: Option<String>,
        files: &[(PathBuf, String)],
    ) -> Result<()> {
        let name = &self.container;
        let holder = ContainerCreateBody {
            image,
            entrypoint: Some(guest_command(DOCKER_ROLE)),
            // Podman gives the files to the container's user.
            user: Some("0:0".into()),
            ..ContainerCreateBody::default()
        };
        let named = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
        docker.create_container(Some(named), holder).await?;
        let root = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let files = bollard::body_full(archive(files)?.into());
        docker.upload_to_container(name, Some(root), files).await?;
        let tagged = CommitContainerOptions {
            container: Some(name.clone()),
            repo: Some(REPOSITORY.into()),
            tag: Some(name.clone()),
            ..Default::default()
        };
        docker.commit_container(tagged, ContainerConfig::default()).await?;
        Ok(docker.remove_container(name, None::<RemoveContainerOptions>).await?)
    }
}

fn archive(files: &[(PathBuf, String)]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = crate::image::header(tar::EntryType::Regular, 0o644, text.len() as u64);
        archive.append_data(
            &mut header,
            path.strip_prefix("/").unwrap_or(path),
            text.as_bytes(),
        )?;
    }
    archive.into_inner()
}
