//! Keeps the shared files of a real git directory and of the sandbox's likeness of it the same.

mod carry;
mod indexes;
mod pair;
mod plan;
mod refs;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use launchers::confined::{Edit, Root, Status};

pub use self::carry::Outcome;
use self::pair::Agreed;
pub use self::pair::Pair;
pub use self::plan::Step;
use super::packed::{self, Packed};
use crate::digest::Digest;
use crate::home::Home;
use crate::workspace::error::{Result, if_present};
use crate::workspace::files::Names;
use crate::workspace::history::capture::has_settled;
use crate::workspace::rules::Rules;

const MAX_FILE_BYTES: u64 = 1 << 30;

const INDEX: &str = "index";

const REAL: usize = 0;
const PRIVATE: usize = 1;

pub struct Mirror {
    pub real: Root,
    pub private: Root,
    home: Home,
    /// Has the index that both sides last agreed on.
    base_index: PathBuf,
    /// Has the refs that were packed at the start.
    base_packed: PathBuf,
    first_packed: Option<Arc<Packed>>,
    /// By side, as last read.
    packed: [(Option<Status>, Arc<Packed>); 2],
}

impl Mirror {
    /// `folder` holds the private tops. `None` if the real directory has gone.
    pub fn open(home: &Home, folder: &Path, pair: &Pair) -> io::Result<Option<Self>> {
        let private = Root::open(&folder.join(&pair.top))?;
        let name = Digest::of(pair.real.path.as_encoded_bytes()).short();
        Ok(pair.real.open()?.map(|real| Self {
            real,
            private,
            home: home.clone(),
            base_index: folder.join(format!("index-{name}")),
            base_packed: folder.join(format!("packed-{name}")),
            first_packed: None,
            packed: Default::default(),
        }))
    }

    /// Shows `visit` each folder in which a shared file can change.
    pub fn folders(&mut self, pair: &Pair, visit: &mut dyn FnMut(&mut Root, &Path)) -> Result<()> {
        let visit = &mut |root: &mut Root, folder: &Path| {
            visit(root, folder);
            None
        };
        for side in [REAL, PRIVATE] {
            let prefix = pair.place(side, "".as_ref());
            pair.real.list(&mut Names { root: self.side(side), visit }, &prefix)?;
        }
        Ok(())
    }

    /// Fills a private directory that nobody uses yet.
    pub fn seed(&mut self, pair: &mut Pair, rules: &Rules) -> Result<()> {
        let owner = Some(self.real.status()?.owner);
        let tree = pair.real.list(&mut self.real, "".as_ref())?;
        for (folder, entry) in tree.entries() {
            let (path, status) = (folder.join(&entry.item.name), entry.item.status);
            let is_settled = has_settled(status.changed) && has_settled(status.modified);
            if pair.keeps_apart(&path) {
                continue;
            }
            let Some((bytes, modified)) = read(&mut self.real, &path)? else { continue };
            let mut marked = None;
            if *path == *INDEX {
                self.keep_base_index(&bytes)?;
                marked = pair.mark(&bytes, rules);
            }
            let (target, copy) = (pair.place(PRIVATE, &path), marked.as_ref().unwrap_or(&bytes));
            self.private.create_folders(&pair.place(PRIVATE, folder), owner)?;
            self.private.edit(&target, &Edit::File { mode: 0o644, modified }, owner, &copy[..])?;
            // The copy has the same old time, so any write to it will show.
            let copied = self.private.item(&target)?.map(|item| item.status);
            let statuses = [Some(status), copied].map(|status| status.filter(|_| is_settled));
            let digest = Digest::of(&bytes);
            let digests = [digest, marked.map_or(digest, |marked| Digest::of(&marked))];
            pair.agreed.insert(path.into(), Agreed { digests, statuses });
        }
        // Last, because git may have been moving refs into it meanwhile.
        let file = Path::new(packed::FILE);
        if pair.real.is_common()
            && let Some((bytes, modified)) = read(&mut self.real, file)?
        {
            fs_err::write(&self.base_packed, &bytes)?;
            let edit = Edit::File { mode: 0o644, modified };
            self.private.edit(&pair.place(PRIVATE, file), &edit, owner, &bytes[..])?;
        }
        Ok(())
    }

    fn side(&mut self, side: usize) -> &mut Root {
        if side == REAL { &mut self.real } else { &mut self.private }
    }
}

fn read(root: &mut Root, path: &Path) -> io::Result<Option<(Vec<u8>, SystemTime)>> {
    let Some(file) = if_present(root.file(path))? else { return Ok(None) };
    let metadata = file.metadata()?;
    let mut bytes = Vec::new();
    // Nothing that git writes is so large, and an empty file is as useless.
    file.take(if metadata.len() > MAX_FILE_BYTES { 0 } else { MAX_FILE_BYTES })
        .read_to_end(&mut bytes)?;
    Ok(Some((bytes, metadata.modified().unwrap_or(UNIX_EPOCH))))
}
