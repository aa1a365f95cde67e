//! The files that are written for each start of a sandbox. Every driver shows them read-only.

use std::path::PathBuf;

use launchers::layout::{SETTINGS_FILE, USER_ID, system_files};

use super::Room;
use crate::sandbox::network;

/// Each file's path inside the sandbox, and its contents.
pub fn files(room: &Room) -> std::io::Result<Vec<(PathBuf, String)>> {
    let name = &room.record.name;
    let files = [
        ("/etc/hostname", format!("{name}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {name}\n::1 localhost\n")),
        (SETTINGS_FILE, serde_json::to_string(&room.record.settings())?),
    ];
    let files = system_files(USER_ID, USER_ID).into_iter().chain(files);
    let files = files.map(|(path, contents)| (path.into(), contents));
    let files =
        files.chain(room.record.resolved.toolchains.files.clone()).chain(room.shield.files.clone());
    let files = files.chain(room.record.resolved.imported.files.clone());
    Ok(files.chain(network::roots_file(room.home, room.record)?).collect())
}
