//! Remembers the files that have been hidden in a project.
//!
//! An agent cannot read one, but it can rename the folder that holds it, or remove the link that gave
//! it away. The next start would then have no reason to hide it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use launchers::confined::{Item, Kind, Root};
use launchers::wire::frame;

use super::error::{Result, if_present};
use super::files::replace;
use super::history;
use super::rules::{Rules, Secrecy};
use super::search::search;
use super::survey::{Extras, Finding};
use super::tree::{Entry, Tree};
use crate::home::{Home, create_private_dir};

/// The last known path of each, by its inode. A later entry replaces an earlier one.
type Known = BTreeMap<u64, OsString>;
/// In place of the inode of one that is not in the project now.
const AWAY: u64 = 0;

pub struct KnownSecrets {
    file: PathBuf,
}

impl KnownSecrets {
    pub fn of(home: &Home, project: &Path) -> Self {
        Self { file: history::folder(home, project).join("secrets") }
    }

    /// Call it before any agent can see these files' covers.
    pub fn add(&self, hidden: &[(PathBuf, u64)]) -> io::Result<()> {
        let known = self.read()?;
        let is_new = |(path, inode): &&(PathBuf, u64)| known.get(inode).is_none_or(|it| it != path);
        let new: Known =
            hidden.iter().filter(is_new).map(|(path, inode)| (*inode, path.into())).collect();
        if !new.is_empty() {
            create_private_dir(self.file.parent().unwrap_or(&self.file))?;
            File::options().append(true).create(true).open(&self.file)?.write_all(&encode(new)?)?;
        }
        Ok(())
    }

    /// Adds to `findings`, which are sorted, the known secrets that they lack.
    pub fn recall(
        &self,
        root: &mut Root,
        tree: &Tree,
        rules: &Rules,
        extras: &mut Extras,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let (mut present, mut missing) = (Vec::<(PathBuf, Item)>::new(), Vec::new());
        let known = self.read_all()?;
        let by_inode = by_inode(&known);
        let away =
            known.iter().filter(|(inode, _)| *inode == AWAY).map(|(inode, path)| (inode, path));
        let mut absent = Vec::new();
        for (&inode, path) in by_inode.iter().chain(away) {
            // An editor saves it as a new file under the old name.
            let item = root.item(path.as_ref())?.filter(|item| item.kind == Kind::File);
            let identity = (Path::new(path).file_name().unwrap_or_default().to_owned(), inode);
            if inode != AWAY && item.as_ref().is_none_or(|item| item.status.inode != inode) {
                missing.push(identity.clone());
            }
            match item {
                Some(item) => present.push((path.into(), item)),
                None => absent.push((path, identity)),
            }
        }
        let moved = search(root, tree, &missing, true)?;
        // It may come back, as from a stash, and nothing but this would then tell what it is.
        absent
            .retain(|(path, it)| !moved.contains_key(it) && rules.secrecy(path.as_ref()).is_none());
        absent.iter().for_each(|(path, _)| mark(path.as_ref(), rules, extras));
        present.extend(moved.into_values());
        let now = present.iter().map(|(path, item)| (item.status.inode, path.into()));
        let now: BTreeSet<_> =
            now.chain(absent.into_iter().map(|(path, _)| (AWAY, path.clone()))).collect();
        if now != known.iter().cloned().collect() {
            replace(&self.file, &encode(now)?)?;
        }
        for (path, item) in present.into_iter().filter(|(path, _)| !rules.is_unmasked(path)) {
            mark(&path, rules, extras);
            let secrecy = Some(Secrecy::Certain);
            match findings.binary_search_by(|found| found.path.cmp(&path)) {
                Ok(at) => findings[at].secrecy = findings[at].secrecy.or(secrecy),
                Err(at) => {
                    findings.insert(at, Finding { path, item, secrecy, is_protected: false })
                }
            }
        }
        Ok(())
    }

    /// Adds to `extras` the known secrets in a part of the project that may have been moved.
    pub fn recognise(&self, tree: &Tree, rules: &Rules, extras: &mut Extras) -> io::Result<()> {
        let known = self.read()?;
        for (folder, Entry { item, .. }) in tree.entries().filter(|_| !known.is_empty()) {
            if known.get(&item.status.inode).is_some_and(|it| Path::new(it).ends_with(&item.name)) {
                mark(&folder.join(&item.name), rules, extras);
            }
        }
        Ok(())
    }

    fn read(&self) -> io::Result<Known> {
        Ok(by_inode(&self.read_all()?))
    }

    fn read_all(&self) -> io::Result<Vec<(u64, OsString)>> {
        let bytes = if_present(fs_err::read(&self.file))?.unwrap_or_default();
        let mut rest = &bytes[..];
        Ok(std::iter::from_fn(|| frame::read(&mut rest).ok()).collect())
    }
}

fn by_inode(entries: &[(u64, OsString)]) -> Known {
    entries.iter().filter(|(inode, _)| *inode != AWAY).cloned().collect()
}

/// Has whatever the user saves at `path` hidden too.
fn mark(path: &Path, rules: &Rules, extras: &mut Extras) {
    if rules.secrecy(path).is_none() && !rules.is_unmasked(path) {
        extras.secret.insert(path.into());
    }
}

fn encode(known: impl IntoIterator<Item = (u64, OsString)>) -> io::Result<Vec<u8>> {
    Ok(known
        .into_iter()
        .map(|entry| frame::encode(&entry))
        .collect::<io::Result<Vec<_>>>()?
        .concat())
}
