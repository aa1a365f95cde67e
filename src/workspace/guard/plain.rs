//! The folders in which a start found nothing to cover. While no name in one has come or gone, the
//! guard need not read it again, so a project is walked only once.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;

use launchers::confined::{Item, Kind, Root, Status};
use launchers::wire::frame;
use serde::{Deserialize, Serialize};

use crate::workspace::survey::Finding;
use crate::workspace::tree::Tree;

const FILE: &str = "plain-folders";

#[derive(Default, Serialize, Deserialize)]
pub struct PlainFolders(HashMap<OsString, Seen>);

#[derive(Serialize, Deserialize)]
struct Seen {
    inode: u64,
    changed: i64,
    subfolders: Vec<OsString>,
}

impl PlainFolders {
    pub fn of(tree: &Tree, findings: &[Finding]) -> Self {
        let notable: HashSet<_> = findings.iter().filter_map(|it| it.path.parent()).collect();
        let plain = tree.settled_folders.iter().filter(|(path, _)| !notable.contains(&**path));
        let seen = plain.filter_map(|(path, Status { inode, changed, .. })| {
            let subfolders = tree.folders.get(path)?.iter().filter(|entry| entry.is_folder());
            let subfolders = subfolders.map(|entry| entry.item.name.clone()).collect();
            Some((path.into(), Seen { inode: *inode, changed: *changed, subfolders }))
        });
        Self(seen.collect())
    }

    pub fn write(&self, guard_folder: &Path) -> io::Result<()> {
        let bytes = postcard::to_extend(self, Vec::new()).map_err(io::Error::other)?;
        fs_err::write(guard_folder.join(FILE), bytes)
    }

    /// Without it, every folder is read.
    pub fn read(guard_folder: &Path) -> Self {
        let bytes = std::fs::read(guard_folder.join(FILE));
        bytes.and_then(|bytes| frame::decode(&bytes)).unwrap_or_default()
    }

    /// All that matters in a folder, if it is plain and has not changed.
    pub fn subfolders(&self, project: &mut Root, folder: &Path) -> Option<Vec<Item>> {
        let seen = self.0.get(folder.as_os_str())?;
        let now = project.item(folder).ok()??.status;
        let item = |name: &OsString| Item {
            name: name.clone(),
            kind: Kind::Folder,
            status: Status::default(),
        };
        ((now.inode, now.changed) == (seen.inode, seen.changed))
            .then(|| seen.subfolders.iter().map(item).collect())
    }
}
