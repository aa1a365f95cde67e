//! What git's index says of a project's files.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Checkout;
use super::command::{Output, blank};
use super::objects::blob_id;
use crate::home::Home;
use crate::workspace::error::Result;

pub struct Tracked {
    home: Home,
    project: PathBuf,
    /// By folder. Each is read when it is first needed.
    indexes: HashMap<PathBuf, Lookup>,
}

enum Lookup {
    NoCheckout,
    Unreadable,
    Read(Index),
}

struct Index {
    checkout: Checkout,
    /// The output of `ls-files`, and in it each entry's fields and path.
    listing: Vec<u8>,
    entries: Vec<(Range<usize>, Range<usize>)>,
}

/// A file as git has it.
pub enum Version {
    Untracked,
    Same,
    Other { contents: Vec<u8>, is_executable: bool },
}

impl Tracked {
    pub fn new(home: &Home, project: &Path) -> Self {
        Self { home: home.clone(), project: project.into(), indexes: HashMap::new() }
    }

    /// Whether git tracks something beneath the folder, or cannot say.
    pub fn may_hold_any(&mut self, folder: &Path) -> bool {
        match self.lookup(folder) {
            (Lookup::Read(index), path) => {
                let prefix = [path.as_os_str().as_bytes(), b"/"].concat();
                // A submodule is tracked by the folder's own name.
                index.fields_of(&path).is_some()
                    || index.first_from(&prefix).is_some_and(|(_, it)| it.starts_with(&prefix))
            }
            (lookup, _) => matches!(lookup, Lookup::Unreadable),
        }
    }

    pub fn version(&mut self, file: &Path, contents: &[u8]) -> Result<Version> {
        let home = self.home.clone();
        let (Lookup::Read(index), path) = self.lookup(file) else { return Ok(Version::Untracked) };
        let fields = String::from_utf8_lossy(index.fields_of(&path).unwrap_or_default());
        let [mode @ ("100644" | "100755"), id, _] = fields.split(' ').collect::<Vec<_>>()[..]
        else {
            return Ok(Version::Untracked);
        };
        if blob_id(contents, index.checkout.uses_sha256()) == id {
            return Ok(Version::Same);
        }
        let contents = reader(&home, &index.checkout)?.args(["cat-file", "blob", id]).bytes()?;
        Ok(Version::Other { contents, is_executable: mode == "100755" })
    }

    /// The nearest checkout's index, and the path as it has it.
    fn lookup(&mut self, path: &Path) -> (&Lookup, PathBuf) {
        let absolute = self.project.join(path);
        for folder in absolute.ancestors().skip(1) {
            let lookup = self.indexes.entry(folder.into()).or_insert_with(|| {
                Checkout::at(folder).map_or(Lookup::NoCheckout, |checkout| {
                    Index::read(&self.home, checkout).map_or(Lookup::Unreadable, Lookup::Read)
                })
            });
            if !matches!(lookup, Lookup::NoCheckout) {
                return (
                    &self.indexes[folder],
                    absolute.strip_prefix(folder).unwrap_or(path).into(),
                );
            }
        }
        (&Lookup::NoCheckout, PathBuf::new())
    }
}

impl Index {
    fn read(home: &Home, checkout: Checkout) -> Result<Self> {
        let listing = reader(home, &checkout)?.args(["ls-files", "--stage", "-z"]).bytes()?;
        let mut start = 0;
        let entry = |end: usize| {
            let start = std::mem::replace(&mut start, end + 1);
            let tab = start + memchr::memchr(b'\t', &listing[start..end])?;
            Some((start..tab, tab + 1..end))
        };
        let entries = memchr::memchr_iter(0, &listing).filter_map(entry).collect();
        Ok(Self { checkout, listing, entries })
    }

    /// The fields and path of the first entry that does not sort before `path`.
    fn first_from(&self, path: &[u8]) -> Option<(&[u8], &[u8])> {
        let text = |range: &Range<usize>| &self.listing[range.clone()];
        let (fields, found) =
            self.entries.get(self.entries.partition_point(|it| text(&it.1) < path))?;
        Some((text(fields), text(found)))
    }

    fn fields_of(&self, path: &Path) -> Option<&[u8]> {
        let path = path.as_os_str().as_bytes();
        self.first_from(path).filter(|(_, found)| *found == path).map(|(fields, _)| fields)
    }
}

fn reader(home: &Home, checkout: &Checkout) -> Result<Command> {
    let mut command = blank(home, checkout.uses_sha256())?;
    command.env("GIT_INDEX_FILE", checkout.git_dir.join("index"));
    command.env("GIT_OBJECT_DIRECTORY", checkout.common_dir.join("objects"));
    Ok(command)
}
