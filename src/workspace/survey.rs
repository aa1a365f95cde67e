//! Finds the files in a project that an agent must not see, reach or change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use launchers::confined::{Item, Kind};
use serde::{Deserialize, Serialize};

use super::rules::{Rules, Secrecy};
use super::tree::Tree;

#[derive(Clone, Debug)]
pub struct Finding {
    pub path: PathBuf,
    pub item: Item,
    pub secrecy: Option<Secrecy>,
    pub is_protected: bool,
}

/// Paths that no table names, and that a link or a git setting makes just as important.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    pub protected: BTreeSet<OsString>,
    pub secret: BTreeSet<OsString>,
}

impl Extras {
    pub fn has(&self, path: &Path) -> bool {
        self.protected.contains(path.as_os_str()) || self.secret.contains(path.as_os_str())
    }
}

pub struct Surveyor<'a> {
    pub project: &'a Path,
    pub rules: &'a Rules,
    pub extras: &'a mut Extras,
}

impl Surveyor<'_> {
    /// Sorted, so that a folder comes before what is in it.
    pub fn survey(&mut self, tree: &Tree) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (folder, entries) in &tree.folders {
            let is_secret_folder = self.rules.is_secret_folder(folder);
            for item in entries.iter().map(|entry| &entry.item) {
                let is_plain = matches!(item.kind, Kind::File | Kind::Folder);
                if !is_plain || is_secret_folder || self.rules.is_notable(&item.name) {
                    findings.extend(self.examine(&folder.join(&item.name), item));
                }
            }
        }
        // Links among those above have added to these.
        let Extras { protected, secret } = self.extras.clone();
        for path in protected.union(&secret).map(Path::new) {
            findings.extend(tree.get(path).and_then(|entry| self.examine(path, &entry.item)));
        }
        let by_path: BTreeMap<_, _> =
            findings.into_iter().map(|it| (it.path.clone(), it)).collect();
        by_path.into_values().collect()
    }

    pub fn examine(&mut self, path: &Path, item: &Item) -> Option<Finding> {
        let mut secrecy = match self.extras.secret.contains(path.as_os_str()) {
            true => Some(Secrecy::Certain),
            false => self.rules.secrecy(path),
        };
        let mut is_protected = self.is_protected(path);
        if let Kind::Link(target) = &item.kind {
            is_protected |= self.rules.leads_to_protected(path);
            let target = self.inside(&self.project.join(path).with_file_name(target));
            if is_protected || self.rules.is_in_protected(path) {
                self.extras.protected.extend(target.clone().map(Into::into));
            }
            let is_template = target.as_ref().is_some_and(|it| self.rules.is_template(it));
            if secrecy == Some(Secrecy::Certain) && !is_template {
                self.extras.secret.extend(target.map(Into::into));
            }
        }
        secrecy = secrecy.filter(|_| item.kind == Kind::File);
        (secrecy.is_some() || is_protected || item.kind == Kind::Socket).then(|| Finding {
            path: path.into(),
            item: item.clone(),
            secrecy,
            is_protected,
        })
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        is_dot_git(path)
            || self.rules.is_protected(path)
            || self.extras.protected.contains(path.as_os_str())
    }

    /// Protects what is at an absolute path, if that is in the project.
    pub fn protect(&mut self, path: &Path) {
        self.extras.protected.extend(self.inside(path).map(Into::into));
    }

    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().unwrap_or_else(|_| without_dots(path));
        let relative = real.strip_prefix(self.project).ok()?;
        let is_ordinary =
            relative.file_name().is_some() && !relative.iter().any(|name| name == ".git");
        (is_ordinary && !self.rules.is_writable(relative)).then(|| relative.into())
    }
}

pub fn is_dot_git(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Where an absolute path leads if it has no link in it.
pub fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut done, part| {
        match part {
            Component::ParentDir => drop(done.pop()),
            part => done.push(part),
        }
        done
    })
}
