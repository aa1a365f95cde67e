//! The files that are written for each start of a sandbox. Every driver shows them read-only.

use std::path::{Path, PathBuf};

use launchers::layout::{GIT_CONFIG_LINK, SETTINGS_FILE, USER_ID, system_files};

use super::Room;
use crate::home::Home;
use crate::sandbox::{Record, network};

/// An engine makes these by itself.
const HOSTNAME: &str = "/etc/hostname";
const HOSTS: &str = "/etc/hosts";

/// Each file's path inside the sandbox, and its contents.
pub fn files(room: &Room) -> std::io::Result<Vec<(PathBuf, String)>> {
    Ok([of_record(room.home, room.record)?, room.shield.files.clone()].concat())
}

/// Those that are known before the project has been looked at.
pub fn of_record(home: &Home, record: &Record) -> std::io::Result<Vec<(PathBuf, String)>> {
    let name = &record.name;
    let files = [
        (HOSTNAME, format!("{name}\n")),
        (HOSTS, format!("127.0.0.1 localhost {name}\n::1 localhost\n")),
        (SETTINGS_FILE, serde_json::to_string(&record.settings())?),
    ];
    let files = system_files(USER_ID, USER_ID).into_iter().chain(files);
    let files = files.map(|(path, contents)| (path.into(), contents));
    let files = files.chain(record.resolved.toolchains.files.clone());
    let files = files.chain(record.resolved.imported.files.clone());
    Ok(files.chain(network::roots_file(home, record)?).collect())
}

pub fn is_in_image(path: &Path, contents: &str) -> bool {
    system_files(USER_ID, USER_ID)
        .iter()
        .any(|(at, text)| path == Path::new(at) && contents == text)
}

/// Those that an engine which mounts none of them has to be given.
pub fn unmounted(room: &Room) -> std::io::Result<Vec<(PathBuf, String)>> {
    let mut files = files(room)?;
    files.retain(|(path, text)| !is_in_image(path, text) && path != HOSTNAME && path != HOSTS);
    let (link, target) = GIT_CONFIG_LINK;
    files.iter_mut().filter(|file| file.0 == *link).for_each(|file| file.0 = target.into());
    Ok(files)
}
