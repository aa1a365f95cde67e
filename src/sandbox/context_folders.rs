//! `--context`: further folders that the agent may read.

use std::path::{Path, PathBuf};

use miette::Diagnostic;

use super::project::{self, ProjectError};

#[derive(Debug, thiserror::Error, Diagnostic)]
#[diagnostic(help("give --context a folder that holds only what the agent should read"))]
pub enum ContextError {
    #[error("the context {0} is not a folder")]
    NotAFolder(PathBuf),
    #[error("the context {0} is part of the project, which the agent can already read")]
    InProject(PathBuf),
    #[error("the context {0} is now a link to {1}")]
    Moved(PathBuf, PathBuf),
    #[error(transparent)]
    Refused(ProjectError),
}

/// The folders' real paths, outermost first and each once, if all of them may be shared.
pub fn admit(
    folders: &[PathBuf],
    project: &Path,
    state: &Path,
) -> Result<Vec<PathBuf>, ContextError> {
    let admit_one = |folder: &PathBuf| match project::admit(folder, state) {
        _ if !folder.is_dir() => Err(ContextError::NotAFolder(folder.clone())),
        Ok(path) if path.starts_with(project) => Err(ContextError::InProject(path)),
        // The agent may have made a link in the project, to wherever it would like to read.
        Ok(path) if leads_through(folder, project) => {
            Err(ContextError::Moved(folder.clone(), path))
        }
        admitted => admitted.map_err(ContextError::Refused),
    };
    let mut admitted = folders.iter().map(admit_one).collect::<Result<Vec<_>, _>>()?;
    admitted.sort();
    admitted.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(admitted)
}

/// Checks a stored sandbox's folders again, as [`project::readmit`] does its project.
pub fn readmit(folders: &[PathBuf], project: &Path, state: &Path) -> Result<(), ContextError> {
    for folder in folders {
        let admitted = admit(std::slice::from_ref(folder), project, state)?;
        if let Some(path) = admitted.into_iter().find(|path| path != folder) {
            return Err(ContextError::Moved(folder.clone(), path));
        }
    }
    Ok(())
}

/// Whether `path` goes by way of a link that lies in `project`.
pub(super) fn leads_through(path: &Path, project: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    project::follow(&path, |step| step.starts_with(project) && step.is_symlink()).is_none()
}
