//! Removes a tree that an agent made.
//!
//! The standard library's removal stops at a folder that is not writable, as Go's module cache is,
//! and needs a descriptor and a stack frame for each level of a tree that may be very deep.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// More than one name, which is all that a folder at the top has.
const MAX_DESCENT_BYTES: usize = 256;

/// Removes a file, link or folder, if it exists, and follows no link. Nothing else may be changing
/// the tree, unless it is inside the same sandbox.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(metadata) if metadata.is_dir() => unlock(path)?,
        _ => return fs::remove_file(path),
    }
    let mut pending = vec![(path.to_owned(), false)];
    let mut moved = 0_u64;
    while let Some((folder, is_emptied)) = pending.pop() {
        if is_emptied {
            fs::remove_dir(folder)?;
            continue;
        }
        pending.push((folder.clone(), true));
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let mut inner = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(inner)?;
                continue;
            }
            unlock(&inner)?;
            // A deep folder is moved up to the top, so that no path grows too long.
            if inner.as_os_str().len() > path.as_os_str().len() + MAX_DESCENT_BYTES {
                let numbered = std::iter::repeat_with(|| {
                    moved += 1;
                    path.join(moved.to_string())
                });
                let free = { numbered }.find(|name| name.symlink_metadata().is_err());
                let free = free.ok_or(ErrorKind::AlreadyExists)?;
                fs::rename(&inner, &free)?;
                inner = free;
            }
            pending.push((inner, false));
        }
    }
    Ok(())
}

fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat};

    use super::*;

    #[test]
    fn locked_and_deep_folders_go_and_link_targets_stay() {
        let scratch = tempfile::tempdir().unwrap();
        let (tree, outside) = (scratch.path().join("tree"), scratch.path().join("outside"));
        fs::create_dir_all(tree.join("1/2")).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "kept").unwrap();
        std::os::unix::fs::symlink(&outside, tree.join("1/link")).unwrap();
        fs::set_permissions(tree.join("1"), fs::Permissions::from_mode(0o0)).unwrap();
        let mut folder = openat(CWD, &tree, OFlags::DIRECTORY, Mode::empty()).unwrap();
        for _ in 0..3000 {
            mkdirat(&folder, "deep", Mode::RWXU).unwrap();
            folder = openat(&folder, "deep", OFlags::DIRECTORY, Mode::empty()).unwrap();
        }

        remove(&tree).unwrap();
        assert!(!tree.exists());
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "kept");
    }
}
