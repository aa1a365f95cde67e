//! Keeps the shared files of a real git directory and of the sandbox's likeness of it the same.

mod indexes;
mod locks;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use launchers::confined::{Edit, Kind, Root, Status};
use serde::{Deserialize, Serialize};

use self::indexes::Converted;
use self::locks::{lock_of, take_lock};
use super::GitDir;
use super::frozen::{self, Frozen};
use super::index::Index;
use super::inert::is_inert;
use crate::digest::Digest;
use crate::home::Home;
use crate::workspace::error::{Result, about, if_present};
use crate::workspace::files::{Names, beneath};
use crate::workspace::history::capture::has_settled;
use crate::workspace::rules::Rules;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// Where the agent's value of a ref goes if the user moved the ref in the same instant.
const DISPLACED: &str = "refs/defenseclaw";

const INDEX: &str = "index";

const REAL: usize = 0;
const PRIVATE: usize = 1;

/// What is stored of a mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub real: GitDir,
    /// The private top's name, and this directory's path in it.
    pub top: String,
    pub prefix: OsString,
    pub uses_sha256: bool,
    pub frozen: Option<Frozen>,
    /// Each file as it was when both sides last agreed.
    agreed: BTreeMap<OsString, Agreed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Agreed {
    /// By side. They differ for an index that has the marks of [`Frozen`].
    digests: [Digest; 2],
    /// By side: a status that is known to mean its digest.
    statuses: [Option<Status>; 2],
}

pub struct Mirror {
    pub real: Root,
    pub private: Root,
    home: Home,
    /// Has the index that both sides last agreed on.
    base_index: PathBuf,
}

/// One file to copy or, with no digest, to remove.
pub struct Step {
    path: PathBuf,
    from: usize,
    digest: Option<Digest>,
    /// What the other side had.
    replaces: Option<Digest>,
    /// Where it goes, if not to the same path.
    displaced: Option<PathBuf>,
    /// It is the index, and both sides have changed it.
    merges: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// A lock of the user's git that held a file up.
    pub locked: Option<PathBuf>,
    /// The names of all locks that did, on either side.
    pub awaited: BTreeSet<OsString>,
    pub notices: Vec<String>,
    /// Files that stay as they were, though the agent's git has moved on to other versions.
    pub left_behind: Vec<PathBuf>,
}

impl Pair {
    pub fn new(real: GitDir, top: String, prefix: &Path, uses_sha256: bool) -> Self {
        Self {
            real,
            top,
            prefix: prefix.into(),
            uses_sha256,
            frozen: None,
            agreed: BTreeMap::new(),
        }
    }

    /// Whether the two differ at most in what only saves reading.
    pub fn agrees_like(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|pair| pair.agreed.iter().map(|(path, it)| (path, it.digests)));
        ours.eq(theirs)
    }

    /// Our patterns, beneath the folder of the private tops.
    pub fn patterns_file(&self) -> PathBuf {
        Path::new(&self.top).join(&self.prefix).join(frozen::PATTERNS_FILE)
    }

    /// The user's index for the sandbox, unless it needs no change.
    fn mark(&self, users: &[u8], rules: &Rules) -> Option<Vec<u8>> {
        self.frozen.as_ref()?.mark(&Index::parse(users, self.uses_sha256)?, rules)
    }

    /// Whether the sandbox has a file of this name for a purpose of ours.
    fn keeps_apart(&self, path: &Path) -> bool {
        self.frozen.is_some() && path == frozen::PATTERNS_FILE
    }

    fn place(&self, side: usize, path: &Path) -> PathBuf {
        if side == REAL { path.into() } else { beneath(self.prefix.as_ref(), path) }
    }
}

impl Step {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_export(&self) -> bool {
        self.from == PRIVATE
    }

    /// Whether it may leave commits with no ref or log to keep them from git's collector.
    pub fn may_orphan(&self) -> bool {
        let drops_ref = self.digest.is_none() && self.path.iter().any(|name| name == "refs");
        self.is_export() && (drops_ref || self.path == Path::new("packed-refs"))
    }
}

