//! What a sandbox gets of the user's besides the project: a cache, toolchains and context folders.

use std::io;

use launchers::room::plan::{Mount, Source};

use super::{give_to_agent, host_base};
use crate::home::create_private_dir;
use crate::sandbox::Record;
use crate::sandbox::toolchains::CACHE_FOLDER;

/// They go before the project's own mount, because a context folder may hold the project.
pub fn mounts(record: &Record) -> io::Result<Vec<Mount>> {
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
    Ok(mounts)
}
