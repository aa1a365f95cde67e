//! Keeps a project's catalog between calls, because reading 150 plugins takes many times longer
//! than checking that none of their files has changed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use launchers::files::stamper;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::han::catalog::{Catalog, Sources};
use crate::han::site::{Entry, Files, Hash, Stamp};
use crate::han::trust::{self, Trust};
use crate::han::{Store, User, lock};

const FILE: &str = "index";
/// File times advance in ticks. A file that changed this recently could change again unnoticed.
const SETTLED_NANOSECONDS: i128 = 20_000_000;

/// Each path that was looked at, and what was there.
type Seen = Vec<(PathBuf, Option<Stamp>)>;

#[derive(Serialize, Deserialize)]
struct Index {
    user: User,
    /// The folder that all plugins are in. Paths below it are kept relative, which is faster.
    base: PathBuf,
    seen: Seen,
    catalog: Catalog,
}

pub fn catalog(host: &Host, project: &Path, store: &Store) -> io::Result<Catalog> {
    let is_current = |index: &Index| {
        let stamp = stamper(&index.base);
        index.user == host.user && index.seen.iter().all(|(path, was)| stamp(path) == *was)
    };
    if let Some(index) = store.load(FILE).filter(is_current) {
        return Ok(index.catalog);
    }

    let settled = Timestamp::now().as_nanosecond() - SETTLED_NANOSECONDS;
    let files = Noting { host, seen: Mutex::default() };
    // Another build may read the same files differently.
    files.note(&std::env::current_exe()?);
    files.note(&store.path(trust::FILE));
    let (user, trust) = (&host.user, Trust::load(store));
    let catalog = Catalog::discover(&Sources { user, host: &files, site: &files, project }, trust);

    let has_all = |folder: &&Path| catalog.plugins.iter().all(|it| it.root.starts_with(folder));
    let base = catalog.plugins.first().and_then(|it| it.root.ancestors().find(has_all));
    let base = base.unwrap_or(project).to_owned();
    let mut seen = std::mem::take(&mut *lock(&files.seen));
    for (path, _) in &mut seen {
        if let Some(rest) = path.strip_prefix(&base).ok().filter(|rest| *rest != Path::new("")) {
            *path = rest.into();
        }
    }
    let index = Index { user: user.clone(), base, seen, catalog };
    if index.seen.iter().flat_map(|(_, stamp)| stamp).all(|it| i128::from(it.changed) < settled) {
        // Without it the next call is only slower.
        let _ = store.save(FILE, &index);
    }
    Ok(index.catalog)
}

struct Noting<'a> {
    host: &'a Host,
    seen: Mutex<Seen>,
}

impl Noting<'_> {
    fn note(&self, path: &Path) {
        lock(&self.seen).push((path.into(), Stamp::at(path)));
    }
}

impl Files for Noting<'_> {
    fn list(&self, folders: &[PathBuf]) -> io::Result<Vec<Vec<Entry>>> {
        folders.iter().for_each(|folder| self.note(folder));
        self.host.list(folders)
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        self.note(file);
        self.host.read(file)
    }

    fn hash(&self, files: &[PathBuf]) -> io::Result<Vec<Option<Hash>>> {
        files.iter().for_each(|file| self.note(file));
        self.host.hash(files)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.note(path);
        self.host.resolve(path)
    }
}
