//! The network's small JSON files. Each has a version, and only its owner can read it.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

/// A missing file reads as the default.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    let bytes = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        bytes => bytes?,
    };
    // The parser's own message could quote a secret.
    let unusable = |why| io::Error::other(format!("{} {why}", path.display()));
    let stored: Versioned<serde_json::Value> =
        serde_json::from_slice(&bytes).map_err(|_| unusable("is damaged"))?;
    if stored.format > FORMAT {
        return Err(unusable("was written by a newer DefenseClaw"));
    }
    T::deserialize(stored.content).map_err(|_| unusable("is damaged"))
}

/// Readers see the old file or the new one.
pub fn write(path: &Path, content: &impl Serialize) -> io::Result<()> {
    Ok(draft(path, content)?.persist(path).map(drop)?)
}

/// The file under another name, for a caller that syncs it or must not replace one.
pub fn draft(path: &Path, content: &impl Serialize) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec_pretty(&Versioned { format: FORMAT, content })?)?;
    Ok(file)
}
