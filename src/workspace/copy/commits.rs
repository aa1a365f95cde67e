//! Moves commits between a copy's checkouts and the project's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use launchers::confined::Root;
use serde::{Deserialize, Serialize};

use super::{Copy, Process};
use crate::workspace::error::Result;
use crate::workspace::files::beneath;
use crate::workspace::git::Checkout;
use crate::workspace::git::command::{Output, users};
use crate::workspace::git::objects::Sink;
use crate::workspace::tree;

const MAX_ANSWER_BYTES: u64 = 64 << 20;
const BRANCHES: &str = "refs/heads/";

/// Ids by the names of HEAD, branches, tags and the stash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refs(pub BTreeMap<String, String>);

/// What one of the copy's checkouts has that the host lacks.
pub struct News {
    pub checkout: PathBuf,
    pub changed: BTreeMap<String, String>,
    pub head: Option<String>,
    /// The ref that HEAD stands for.
    pub branch: String,
}

impl Refs {
    pub fn on_host(checkout: &Checkout) -> Result<Self> {
        // It fails where there is no commit yet.
        Ok(Self::parse(
            &users(&checkout.git_dir).args(["show-ref", "--head"]).bytes().unwrap_or_default(),
        ))
    }

    fn parse(listing: &[u8]) -> Self {
        let is_work = |name: &str| {
            matches!(name, "HEAD" | "refs/stash")
                || name.starts_with(BRANCHES)
                || name.starts_with("refs/tags/")
        };
        let is_id =
            |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|it| it.is_ascii_hexdigit());
        let listing = String::from_utf8_lossy(listing);
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Self(
            pairs
                .filter(|(id, name)| is_id(id) && is_work(name))
                .map(|(id, name)| (name.into(), id.into()))
                .collect(),
        )
    }
}

/// Git in one of the project's checkouts.
pub struct Host(pub Checkout);

impl Host {
    pub fn git(&self) -> Command {
        users(&self.0.git_dir)
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", name]).line().ok()
    }

    fn branch(&self) -> String {
        self.git().args(["symbolic-ref", "--quiet", "HEAD"]).line().unwrap_or("HEAD".into())
    }

    fn leads_to(&self, old: &str, new: &str) -> bool {
        self.git().args(["merge-base", "--is-ancestor", old, new]).bytes().is_ok()
    }

    /// Fails unless the ref is still `old`.
    fn set(&self, name: &str, new: &str, old: Option<&str>) -> Result<()> {
        self.git()
            .args(["update-ref", "-m", "defenseclaw: pull", "--", name, new, old.unwrap_or("")])
            .bytes()
            .map(drop)
    }

    /// Gives `id` a branch, under this name unless that would lose commits or move a checkout.
    pub fn keep_on_branch(&self, name: &str, id: &str) -> Result<String> {
        let full = format!("{BRANCHES}{name}");
        let worktrees = self.git().args(["worktree", "list", "--porcelain"]).line()?;
        let is_checked_out =
            worktrees.lines().any(|line| line.strip_prefix("branch ") == Some(&full));
        match self.value(&full) {
            Some(old) if old == id => Ok(name.into()),
            Some(old) if is_checked_out || !self.leads_to(&old, id) => {
                self.keep_on_branch(&format!("{name}-{}", &id[..7]), id)
            }
            old => self.set(&full, id, old.as_deref()).map(|()| name.into()),
        }
    }

    /// Gives one of the agent's refs a place, and says where. The files have been brought already.
    pub fn take(
        &self,
        sandbox: &str,
        name: &str,
        id: &str,
        is_agents_head: bool,
    ) -> Result<String> {
        let old = self.value(name);
        let short = name.strip_prefix(BRANCHES).or(name.strip_prefix("refs/")).unwrap_or(name);
        if old.as_deref() == Some(id) {
            return Ok(short.into());
        }
        if name == self.branch() {
            // The index follows, and keeps what the user has staged.
            let mut follow = self.git();
            follow.args(["read-tree", "-m", "-i"]).args(&old).arg(id);
            if is_agents_head
                && old.as_ref().is_none_or(|old| self.leads_to(old, id))
                && follow.bytes().is_ok()
            {
                return self.set("HEAD", id, old.as_deref()).map(|()| short.into());
            }
        } else if old.is_none()
            && !matches!(name, "HEAD" | "refs/stash")
            && self.set(name, id, None).is_ok()
        {
            return Ok(short.into());
        }
        self.keep_apart(sandbox, name, id)
    }

    /// Keeps one of the agent's refs under a name that says whose it is.
    pub fn keep_apart(&self, sandbox: &str, name: &str, id: &str) -> Result<String> {
        let short = name.strip_prefix(BRANCHES).or(name.strip_prefix("refs/")).unwrap_or(name);
        let commit = self.value(&format!("{id}^{{commit}}"));
        commit.map_or(Ok(short.into()), |id| {
            self.keep_on_branch(&format!("dc/{sandbox}-{}", short.replace('/', "-")), &id)
        })
    }
}

