//! The host's files, less all that a sandbox's agent could have had a hand in.

use std::io;
use std::path::{Path, PathBuf};

use launchers::files;

use crate::han::site::{Entry, Files, Hash};
use crate::sandbox::project::follow;

pub struct Outside {
    pub project: PathBuf,
}

impl Outside {
    fn admit(&self, path: &Path) -> io::Result<PathBuf> {
        follow(path, |step| step.starts_with(&self.project))
            .ok_or_else(|| io::Error::other("it leads into the project, which the agent can write"))
    }
}

impl Files for Outside {
    fn list(&self, folders: &[PathBuf]) -> io::Result<Vec<Vec<Entry>>> {
        folders.iter().map(|folder| Ok(files::list(&self.admit(folder)?))).collect()
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        files::read(&self.admit(file)?)
    }

    fn hash(&self, paths: &[PathBuf]) -> io::Result<Vec<Option<Hash>>> {
        paths.iter().map(|file| Ok(files::hash(&self.admit(file)?))).collect()
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.admit(path)
    }
}
