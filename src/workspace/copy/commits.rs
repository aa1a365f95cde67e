//! Moves commits between a copy's checkouts and the project's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use launchers::confined::Root;
use serde::{Deserialize, Serialize};

use super::host::{BRANCHES, Host, STASH};
use super::remote::Remote;
use super::{Copy, Process, git_dir};
use crate::workspace::error::Result;
use crate::workspace::files::beneath;
use crate::workspace::git::command::Output;
use crate::workspace::git::objects::Sink;
use crate::workspace::git::{Checkout, is_id};
use crate::workspace::tree;

const MAX_ANSWER_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refs {
    /// By the names of HEAD, branches, tags and stashes.
    pub ids: BTreeMap<String, String>,
    /// The one that the copy was last put on.
    pub branch: String,
}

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
        let host = Host(checkout.clone());
        let refs = Self::ask(|args| Ok(host.git().args(args).bytes().unwrap_or_default()))?;
        Ok(Self { branch: host.branch(), ..refs })
    }

    fn ask(git: impl Fn(&[&str]) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let text = |args: &[&str]| git(args).map(|it| String::from_utf8_lossy(&it).into_owned());
        let (mut refs, mut newest_stash) = (BTreeMap::new(), None);
        for (id, name) in text(&["show-ref", "--head"])?.lines().filter_map(|it| it.split_once(' '))
        {
            if name == "HEAD" || name.starts_with(BRANCHES) || name.starts_with("refs/tags/") {
                refs.extend(is_id(id).then(|| (name.into(), id.into())));
            } else if name == STASH {
                newest_stash = Some(id.to_owned());
            }
        }
        if let Some(newest) = newest_stash {
            // The others are in its log, where their places shift.
            let all = text(&["rev-list", "--walk-reflogs", STASH])?;
            let all = all.lines().chain([&*newest]).filter(|id| is_id(id));
            refs.extend(all.map(|id| (format!("{STASH}-{}", &id[..7]), id.into())));
        }
        Ok(Self { ids: refs, ..Self::default() })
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
        let refs = Refs::ask(|args| self.ask_git(checkout, args, b""))?;
        let branch = self.ask_git(checkout, &["symbolic-ref", "--quiet", "HEAD"], b"")?;
        let branch = Some(String::from_utf8_lossy(&branch).trim().to_owned())
            .filter(|it| it.starts_with(BRANCHES));
        let head = refs.ids.get("HEAD").cloned();
        let known = self.refs.get(checkout).cloned().unwrap_or_default().ids;
        let is_news = |(name, id): &(String, String)| match name == "HEAD" {
            true => branch.is_none() && !known.values().any(|it| it == id),
            false => known.get(name) != Some(id),
        };
        let changed = refs.ids.into_iter().filter(is_news).collect();
        Ok(News {
            checkout: checkout.into(),
            changed,
            head,
            branch: branch.unwrap_or("HEAD".into()),
        })
    }

    /// Those that have no new commit, which a look at their files tells sooner than a start of git.
    pub(super) fn untouched_checkouts(&self, remote: &mut Remote) -> io::Result<BTreeSet<PathBuf>> {
        let mut untouched = BTreeSet::new();
        for checkout in self.checkouts().filter(|it| self.refs.contains_key(*it)) {
            if let Some(sent_at) = self.sent_at
                && git_dir::has_refs_as_sent(remote, &checkout.join(".git"), sent_at)?
            {
                untouched.insert(checkout.clone());
            }
        }
        Ok(untouched)
    }

    /// Those that the copy had when it was last collected.
    fn checkouts(&self) -> impl Iterator<Item = &PathBuf> {
        let has_git = |entries: &[_]| {
            tree::find(entries, ".git".as_ref()).is_some_and(tree::Entry::is_folder)
        };
        self.work.folders.iter().filter(move |(_, entries)| has_git(entries)).map(|it| it.0)
    }

    pub(super) fn new_commits(&self) -> Result<Vec<News>> {
        let touched = self.checkouts().filter(|it| !self.untouched.contains(*it));
        let mut all = touched.map(|it| self.head_inside(it)).collect::<io::Result<Vec<_>>>()?;
        all.retain(|news| !news.changed.is_empty());
        Ok(all)
    }

    /// Adds the objects of the new commits to the host's checkout. No ref names them yet.
    pub(super) fn fetch(&self, news: &News, host: &Host) -> Result<()> {
        let wanted: String = news.changed.values().map(|id| format!("{id}\n")).collect();
        let known = self.refs.get(&news.checkout).into_iter().flat_map(|refs| refs.ids.values());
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
}
