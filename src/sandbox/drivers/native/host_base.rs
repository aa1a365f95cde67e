//! The `host` base: the machine's own system folders, and an allow list of its `/etc`.

use std::fs;
use std::path::{Path, PathBuf};

use launchers::layout::INSTALL_DIR;
use launchers::name_matches;
use launchers::room::plan::{Mount, Plan, Source};
use serde::Deserialize;

use super::NativeError;
use crate::sandbox::project::user_home;
use crate::tables::HOST_BASE;

#[derive(Deserialize)]
struct Table {
    folders: Vec<PathBuf>,
    etc: Vec<String>,
    hidden: Vec<PathBuf>,
}

pub fn add(plan: &mut Plan, state: &Path) -> Result<(), NativeError> {
    let table: Table = HOST_BASE.read()?;
    let mut mounts = Vec::new();
    let mut share = |path: PathBuf| mounts.push((Source::ReadOnly(path.clone()), path));

    for folder in &table.folders {
        match fs::read_link(folder) {
            Ok(target) => plan.links.push((folder.clone(), target)),
            Err(_) if folder.is_dir() => share(folder.clone()),
            Err(_) => {}
        }
    }
    for entry in fs::read_dir("/etc")? {
        let entry = entry?;
        for pattern in &table.etc {
            let (first, rest) = pattern.split_once('/').unzip();
            if name_matches(first.unwrap_or(pattern), entry.file_name().as_encoded_bytes()) {
                let path = rest.map_or_else(|| entry.path(), |rest| entry.path().join(rest));
                if path.exists() {
                    share(path);
                }
            }
        }
    }

    // The host's /usr has covered the image's, and has no mount point for it. Merging the two at the
    // nearest folder that the host has supplies one.
    let parent = Path::new(INSTALL_DIR).ancestors().skip(1).find(|folder| folder.is_dir());
    let parent = parent.unwrap_or(Path::new("/usr"));
    let relative = parent.strip_prefix("/").unwrap_or(parent);
    let ours = plan.layers.iter().map(|layer| layer.join(relative)).filter(|path| path.is_dir());
    mounts.push((Source::Merged(ours.chain([parent.into()]).collect()), parent.into()));

    // Some machines keep homes below /usr. Outermost first, and each only once.
    let home = user_home();
    let mut hidden: Vec<_> =
        table.hidden.into_iter().chain(home.clone()).chain([state.into()]).collect();
    hidden.retain(|path| {
        table.folders.iter().any(|folder| path.starts_with(folder) && path != folder)
    });
    hidden.sort();
    hidden.dedup_by(|inner, outer| inner.starts_with(outer));
    plan.mounts.extend(mounts.into_iter().map(|(source, target)| Mount { source, target }));
    for path in hidden {
        if Some(&path) == home.as_ref() {
            // Writable, so that the project and the toolchains can get their mount points in it.
            plan.mounts.push(Mount { source: Source::Scratch { bytes: 1 << 20 }, target: path });
        } else {
            plan.mounts.extend(blank(path));
        }
    }
    Ok(())
}

/// The mount that makes a file or folder of the host's look empty.
pub fn blank(target: PathBuf) -> Option<Mount> {
    let source = match target.symlink_metadata().ok()? {
        found if found.is_dir() => Source::Empty,
        found if found.is_file() => Source::Device("/dev/null".into()),
        _ => return None,
    };
    Some(Mount { source, target })
}
