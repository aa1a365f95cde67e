//! The files that are written for each start of a sandbox. Every driver shows them read-only.

use std::path::PathBuf;

use launchers::layout::{HOME, SETTINGS_FILE, USER, USER_ID};

use super::Room;
use crate::sandbox::network;

/// Each file's path inside the sandbox, and its contents.
pub fn files(room: &Room) -> std::io::Result<Vec<(PathBuf, String)>> {
    let name = &room.record.name;
    let passwd = format!(
        "root:x:0:0:root:/root:/bin/sh\n\
         {USER}:x:{USER_ID}:{USER_ID}:{USER}:{HOME}:/bin/sh\n\
         nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    );
    let files = [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("root:x:0:\n{USER}:x:{USER_ID}:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{name}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {name}\n::1 localhost\n")),
        // Names are resolved by the gateway, so a lookup inside fails at once.
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ("/etc/bash.bashrc", "[ -n \"$PS1\" ] && PS1='\\u@\\h:\\w\\$ '\n".into()),
        (SETTINGS_FILE, serde_json::to_string(&room.record.settings())?),
    ];
    let files = files.into_iter().map(|(path, contents)| (path.into(), contents));
    let files =
        files.chain(room.record.resolved.toolchains.files.clone()).chain(room.shield.files.clone());
    let files = files.chain(room.record.resolved.imported.files.clone());
    Ok(files.chain(network::roots_file(room.home, room.record)?).collect())
}
