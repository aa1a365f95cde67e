//! What we keep on the host about one project or one sandbox.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use launchers::wire::frame;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::create_private_dir;

/// A file of another format counts as missing.
const FORMAT: u32 = 1;
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub struct Store(PathBuf);

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let bytes = fs::read(self.path(name)).ok()?;
        let (format, value): (u32, T) = frame::decode(bytes.get(frame::HEADER_BYTES..)?).ok()?;
        (format == FORMAT).then_some(value)
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let path = self.path(name);
        let mut file = tempfile::NamedTempFile::new_in(make_parent(&path)?)?;
        file.write_all(&frame::encode(&(FORMAT, value))?)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    /// Makes an empty file.
    pub fn mark(&self, name: &str) -> io::Result<File> {
        let path = self.path(name);
        make_parent(&path)?;
        Ok(fs_err::File::create(path)?.into_file())
    }

    /// Keeps other calls from changing anything until the file is dropped.
    pub fn lock(&self) -> io::Result<File> {
        let file = self.mark("lock")?;
        file.lock().map(|()| file)
    }

    /// Removes what is old in `folder`, and all but its `keep` newest files.
    pub fn prune(&self, folder: &str, keep: usize) {
        let aged = |entry: fs::DirEntry| {
            let age = entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            Some((age, entry.path()))
        };
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.filter_map(aged).collect();
        files.sort_unstable();
        for (rank, (age, path)) in files.into_iter().enumerate() {
            if rank >= keep || age > MAX_AGE {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    create_private_dir(parent).map(|()| parent)
}
