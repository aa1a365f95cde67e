//! Works out which files must go which way.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use launchers::confined::Kind;

use super::{INDEX, Mirror, PRIVATE, Pair, REAL, read};
use crate::digest::Digest;
use crate::workspace::error::Result;
use crate::workspace::history::capture::has_settled;

/// Where the agent's value of a ref goes if the user moved it in the same instant, or works on it elsewhere.
const DISPLACED: &str = "refs/defenseclaw";

/// One file to copy or, with no digest, to remove.
pub struct Step {
    pub(super) path: PathBuf,
    pub(super) from: usize,
    pub digest: Option<Digest>,
    /// What the other side had.
    pub(super) replaces: Option<Digest>,
    /// Where it goes, if not to the same path.
    pub(super) displaced: Option<PathBuf>,
    /// It is the index, and both sides have changed it.
    pub(super) merges: bool,
}

impl Step {
    /// The file that it changes.
    pub fn target(&self) -> &Path {
        self.displaced.as_ref().unwrap_or(&self.path)
    }

    pub fn is_export(&self) -> bool {
        self.from == PRIVATE
    }
}

impl Mirror {
    /// What would make the sides agree. The objects that the steps name exist by the time it returns.
    pub fn plan(&mut self, pair: &mut Pair) -> Result<Vec<Step>> {
        let [real, private] = [self.digests(pair, REAL)?, self.digests(pair, PRIVATE)?];
        let head = Path::new("HEAD");
        // A directory that has lost its HEAD is being deleted, and that is nobody's work.
        if pair.real.has_state && (!real.contains_key(head) || !private.contains_key(head)) {
            return Ok(Vec::new());
        }
        let (first, packed) =
            (self.first_packed()?, [self.packed(pair, REAL)?, self.packed(pair, PRIVATE)?]);
        let known = pair.agreed.keys().chain(&pair.unpacked).map(PathBuf::from);
        let known: Vec<_> =
            known.chain(packed.iter().flat_map(|side| side.differences(&first))).collect();
        let real_dir = pair.real.clone();
        let is_foreign = LazyCell::new(|| real_dir.foreign_branches());
        let mut steps = Vec::new();
        for path in real.keys().chain(private.keys()).chain(&known).collect::<BTreeSet<_>>() {
            let now =
                [(&real, &packed[REAL]), (&private, &packed[PRIVATE])].map(|(own, packed)| {
                    own.get(path).copied().or_else(|| packed.get(path).map(Digest::of))
                });
            let base = match pair.agreed.get(path.as_os_str()) {
                Some(agreed) => agreed.digests.map(Some),
                None if pair.unpacked.contains(path.as_os_str()) => [None; 2],
                None => [first.get(path).map(Digest::of); 2],
            };
            let step = |from: usize| Step {
                path: path.clone(),
                from,
                digest: now[from],
                replaces: now[1 - from],
                displaced: None,
                merges: false,
            };
            let is_agents_news = now[PRIVATE] != base[PRIVATE];
            if now == base {
                continue;
            } else if now[REAL] == now[PRIVATE] && (is_agents_news || path != INDEX) {
                self.agree(pair, path, now[REAL].map(|digest| [digest; 2]))?;
            } else if now[REAL] == base[REAL] && !(*is_foreign)(path) {
                steps.push(step(PRIVATE));
            } else if path == INDEX && is_agents_news && !now.contains(&None) {
                steps.push(Step { merges: true, ..step(PRIVATE) });
            } else {
                if now[PRIVATE].is_some() && is_agents_news && path.starts_with("refs") {
                    let name = format!(
                        "{DISPLACED}/{}",
                        now[PRIVATE].map(|it| it.short()).unwrap_or_default()
                    );
                    steps.push(Step {
                        displaced: Some(name.into()),
                        replaces: None,
                        ..step(PRIVATE)
                    });
                }
                steps.push(step(REAL));
            }
        }
        // A removed ref may be in a new one's way, and no list may name what is not there yet.
        steps.sort_by_key(|step| match step.path.to_str() {
            _ if step.digest.is_none() && !step.path.starts_with("reftable") => 1,
            Some("HEAD" | "index" | "reftable/tables.list") => 3,
            _ if step.digest.is_none() => 4,
            _ => 2,
        });
        Ok(steps)
    }

    fn digests(&mut self, pair: &mut Pair, side: usize) -> Result<BTreeMap<PathBuf, Digest>> {
        let prefix = pair.place(side, "".as_ref());
        let tree = pair.real.list(self.side(side), &prefix)?;
        let mut digests = BTreeMap::new();
        for (folder, entry) in tree.entries().filter(|(_, entry)| entry.item.kind == Kind::File) {
            let (path, status) = (folder.join(&entry.item.name), entry.item.status);
            if pair.keeps_apart(&path) {
                continue;
            }
            let place = pair.place(side, &path);
            let agreed = pair.agreed.get_mut(path.as_os_str());
            let digest = match agreed {
                Some(agreed) if agreed.statuses[side] == Some(status) => agreed.digests[side],
                agreed => {
                    let is_settled = has_settled(status.changed);
                    let Some((bytes, _)) = read(self.side(side), &place)? else { continue };
                    let digest = Digest::of(&bytes);
                    if let Some(agreed) =
                        agreed.filter(|it| it.digests[side] == digest && is_settled)
                    {
                        agreed.statuses[side] = Some(status);
                    }
                    digest
                }
            };
            digests.insert(path, digest);
        }
        Ok(digests)
    }
}
