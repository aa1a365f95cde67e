//! Decides what an agent sees in the place of a file that may be a secret.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::files::Files;
use super::git::frozen::escaped;
use super::git::{Tracked, Version};
use super::rules::Secrecy;
use crate::policy::redact;

pub enum Sight {
    Itself,
    /// An empty file, which git must be told to ignore.
    Nothing,
    /// What git has. To the agent's git the file is then unchanged, so no commit can damage it.
    Committed {
        contents: Vec<u8>,
        is_executable: bool,
    },
}

pub fn sight(files: &mut dyn Files, path: &Path, secrecy: Secrecy, tracked: &mut Tracked) -> Sight {
    // One that we cannot read, the agent cannot read either; but its mode may change.
    let Ok(contents) = files.read_start(path) else { return Sight::Nothing };
    let Some(contents) = contents else { return Sight::Itself };
    if secrecy == Secrecy::Suspected && !holds_secret(&contents) {
        return Sight::Itself;
    }
    match tracked.version(path, &contents) {
        Ok(Version::Same) => Sight::Itself,
        Ok(Version::Other { contents, is_executable }) => {
            Sight::Committed { contents, is_executable }
        }
        Ok(Version::Untracked) | Err(_) => Sight::Nothing,
    }
}

fn holds_secret(contents: &[u8]) -> bool {
    let text = String::from_utf8_lossy(contents);
    redact(&text) != text
}

/// The line of an exclude file for this name at any depth, as the agent can rename its folder.
pub fn exclude_line(path: &Path) -> Vec<u8> {
    [b"**/", &escaped(path.file_name().unwrap_or_default().as_bytes())[..], b"\n"].concat()
}

/// The line of an attributes file that gives this path, from the checkout's top, our filter.
pub fn attributes_line(path: &Path) -> Vec<u8> {
    let is_special = |byte: u8| byte.is_ascii_whitespace() || b"*?[\\\"".contains(&byte);
    let pattern =
        path.as_os_str().as_bytes().iter().map(|&it| if is_special(it) { b'?' } else { it });
    [b'/'].into_iter().chain(pattern).chain(*b" filter=defenseclaw-hidden\n").collect()
}