impl Mirror {
    /// `folder` holds the private tops. `None` if the real directory has gone.
    pub fn open(home: &Home, folder: &Path, pair: &Pair) -> io::Result<Option<Self>> {
        let private = Root::open(&folder.join(&pair.top))?;
        let name = Digest::of(pair.real.path.as_encoded_bytes()).short();
        let base_index = folder.join(format!("index-{name}"));
        Ok(pair.real.open()?.map(|real| Self { real, private, home: home.clone(), base_index }))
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
        for (folder, entry) in pair.real.list(&mut self.real, "".as_ref())?.entries() {
            let (path, status) = (folder.join(&entry.item.name), entry.item.status);
            let is_settled = has_settled(status.changed) && has_settled(status.modified);
            let Some((bytes, modified)) = read(&mut self.real, &path)? else { continue };
            let mut marked = None;
            if pair.keeps_apart(&path) {
                continue;
            } else if *path == *INDEX {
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
        Ok(())
    }

    /// What would make the sides agree. The objects that the steps name exist by the time it returns.
    pub fn plan(&mut self, pair: &mut Pair) -> Result<Vec<Step>> {
        let [real, private] = [self.digests(pair, REAL)?, self.digests(pair, PRIVATE)?];
        let head = Path::new("HEAD");
        // A directory that has lost its HEAD is being deleted, and that is nobody's work.
        if pair.real.has_state && (!real.contains_key(head) || !private.contains_key(head)) {
            return Ok(Vec::new());
        }
        let known: Vec<PathBuf> = pair.agreed.keys().map(Into::into).collect();
        let mut steps = Vec::new();
        for path in real.keys().chain(private.keys()).chain(&known).collect::<BTreeSet<_>>() {
            let now = [real.get(path).copied(), private.get(path).copied()];
            let base =
                pair.agreed.get(path.as_os_str()).map_or([None; 2], |it| it.digests.map(Some));
            let step = |from: usize| Step {
                path: path.clone(),
                from,
                digest: now[from],
                replaces: now[1 - from],
                displaced: None,
                merges: false,
            };
            let is_agents_news = now[PRIVATE] != base[PRIVATE];
            if now == base || pair.keeps_apart(path) {
                continue;
            } else if now[REAL] == now[PRIVATE] && (is_agents_news || path != INDEX) {
                agree(pair, path, now[REAL].map(|digest| [digest; 2]));
            } else if now[REAL] == base[REAL] {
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
        // No ref may vanish on its way into the packed ones, nor a list name what is not there yet.
        steps.sort_by_key(|step| match step.path.to_str() {
            Some("packed-refs") => 0,
            _ if step.digest.is_none() && !step.path.starts_with("reftable") => 1,
            Some("HEAD" | "index" | "reftable/tables.list") => 3,
            _ if step.digest.is_none() => 4,
            _ => 2,
        });
        Ok(steps)
    }

    pub fn carry_out(
        &mut self,
        pair: &mut Pair,
        steps: &[Step],
        rules: &Rules,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let is_foreign = steps.iter().any(Step::is_export).then(|| pair.real.foreign_branches());
        for step in steps {
            if step.is_export()
                && is_foreign.as_ref().is_some_and(|is_foreign| is_foreign(&step.path))
            {
                continue;
            }
            match self.copy(pair, step, rules, outcome) {
                // The agent can make its own side whatever it likes, and has only itself to blame.
                Err(_) if !step.is_export() => {}
                // A ref that cannot exist beside one of the user's, as `a/b` cannot beside `a`.
                Err(error)
                    if launchers::confined::is_absent(&error)
                        || error.kind() == io::ErrorKind::IsADirectory => {}
                copied => copied.map_err(about(&pair.real.path().join(&step.path)))?,
            }
        }
        Ok(self.private.finish()?)
    }

    fn copy(
        &mut self,
        pair: &mut Pair,
        step: &Step,
        rules: &Rules,
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        let to = 1 - step.from;
        let source = read(self.side(step.from), &pair.place(step.from, &step.path))?;
        // If it has changed again, we hear of that and come back.
        if source.as_ref().map(|(bytes, _)| Digest::of(bytes)) != step.digest
            || (step.is_export()
                && source.as_ref().is_some_and(|(bytes, _)| !is_inert(&step.path, bytes)))
        {
            return Ok(());
        }
        let bytes = source.as_ref().map_or(&[][..], |(bytes, _)| bytes);
        let converted = match *step.path == *INDEX && source.is_some() {
            true => self.convert_index(pair, step, bytes, rules)?,
            false => Some(Converted::plain(bytes.into())),
        };
        let Some(Converted { copy, left_behind }) = converted else { return Ok(()) };
        let owner = Some(self.real.status()?.owner);
        let target = pair.place(to, step.displaced.as_ref().unwrap_or(&step.path));
        let root = self.side(to);
        root.create_folders(target.parent().unwrap_or(&target), owner)?;
        let Some(lock) = take_lock(root, &target)? else {
            let lock = lock_of(&target);
            outcome.awaited.extend(lock.file_name().map(Into::into));
            if to == REAL {
                outcome.locked = Some(pair.real.path().join(lock));
            }
            return Ok(());
        };
        let written = (|| {
            if read(root, &target)?.map(|(bytes, _)| Digest::of(&bytes)) != step.replaces {
                return Ok(false);
            }
            // Git compares the index's time with its files', so the time is kept.
            let edit = source.as_ref().map_or(Edit::Remove, |(_, modified)| Edit::File {
                mode: 0o644,
                modified: *modified,
            });
            root.edit(&target, &edit, owner, &copy[..]).map(|()| true)
        })();
        root.edit(&lock, &Edit::Remove, None, io::empty())?;
        // An empty folder would stand in the way of a ref, or look like a rebase under way.
        let is_needed = |it: &Path| {
            it.as_os_str().is_empty() || it.parent() == Some("refs".as_ref()) || it == "refs"
        };
        let emptied = step.path.ancestors().skip(1);
        for folder in emptied.take_while(|it| source.is_none() && !is_needed(it)) {
            let _ = root.edit(&pair.place(to, folder), &Edit::Remove, None, io::empty());
        }
        match (written?, &step.displaced) {
            (false, _) => {}
            (true, Some(displaced)) => outcome.notices.push(format!(
                "You and the agent moved {} at the same time. The agent's commit is at {}.",
                step.path.display(),
                displaced.display()
            )),
            (true, None) => {
                let by_side = |digest| {
                    let mut digests = [digest; 2];
                    // A joined index counts as a change of the user's, which the next pass sends in.
                    if matches!(copy, Cow::Owned(_)) && !step.merges {
                        digests[to] = Digest::of(&copy);
                    }
                    digests
                };
                agree(pair, &step.path, step.digest.map(by_side));
                outcome.left_behind.extend(left_behind);
                if *step.path == *INDEX {
                    self.keep_base_index(bytes)?;
                }
            }
        }
        Ok(())
    }

    fn digests(&mut self, pair: &mut Pair, side: usize) -> Result<BTreeMap<PathBuf, Digest>> {
        let prefix = pair.place(side, "".as_ref());
        let tree = pair.real.list(self.side(side), &prefix)?;
        let mut digests = BTreeMap::new();
        for (folder, entry) in tree.entries().filter(|(_, entry)| entry.item.kind == Kind::File) {
            let (path, status) = (folder.join(&entry.item.name), entry.item.status);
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

    fn side(&mut self, side: usize) -> &mut Root {
        if side == REAL { &mut self.real } else { &mut self.private }
    }
}

fn agree(pair: &mut Pair, path: &Path, digests: Option<[Digest; 2]>) {
    match digests {
        Some(digests) => pair.agreed.insert(path.into(), Agreed { digests, statuses: [None; 2] }),
        None => pair.agreed.remove(path.as_os_str()),
    };
}

fn read(root: &mut Root, path: &Path) -> io::Result<Option<(Vec<u8>, std::time::SystemTime)>> {
    let Some(file) = if_present(root.file(path))? else { return Ok(None) };
    let metadata = file.metadata()?;
    let mut bytes = Vec::new();
    // Nothing that git writes is so large, and an empty file is as useless.
    file.take(if metadata.len() > MAX_FILE_BYTES { 0 } else { MAX_FILE_BYTES })
        .read_to_end(&mut bytes)?;
    Ok(Some((bytes, metadata.modified().unwrap_or(UNIX_EPOCH + Duration::ZERO))))
}
