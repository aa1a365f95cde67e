//! Reads and replaces one file, through its links and keeping its permissions.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 16 << 20;
const MAX_LINKS: usize = 40;

/// `None` if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // Opening a pipe would wait for ever.
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
        _ => {}
    }
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(Some(bytes))
}

/// The file that `path` leads to, which need not exist.
pub fn target(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

/// The folders that writing `path` would create, innermost first.
pub fn missing_folders(path: &Path) -> Vec<PathBuf> {
    let is_missing = |folder: &&Path| folder.symlink_metadata().is_err();
    target(path).ancestors().skip(1).take_while(is_missing).map(Path::to_owned).collect()
}

/// Gives the file new contents in one step, or removes it.
pub fn replace(path: &Path, contents: Option<&[u8]>, is_program: bool) -> io::Result<()> {
    let path = target(path);
    let Some(contents) = contents else { return fs::remove_file(path) };
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    let existing = path.metadata().ok().filter(|_| !is_program);
    if existing.as_ref().is_some_and(platform::has_other_names) {
        // A rename would part it from its hard links.
        return fs::write(path, contents);
    }
    let mut file = platform::temporary(folder, existing.as_ref(), is_program)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path().persist(path)?)
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && platform::is_executable(&found))
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    use super::*;

    pub fn has_other_names(file: &Metadata) -> bool {
        file.nlink() > 1
    }

    pub fn is_executable(file: &Metadata) -> bool {
        file.mode() & 0o100 != 0
    }

    pub fn temporary(
        folder: &Path,
        like: Option<&Metadata>,
        is_program: bool,
    ) -> io::Result<tempfile::NamedTempFile> {
        let mode = like.map_or(if is_program { 0o755 } else { 0o644 }, |_| 0o600);
        let permissions = fs::Permissions::from_mode(mode);
        let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        if let Some(like) = like {
            // Only root may give a file away, and only root can have met someone else's.
            let _ = fchown(file.as_file(), Some(like.uid()), Some(like.gid()));
            file.as_file().set_permissions(like.permissions())?;
        }
        Ok(file)
    }
}

/// A new file takes the access rules of its folder.
#[cfg(windows)]
mod platform {
    use super::*;

    pub fn has_other_names(_: &Metadata) -> bool {
        false
    }

    pub fn is_executable(_: &Metadata) -> bool {
        true
    }

    pub fn temporary(
        folder: &Path,
        _: Option<&Metadata>,
        _: bool,
    ) -> io::Result<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(folder)
    }
}
