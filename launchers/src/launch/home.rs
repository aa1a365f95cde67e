//! Prepares the agent's home. It runs inside the sandbox, where following the agent's links is harmless.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{HomeSetup, Reset};
use crate::layout::GUIDANCE_DIR;
use crate::name_matches;
use crate::tree;

pub fn prepare(
    home: &Path,
    setup: &HomeSetup,
    guidance: &[String],
) -> Result<(), (PathBuf, io::Error)> {
    let at = |relative: &str, step: &dyn Fn(&Path) -> io::Result<()>| {
        let path = home.join(relative);
        let parent = fs::create_dir_all(path.parent().unwrap_or(home));
        parent.and_then(|()| step(&path)).map_err(|cause| (path, cause))
    };
    for reset in &setup.reset {
        at(&reset.folder, &|folder| empty(folder, reset))?;
    }
    for (file, contents) in &setup.seed {
        at(file, &|path| if path.exists() { Ok(()) } else { fs::write(path, contents) })?;
    }
    for (link, target) in &setup.links {
        at(link, &|path| {
            if fs::read_link(path).is_ok_and(|present| present == Path::new(target)) {
                return Ok(());
            }
            tree::remove(path)?;
            symlink(target, path)
        })?;
    }
    for place in guidance {
        let source = Path::new(GUIDANCE_DIR).join(place);
        // The agent can do without, so what it has made of its home does not stop it.
        let _ = at(place, &|path| lead_to_guidance(path, &source));
    }
    Ok(())
}

/// A folder stays the agent's own, with a link for each entry. Nothing of the agent's is replaced.
fn lead_to_guidance(path: &Path, source: &Path) -> io::Result<()> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    for link in entries.chain([path.into()]) {
        if fs::read_link(&link).is_ok_and(|it| it.starts_with(GUIDANCE_DIR) && !it.exists()) {
            fs::remove_file(link)?;
        }
    }
    if source.is_file() {
        return symlink(source, path);
    }
    for entry in fs::read_dir(source)?.flatten() {
        fs::create_dir_all(path)?;
        let _ = symlink(entry.path(), path.join(entry.file_name()));
    }
    Ok(())
}

fn empty(folder: &Path, reset: &Reset) -> io::Result<()> {
    if !fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        // Emptying what a link points to could empty the project.
        return tree::remove(folder);
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if !reset.keep.iter().any(|pattern| name_matches(pattern, name.as_encoded_bytes())) {
            tree::remove(&entry.path())?;
        }
    }
    Ok(())
}