impl Copy<'_> {
    pub(super) fn start_git(
        &self,
        checkout: &Path,
        args: &[&str],
        input: &[u8],
    ) -> io::Result<Box<dyn Process>> {
        let folder = beneath(&self.request.inside.workdir(), checkout);
        let mut command: Vec<OsString> =
            vec!["git".into(), "-C".into(), folder.into(), "--git-dir=.git".into()];
        command.extend(args.iter().map(Into::into));
        let mut git = self.request.inside.start(command)?;
        git.write_all(input)?;
        git.close_input()?;
        Ok(git)
    }

    /// What git inside printed, even if it then failed: these commands fail to say "none".
    pub(super) fn ask_git(
        &self,
        checkout: &Path,
        args: &[&str],
        input: &[u8],
    ) -> io::Result<Vec<u8>> {
        let mut answer = Vec::new();
        let read = self
            .start_git(checkout, args, input)
            .and_then(|git| git.take(MAX_ANSWER_BYTES).read_to_end(&mut answer));
        match read {
            Err(error) if error.kind() != io::ErrorKind::Other => Err(error),
            _ => Ok(answer),
        }
    }

    pub(super) fn head_inside(&self, checkout: &Path) -> io::Result<News> {
        let refs = Refs::parse(&self.ask_git(checkout, &["show-ref", "--head"], b"")?);
        let branch = self.ask_git(checkout, &["symbolic-ref", "--quiet", "HEAD"], b"")?;
        let branch = Some(String::from_utf8_lossy(&branch).trim().to_owned())
            .filter(|it| it.starts_with(BRANCHES));
        let head = refs.0.get("HEAD").cloned();
        let known = self.refs.get(checkout).cloned().unwrap_or_default().0;
        let is_news = |(name, id): &(String, String)| match name == "HEAD" {
            true => branch.is_none() && !known.values().any(|it| it == id),
            false => known.get(name) != Some(id),
        };
        let changed = refs.0.into_iter().filter(is_news).collect();
        Ok(News {
            checkout: checkout.into(),
            changed,
            head,
            branch: branch.unwrap_or("HEAD".into()),
        })
    }

    /// For each checkout that the copy had when it was last collected.
    pub(super) fn new_commits(&self) -> Result<Vec<News>> {
        let has_git = |entries: &[_]| {
            tree::find(entries, ".git".as_ref()).is_some_and(tree::Entry::is_folder)
        };
        let checkouts = self.work.folders.iter().filter(|(_, entries)| has_git(entries));
        let mut all = checkouts
            .map(|(folder, _)| self.head_inside(folder))
            .collect::<io::Result<Vec<_>>>()?;
        all.retain(|news| !news.changed.is_empty());
        Ok(all)
    }

    /// Adds the objects of the new commits to the host's checkout. No ref names them yet.
    pub(super) fn fetch(&self, news: &News, host: &Host) -> Result<()> {
        let wanted: String = news.changed.values().map(|id| format!("{id}\n")).collect();
        let known = self.refs.get(&news.checkout).into_iter().flat_map(|refs| refs.0.values());
        let known: String = known.map(|id| format!("^{id}\n")).collect();
        let mut root = Root::open(&host.0.common_dir)?;
        let mut sink = Sink {
            home: self.request.home,
            common_dir: &mut root,
            uses_sha256: host.0.uses_sha256(),
        };
        let mut attempt = |revisions: &str| {
            let args = ["pack-objects", "--revs", "--stdout", "--quiet"];
            sink.add_pack(
                &mut self.start_git(&news.checkout, &args, revisions.as_bytes())?,
                false,
            )?;
            let whole = ["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"];
            host.git().args(whole).fed(&mut wanted.as_bytes()).map(drop)
        };
        // Either side may since have dropped commits that both had.
        attempt(&format!("{wanted}{known}")).or_else(|_| attempt(&wanted))
    }

    /// Gives each of the copy's checkouts the host's HEAD. Says where the agent's own could not follow.
    pub(super) fn send_commits(&mut self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (path, known) in self.refs.clone() {
            let Some(host) = Checkout::at(&beneath(self.request.project, &path)).map(Host) else {
                continue;
            };
            let Some(head) = host.value("HEAD").filter(|head| known.0.get("HEAD") != Some(head))
            else {
                continue;
            };
            let old =
                known.0.get("HEAD").filter(|id| host.value(&format!("{id}^{{commit}}")).is_some());
            let revisions =
                format!("{head}\n{}", old.map(|id| format!("^{id}\n")).unwrap_or_default());
            let pack = host
                .git()
                .args(["pack-objects", "--revs", "--stdout", "--quiet"])
                .fed(&mut revisions.as_bytes())?;
            let inside = self.head_inside(&path)?;
            let succeeds = |args: &[&str], input: &[u8]| {
                self.start_git(&path, args, input)
                    .and_then(|mut git| io::copy(&mut git, &mut io::sink()))
                    .is_ok()
            };
            let is_kept = succeeds(&["index-pack", "--stdin"], &pack)
                && succeeds(&["update-ref", "refs/remotes/host/HEAD", &head], b"");
            let has_own = inside.changed.contains_key(&inside.branch);
            let follows = is_kept
                && (!has_own || succeeds(&["merge-base", "--is-ancestor", "HEAD", &head], b""))
                && succeeds(&["reset", "--quiet", "--mixed", &head], b"");
            let refs = &mut self.refs.entry(path.clone()).or_default().0;
            refs.extend(is_kept.then(|| ("HEAD".into(), head.clone())));
            refs.extend(follows.then_some((inside.branch, head)));
            if !follows {
                warnings.push(format!(
                    "the copy of {} has commits of its own; yours are at `host/HEAD` there",
                    host.0.worktree.display()
                ));
            }
        }
        Ok(warnings)
    }
}
