//! Brings a copy's work back: into the files, onto a branch, or as a patch.

mod apply;
mod branch;
mod patch;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Copy;
use super::commits::News;
use super::host::Host;
use crate::workspace::WorkspaceError;
use crate::workspace::error::Result;
use crate::workspace::git::command::Output;
use crate::workspace::review::risks::Risks;
use crate::workspace::review::{Line, Review, What};
use crate::workspace::tree::{Change, Entry};

const NOBODY: &str = "DefenseClaw <> 0 +0000";

pub enum Way {
    Apply,
    /// With the branch's name, unless it is the usual one.
    Branch(Option<String>),
    Patch(PathBuf),
}

#[derive(Default, Serialize)]
pub struct Pulled {
    pub changes: Vec<Line>,
    /// The branches and tags that now hold the agent's commits.
    pub refs: Vec<String>,
    /// What this way cannot carry. It is still in the sandbox.
    pub left: Vec<String>,
    /// The files were applied, and the user's branch could not move to the agent's last commit.
    pub has_diverged: bool,
}

impl Copy<'_> {
    /// `consent` is asked only if some changes are risky.
    pub fn pull(&mut self, way: &Way, consent: &dyn Fn(&[&Line]) -> bool) -> Result<Pulled> {
        let changes = self.collect()?;
        let all_news = self.new_commits()?;
        let risks = Risks::load(self.request.home, self.request.project)?;
        let mut review = Review::of(&changes, &risks, &mut self.store, false)?;
        for news in all_news.iter().filter(|_| !matches!(way, Way::Patch(_))) {
            if let Some(host) = self.host(&news.checkout) {
                self.fetch(news, &host)?;
                add_committed_risks(&mut review, news, &host, &risks)?;
            }
        }
        let risky: Vec<_> = review.risky().collect();
        if !risky.is_empty() && !consent(&risky) {
            return Err(WorkspaceError::NoConsent(self.request.sandbox.into()));
        }
        let mut pulled = Pulled { changes: review.changes, ..Pulled::default() };
        match way {
            Way::Apply => self.apply(&changes, &all_news, &mut pulled)?,
            Way::Branch(name) => self.branch(name.as_deref(), &changes, &all_news, &mut pulled)?,
            Way::Patch(file) => self.patch(file, &changes, &all_news, &mut pulled)?,
        }
        self.save().map(|()| pulled)
    }

    fn host(&self, checkout: &Path) -> Option<Host> {
        Host::at(self.request.project, checkout)
    }

    /// The files count as returned only if none had to be left.
    fn note_left(&mut self, left: &[&Change], pulled: &mut Pulled) {
        pulled.left.extend(left.iter().map(|change| change.path.display().to_string()));
        if left.is_empty() {
            self.returned = self.work.clone();
        }
    }

    fn note_returned(&mut self, news: &News, name: &str, kept_as: String, pulled: &mut Pulled) {
        let known = &mut self.refs.entry(news.checkout.clone()).or_default().ids;
        known.extend(news.changed.get(name).map(|id| (name.into(), id.clone())));
        let is_nested = news.checkout.file_name().is_some();
        pulled.refs.push(if is_nested {
            format!("{kept_as} in {}", news.checkout.display())
        } else {
            kept_as
        });
    }
}

/// A commit can hold a file that the copy's own files no longer show.
fn add_committed_risks(review: &mut Review, news: &News, host: &Host, risks: &Risks) -> Result<()> {
    let tips: String = news.changed.values().map(|id| format!("{id}\n")).collect();
    let mut log = host.git();
    log.args([
        "log",
        "--format=",
        "--name-only",
        "--no-renames",
        "-m",
        "-z",
        "--diff-filter=d",
        "--stdin",
        "--not",
        "--all",
    ]);
    let listing = log.fed(&mut tips.as_bytes())?;
    for name in paths(&listing) {
        let path = news.checkout.join(name);
        let line =
            Line { risks: risks.of_path(&path, false), ..Line::new(&path, false, What::Changed) };
        if !line.risks.is_empty()
            && !review
                .changes
                .iter()
                .any(|known| known.path == line.path && !known.risks.is_empty())
        {
            review.changes.insert(0, line);
        }
    }
    Ok(())
}

/// Those that git printed with `-z`.
fn paths(listing: &[u8]) -> BTreeSet<&Path> {
    let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| Path::new(OsStr::from_bytes(name))).collect()
}

/// Git knows nothing of folders.
fn is_file_change(change: &Change) -> bool {
    [&change.before, &change.after].into_iter().flatten().any(|entry| !entry.is_folder())
        || is_unheld(change)
}

fn is_unheld(change: &Change) -> bool {
    change.after.as_ref().and_then(Entry::left_out).is_some()
}

fn shown(news: &News, name: &str) -> String {
    news.checkout.join(".git").join(name).display().to_string()
}
