//! Lists what has changed in a project, with the changes that deserve a look first.

mod diff;
pub(super) mod risks;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use launchers::confined::{Kind, Root};
use serde::Serialize;

pub(super) use self::diff::is_comparable;
use self::risks::Risks;
use super::aside::Aside;
use super::error::Result;
use super::files::{Files, beneath, list_all};
use super::history::store::Store;
use super::history::{History, Point};
use super::tree::{Change, Entry, Reason, Tree};
use super::undo::{GitChanges, Undoing};

#[derive(Debug, Default, Serialize)]
pub struct Review {
    /// Waiting to be accepted.
    pub set_aside: Vec<Line>,
    /// The risky ones first.
    pub changes: Vec<Line>,
    /// Refs, HEAD and the index.
    pub git: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    /// From the project. Bytes that are not UTF-8 are replaced.
    pub path: String,
    pub change: What,
    pub risks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum What {
    Added,
    Changed,
    Deleted,
}

impl What {
    fn of<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Added,
            (_, None) => Self::Deleted,
            _ => Self::Changed,
        }
    }
}

impl Review {
    pub fn is_empty(&self) -> bool {
        self.set_aside.is_empty() && self.changes.is_empty() && self.git.is_empty()
    }

    pub fn risky(&self) -> impl Iterator<Item = &Line> {
        self.changes.iter().filter(|line| !line.risks.is_empty())
    }

    /// `changes` are sorted by path.
    pub(super) fn of(
        changes: &[Change],
        risks: &Risks,
        store: &mut Store,
        with_diffs: bool,
    ) -> Result<Self> {
        let mut lines = Vec::new();
        for change in worth_a_line(changes) {
            let diff =
                with_diffs.then(|| diff::of_change(change, risks.is_secret(&change.path), store));
            lines.push(Line {
                risks: risks.of(change, store)?,
                diff: diff.transpose()?,
                ..Line::of(change)
            });
        }
        lines.sort_by_key(|line| line.risks.is_empty());
        Ok(Self { changes: lines, ..Self::default() })
    }
}

impl Line {
    pub(super) fn new(path: &Path, is_folder: bool, change: What) -> Self {
        let path = format!("{}{}", path.display(), if is_folder { "/" } else { "" });
        Self { path, change, risks: Vec::new(), diff: None }
    }

    fn of(change: &Change) -> Self {
        Self::new(
            &change.path,
            change.after.as_ref().or(change.before.as_ref()).is_some_and(Entry::is_folder),
            What::of(&change.before, &change.after),
        )
    }
}

/// A folder that came or went goes without saying, unless it is empty.
fn worth_a_line(changes: &[Change]) -> impl Iterator<Item = &Change> {
    let is_implied = |at: usize, change: &Change| {
        (change.before.is_none() || change.after.is_none())
            && changes.get(at + 1).is_some_and(|next| next.path.starts_with(&change.path))
    };
    changes
        .iter()
        .enumerate()
        .filter(move |(at, change)| !is_implied(*at, change))
        .map(|(_, change)| change)
}

impl Undoing {
    /// What it does to files, and to git's data.
    pub fn lines(&self, project: &Path) -> (Vec<Line>, Vec<Line>) {
        let mut git = Vec::new();
        for GitChanges { git_dir, files, refs } in &self.git {
            let shown = git_dir.path().strip_prefix(project).unwrap_or(git_dir.path());
            let is_news = |it: &&Change| {
                ["HEAD", "index", "reftable/tables.list"]
                    .iter()
                    .any(|name| it.path == Path::new(name))
            };
            let files =
                files.iter().filter(is_news).map(|it| (&it.path, What::of(&it.before, &it.after)));
            let refs = refs.iter().map(|it| (&it.name, What::of(&it.before, &it.after)));
            git.extend(
                files.chain(refs).map(|(path, what)| Line::new(&shown.join(path), false, what)),
            );
        }
        (worth_a_line(&self.files).map(Line::of).collect(), git)
    }
}

