//! The project: secrets, protected files, git, review, undo and copies.

mod copies;
mod exactness;
mod frozen;
mod git;
mod protection;
mod refs;
mod review;
mod secrets;
mod undo;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Account, World};

/// A user with a git identity, whose project has one commit.
pub fn repository(account: Account) -> World {
    let world = World::new(account);
    world.write(
        &world.home.join(".gitconfig"),
        "[user]\nname = A User\nemail = user@example.com\n[init]\ndefaultBranch = main\n",
    );
    world.host("git init -q && mkdir src && seq 20 >src/main.txt && echo read me >README && git add . && git commit -qm first");
    world
}

impl World {
    /// What a script that must succeed prints on the host.
    #[track_caller]
    pub fn host(&self, script: &str) -> String {
        self.outside(&format!("set -e; {script}")).succeeds().stdout
    }

    /// The same in a sandbox that is deleted afterwards.
    #[track_caller]
    fn agent(&self, script: &str) -> String {
        self.inside(&[], &format!("set -e; {script}")).succeeds().stdout
    }

    fn has(&self, path: &str) -> bool {
        self.project.join(path).symlink_metadata().is_ok()
    }

    /// One list of `review --json`, as "CHANGE PATH" with each line's risks.
    fn reviewed(&self, list: &str) -> Vec<(String, String)> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |it: &Value| {
            (format!("{} {}", text(&it["change"]), text(&it["path"])), it["risks"].to_string())
        };
        self.sandbox("review --json").succeeds().json()[list]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

/// Every name beneath a folder but `.git`, with its type, mode and contents. It must be readable.
pub fn picture(top: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let contents = if metadata.is_symlink() {
            path.read_link().unwrap().into_os_string().into_encoded_bytes()
        } else if metadata.is_dir() {
            let entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
            pending.extend(entries.filter(|path| !path.ends_with(".git")));
            Vec::new()
        } else if metadata.is_file() {
            std::fs::read(&path).unwrap()
        } else {
            Vec::new()
        };
        found.insert(
            path.strip_prefix(top).unwrap().into(),
            (metadata.permissions().mode(), contents),
        );
    }
    found
}
