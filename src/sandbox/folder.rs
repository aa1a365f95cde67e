//! A sandbox's folder in the store.
//!
//! A folder appears and disappears by one rename, and its lock dies with its holder. So a kill at
//! any moment leaves a whole sandbox or none.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use launchers::tree;

use super::record::{self, Record};
use super::{Name, SandboxError};
use crate::home::{Home, create_private_dir};

const RECORD: &str = "sandbox.json";
/// Starts the name of a folder that is being made or removed. No sandbox's name does.
const IN_TRANSIT: &str = ".";

#[derive(Clone, Debug)]
pub struct Folder {
    pub name: Name,
    pub home: Home,
    path: PathBuf,
}

/// The sole right to start, change or delete a sandbox.
pub struct Lock {
    folder: File,
}

impl Lock {
    /// Whoever has this has the lock too, even after we are killed.
    pub fn share(&self) -> io::Result<File> {
        self.folder.try_clone()
    }
}

impl Folder {
    pub fn of(home: &Home, name: &Name) -> Self {
        Self { name: name.clone(), home: home.clone(), path: parent(home).join(name.as_str()) }
    }

    pub fn all(home: &Home) -> Result<Vec<Self>, SandboxError> {
        let mut names: Vec<Name> = entries(home)?.iter().filter_map(|n| n.parse().ok()).collect();
        names.sort();
        Ok(names.iter().map(|name| Self::of(home, name)).collect())
    }

    /// Removes what killed commands left half made or half removed.
    pub fn sweep(home: &Home) -> Result<(), SandboxError> {
        for name in entries(home)?.iter().filter(|name| name.starts_with(IN_TRANSIT)) {
            let path = parent(home).join(name);
            // Shared by those who are between making a folder and locking it.
            let makers = File::open(parent(home))?;
            let abandoned = File::open(&path).ok().filter(|_| makers.try_lock().is_ok());
            let abandoned = abandoned.filter(|folder| folder.try_lock().is_ok());
            drop(makers);
            if abandoned.is_some() {
                tree::remove(&path)?;
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The agent's home. The agent controls everything below it.
    pub fn agent_home(&self) -> PathBuf {
        self.path.join("home")
    }

    pub fn log_file(&self) -> PathBuf {
        self.path.join("output.log")
    }

    pub fn create(&self, record: &Record) -> Result<Lock, SandboxError> {
        let staging = Self { path: self.transit_path(), ..self.clone() };
        let parent = self.path.parent().unwrap_or(&self.path);
        create_private_dir(parent)?;
        let makers = File::open(parent)?;
        makers.lock_shared()?;
        create_private_dir(&staging.path)?;
        let lock = staging.lock()?;
        drop(makers);

        create_private_dir(&staging.agent_home())?;
        fs_err::write(staging.path.join(RECORD), to_json(record)?)?;
        // A sandbox's folder is never empty, so this cannot replace one.
        match std::fs::rename(&staging.path, &self.path) {
            Ok(()) => Ok(lock),
            Err(error) => {
                tree::remove(&staging.path)?;
                Err(match error.kind() {
                    ErrorKind::DirectoryNotEmpty => SandboxError::Exists(self.name.clone()),
                    _ => error.into(),
                })
            }
        }
    }

    pub fn lock(&self) -> Result<Lock, SandboxError> {
        loop {
            let folder = self.open()?;
            folder.lock()?;
            if let Some(lock) = self.unless_deleted(folder)? {
                return Ok(lock);
            }
        }
    }

    /// `None` if another command is busy with the sandbox.
    pub fn try_lock(&self) -> Result<Option<Lock>, SandboxError> {
        let folder = self.open()?;
        match folder.try_lock() {
            Ok(()) => self.unless_deleted(folder),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn read(&self) -> Result<Record, SandboxError> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |source| SandboxError::Damaged { name: self.name.clone(), source };
        let bytes = match fs_err::read(self.path.join(RECORD)) {
            Err(_) if !self.path.exists() => return Err(SandboxError::Unknown(self.name.clone())),
            result => result.map_err(damaged)?,
        };
        if serde_json::from_slice(&bytes).is_ok_and(|v: Versioned| v.format > record::FORMAT) {
            return Err(SandboxError::Newer(self.name.clone()));
        }
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.into()))
    }

    pub fn write(&self, _lock: &Lock, record: &Record) -> Result<(), SandboxError> {
        let next = self.path.join("sandbox.next");
        fs_err::write(&next, to_json(record)?)?;
        Ok(fs_err::rename(next, self.path.join(RECORD))?)
    }

    /// Deletes a sandbox that has stopped.
    pub fn remove(&self, _lock: Lock) -> Result<(), SandboxError> {
        super::drivers::relay::release(self)?;
        let doomed = self.transit_path();
        fs_err::rename(&self.path, &doomed)?;
        Ok(tree::remove(&doomed)?)
    }

    fn open(&self) -> Result<File, SandboxError> {
        File::open(&self.path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => SandboxError::Unknown(self.name.clone()),
            _ => error.into(),
        })
    }

    /// Whoever held the lock before us may have deleted the sandbox.
    fn unless_deleted(&self, folder: File) -> Result<Option<Lock>, SandboxError> {
        let locked = folder.metadata()?.ino();
        let is_ours = self.path.metadata().is_ok_and(|present| present.ino() == locked);
        Ok(is_ours.then_some(Lock { folder }))
    }

    fn transit_path(&self) -> PathBuf {
        self.path.with_file_name(format!("{IN_TRANSIT}{:016x}", fastrand::u64(..)))
    }
}

fn parent(home: &Home) -> PathBuf {
    home.store().join("sandboxes")
}

fn entries(home: &Home) -> io::Result<Vec<String>> {
    match fs_err::read_dir(parent(home)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect(),
    }
}

fn to_json(record: &Record) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec_pretty(record)?)
}
