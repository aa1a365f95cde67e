//! Joins two indexes that the user and the agent each changed before the other's change arrived.

use std::collections::BTreeMap;
use std::path::Path;

use super::command::{Output, blank};
use crate::home::Home;
use crate::workspace::error::Result;

/// The agent's index, with each entry that the user changed since `base` as the user has it.
pub fn merge(home: &Home, uses_sha256: bool, [base, users, agents]: [&[u8]; 3]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir_in(home.store())?;
    let file = folder.path().join("index");
    let git = |file: &Path| {
        let mut command = blank(home, uses_sha256)?;
        command.env("GIT_INDEX_FILE", file);
        Result::Ok(command)
    };
    let list = |index: &[u8]| {
        if index.is_empty() {
            return Ok(Vec::new());
        }
        fs_err::write(&file, index)?;
        git(&file)?.args(["ls-files", "--stage", "-z"]).bytes()
    };
    let (base, users) = (list(base)?, list(users)?);
    let (base, users) = (by_path(&base), by_path(&users));

    let removal = format!("0 {}\t", "0".repeat(if uses_sha256 { 64 } else { 40 }));
    let mut edits = Vec::new();
    for path in base.keys().chain(users.keys()).filter(|path| base.get(*path) != users.get(*path)) {
        edits.extend([removal.as_bytes(), path, b"\0"]);
        edits.extend(users.get(path).into_iter().flatten().flat_map(|line| [*line, b"\0"]));
    }
    fs_err::write(&file, agents)?;
    if !edits.is_empty() {
        git(&file)?.args(["update-index", "-z", "--index-info"]).fed(&mut &edits.concat()[..])?;
    }
    Ok(fs_err::read(file)?)
}

/// A path in conflict has several lines.
fn by_path(listing: &[u8]) -> BTreeMap<&[u8], Vec<&[u8]>> {
    let mut lines: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in listing.split(|&byte| byte == 0) {
        if let Some(tab) = memchr::memchr(b'\t', line) {
            lines.entry(&line[tab + 1..]).or_default().push(line);
        }
    }
    lines
}
