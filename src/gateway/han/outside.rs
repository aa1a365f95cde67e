//! The host's files, less all that a sandbox's agent could have had a hand in.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use launchers::files;

use crate::han::site::{Entry, Files, Hash};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Outside {
    pub project: PathBuf,
}

impl Outside {
    /// Follows each link by hand, because one that leads into the project may be led out again.
    fn admit(&self, path: &Path) -> io::Result<PathBuf> {
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        while let Some(part) = rest.components().next() {
            let after = rest.components().skip(1).collect();
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
            if real.starts_with(&self.project) || links > MAX_LINKS {
                return Err(io::Error::other(
                    "it leads into the project, which the agent can write",
                ));
            }
            rest = match fs::read_link(&real) {
                Ok(target) => {
                    links += 1;
                    real.pop();
                    target.join::<PathBuf>(after)
                }
                Err(_) => after,
            };
        }
        Ok(real)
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