impl History {
    /// What has changed in the live project since `point`.
    pub fn review(&mut self, point: &Point, with_diffs: bool) -> Result<Review> {
        let project = self.project().to_owned();
        let (then, newest) = (self.load(point)?, self.newest());
        let now = self.take_again(&then, &newest)?;
        let mut undoing = self.compare(point, &then, &now, &[])?;
        let things = Aside::of(&self.home, &project).things()?;
        let stand_ins: BTreeSet<_> =
            things.iter().filter(|it| it.is_diverted).map(|it| &it.path).collect();
        undoing.files.retain(|change| !stand_ins.contains(&change.path));
        undoing.files = undoing.files.into_iter().map(Change::reversed).collect();
        undoing.git.iter_mut().for_each(GitChanges::reverse);

        let risks = Risks::load(&self.home, &project)?;
        let mut review = Review::of(&undoing.files, &risks, &mut self.store, with_diffs)?;
        review.git = undoing.lines(&project).1;
        // Nearly every git command refreshes the index.
        if review.changes.is_empty() && review.git.iter().all(|line| line.path.ends_with("/index"))
        {
            review.git.clear();
        }
        let mut root = Root::open(&project)?;
        let unheld = unheld_changes(&mut root, &then.files.tree, &now.files, point, &stand_ins)?;
        let last_risky = review.risky().count();
        review.changes.splice(last_risky..last_risky, unheld);
        for thing in &things {
            let (mut root, start) = thing.open()?;
            let is_folder = root.item(start)?.is_some_and(|item| item.kind == Kind::Folder);
            let mut line = Line::new(&thing.path, is_folder, What::Added);
            if with_diffs && !thing.path.ends_with(".git") {
                let mut diff = String::new();
                for (rest, item) in list_all(&mut root, start)? {
                    let contents = root.read_start(&beneath(start, &rest))?.unwrap_or_default();
                    diff += &diff::of_new(&beneath(&thing.path, &rest), &item.kind, &contents);
                }
                line.diff = Some(diff);
            }
            // The newest is the one that would be accepted.
            review.set_aside.retain(|older| older.path != line.path);
            review.set_aside.push(line);
        }
        self.tidy()?;
        Ok(review)
    }
}

/// Changes to what no snapshot holds, which undo therefore leaves.
fn unheld_changes(
    root: &mut Root,
    then: &Tree,
    now: &Tree,
    point: &Point,
    stand_ins: &BTreeSet<&PathBuf>,
) -> Result<Vec<Line>> {
    const BUILD: &str = "a dependency or build folder, which undo does not restore";
    let line = |path: &Path, what, risk: &str| Line {
        risks: vec![risk.into()],
        ..Line::new(path, true, what)
    };
    let mut lines = Vec::new();
    for (path, _, reason) in now.left_out().filter(|(path, ..)| !stand_ins.contains(path)) {
        match (reason, then.get(&path).is_some()) {
            (Reason::Repository, false) => lines.push(line(
                &path,
                What::Added,
                "a new git repository, whose settings git obeys",
            )),
            (Reason::Build, false) => lines.push(line(&path, What::Added, BUILD)),
            (Reason::Build, true) if is_touched(root, &path, point)? => {
                lines.push(line(&path, What::Changed, BUILD))
            }
            _ => {}
        }
    }
    let gone = then
        .left_out()
        .filter(|(path, _, reason)| *reason == Reason::Build && now.get(path).is_none());
    lines.extend(gone.map(|(path, ..)| line(&path, What::Deleted, BUILD)));
    Ok(lines)
}

fn is_touched(root: &mut Root, folder: &Path, since: &Point) -> Result<bool> {
    let is_newer = |item: &launchers::confined::Item| {
        i128::from(item.status.changed) > since.time.as_nanosecond()
    };
    let mut pending = vec![folder.to_owned()];
    let mut is_touched = root.item(folder)?.as_ref().is_some_and(is_newer);
    while !is_touched && let Some(folder) = pending.pop() {
        let items = root.list(&folder, true).unwrap_or_default();
        is_touched = items.iter().any(is_newer);
        pending.extend(
            items.iter().filter(|it| it.kind == Kind::Folder).map(|it| folder.join(&it.name)),
        );
    }
    Ok(is_touched)
}
