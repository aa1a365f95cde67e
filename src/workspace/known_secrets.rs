//! Remembers the files that have been hidden in a project.
//!
//! An agent cannot read one, but it can rename the folder that holds it, or remove the link that gave
//! it away. The next start would then have no reason to hide it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use launchers::confined::{Item, Root};
use launchers::wire::frame;

use super::error::{Result, if_present};
use super::files::replace;
use super::history;
use super::rules::{Rules, Secrecy};
use super::search::search;
use super::survey::Finding;
use super::tree::Tree;
use crate::home::{Home, create_private_dir};

/// The last known path of each, by its inode. A later entry replaces an earlier one.
type Known = BTreeMap<u64, OsString>;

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
            File::options()
                .append(true)
                .create(true)
                .open(&self.file)?
                .write_all(&encode(&new)?)?;
        }
        Ok(())
    }

    /// Adds to `findings`, which are sorted, the known secrets that they lack.
    pub fn recall(
        &self,
        root: &mut Root,
        tree: &Tree,
        rules: &Rules,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let known = self.read()?;
        let mut present: Vec<(PathBuf, Item)> = Vec::new();
        let mut missing = Vec::new();
        for (&inode, path) in &known {
            match root.item(path.as_ref())?.filter(|item| item.status.inode == inode) {
                Some(item) => present.push((path.into(), item)),
                None => {
                    missing.extend(Path::new(path).file_name().map(|name| (name.into(), inode)))
                }
            }
        }
        present.extend(search(root, tree, &missing, true)?.into_values());
        if !missing.is_empty() {
            let now = present.iter().map(|(path, item)| (item.status.inode, path.into())).collect();
            replace(&self.file, &encode(&now)?)?;
        }
        for (path, item) in present.into_iter().filter(|(path, _)| !rules.is_unmasked(path)) {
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

    fn read(&self) -> io::Result<Known> {
        let bytes = if_present(fs_err::read(&self.file))?.unwrap_or_default();
        let mut rest = &bytes[..];
        Ok(std::iter::from_fn(|| frame::read(&mut rest).ok()).collect())
    }
}

fn encode(known: &Known) -> io::Result<Vec<u8>> {
    Ok(known.iter().map(|entry| frame::encode(&entry)).collect::<io::Result<Vec<_>>>()?.concat())
}
