//! What a sandbox gets of the user's besides the project: a cache, toolchains and context folders.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;

use launchers::room::plan::{Mount, Source};

use super::{give_to_agent, host_base};
use crate::home::create_private_dir;
use crate::sandbox::toolchains::CACHE_FOLDER;
use crate::sandbox::{Folder, Record};

/// They go before the project's own mount, because a context folder may hold the project.
pub fn mounts(folder: &Folder, record: &Record) -> io::Result<Vec<Mount>> {
    let toolchains = &record.resolved.toolchains;
    let mut mounts = Vec::new();
    if let Some(cache) = &toolchains.cache {
        create_private_dir(cache)?;
        give_to_agent(cache)?;
        mounts.push(Mount { source: Source::Home(cache.clone()), target: CACHE_FOLDER.into() });
    }
    let lent = toolchains.shared.iter().chain(&record.options.context);
    mounts.extend(
        lent.map(|path| Mount { source: Source::Lent(path.clone()), target: path.clone() }),
    );
    mounts.extend(toolchains.hidden.iter().cloned().filter_map(host_base::blank));
    for (index, (target, shown)) in toolchains.replaced.iter().enumerate() {
        let file = folder.path().join(format!("replacement-{index}"));
        fs_err::write(&file, toolchains.files.get(shown).map_or("", String::as_str))?;
        fs_err::set_permissions(&file, Permissions::from_mode(0o644))?;
        mounts.push(Mount { source: Source::ReadOnly(file), target: target.clone() });
    }
    Ok(mounts)
}
