//! A project's undo points. They belong to the project, and outlast the sandboxes that made them.

pub(super) mod capture;
pub(super) mod moves;
pub(super) mod snapshot;
pub(super) mod spares;
pub(super) mod store;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::spares::Spares;
use self::store::{Blob, Extents, Store};
use super::WorkspaceError;
use super::error::{Result, if_present};
use super::files::replace;
use super::git::GitDir;
use crate::digest::Digest;
use crate::home::{Home, create_private_dir};

const FORMAT: u32 = 1;
const FILE: &str = "history.json";
pub(super) const MAX_STARTS: usize = 20;
const MAX_SHARERS: usize = 200;
const MAX_POINTS: usize = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Point {
    pub id: u32,
    pub moment: Moment,
    pub time: Timestamp,
    /// Those that started from it or made it, the latest first.
    pub sandboxes: Vec<String>,
    pub(super) contents: Contents,
    /// For the point that an undo took: the one that it then went to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) left_for: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    #[strum(serialize = "before a run")]
    Start,
    #[strum(serialize = "end of a turn")]
    Turn,
    #[strum(serialize = "before a pull")]
    BeforePull,
    #[strum(serialize = "before an undo")]
    BeforeUndo,
    #[strum(serialize = "during an undo")]
    DuringUndo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub files: Blob,
    pub git_dirs: Vec<(GitDir, Blob)>,
    pub extents: Extents,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ledger {
    format: u32,
    project: PathBuf,
    /// The oldest first.
    pub points: Vec<Point>,
    /// An undo has begun and not ended.
    pub is_restoring: bool,
}

/// While this lives, nobody else reads or changes the project's history.
pub struct History {
    pub(super) home: Home,
    pub(super) ledger: Ledger,
    pub(super) store: Store,
    folder: PathBuf,
    _lock: File,
}

/// Where all that is kept about a project is.
pub fn folder(home: &Home, project: &Path) -> PathBuf {
    let digest = Digest::of(project.as_os_str().as_encoded_bytes());
    home.store().join("projects").join(&digest.hex()[..32])
}

/// Whether a file's time is at or after a point's.
pub(super) fn is_since(time: SystemTime, point: Timestamp) -> bool {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128 >= point.as_nanosecond()
}

/// The project that `start` is in, among those that have a history.
pub fn project_around(home: &Home, start: &Path) -> Result<PathBuf> {
    let found = start.ancestors().find(|project| folder(home, project).join(FILE).exists());
    found.map(Into::into).ok_or_else(|| WorkspaceError::NoHistory(start.into()))
}

impl Point {
    /// Whether it is where a piece of an agent's work begins.
    pub fn is_start(&self) -> bool {
        matches!(self.moment, Moment::Start | Moment::BeforePull)
    }
}

impl History {
    pub fn open(home: &Home, project: &Path) -> Result<Self> {
        let folder = folder(home, project);
        create_private_dir(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let file = folder.join(FILE);
        let bytes = if_present(fs_err::read(&file))?.unwrap_or_default();
        let version = serde_json::from_slice::<Versioned>(&bytes).map_or(FORMAT, |it| it.format);
        if version > FORMAT {
            return Err(WorkspaceError::Newer(file));
        }
        let ledger = match serde_json::from_slice(&bytes) {
            Ok(ledger) => ledger,
            // There was none, or a power cut came before it reached the disk.
            Err(_) if bytes.iter().all(|&byte| byte == 0) => Ledger {
                format: FORMAT,
                project: project.into(),
                points: Vec::new(),
                is_restoring: false,
            },
            Err(error) => {
                let cause = format!(
                    "{} is damaged; remove it to go on without undo points: {error}",
                    file.display()
                );
                return Err(io::Error::other(cause).into());
            }
        };
        let mut store = Store::open(folder.join("segments"))?;
        ledger.points.iter().for_each(|point: &Point| store.avoid(&point.contents.extents));
        Ok(Self { home: home.clone(), ledger, store, folder, _lock: lock })
    }

    pub fn project(&self) -> &Path {
        &self.ledger.project
    }

    pub fn points(&self) -> &[Point] {
        &self.ledger.points
    }

    /// Where the last run began: that of one sandbox, or of any.
    pub fn last_start(&self, sandbox: Option<&str>) -> Result<&Point> {
        let is_its =
            |point: &&Point| sandbox.is_none_or(|name| point.sandboxes.iter().any(|it| it == name));
        let found = self.points().iter().filter(is_its).rfind(|point| point.is_start());
        found.ok_or_else(|| match sandbox {
            Some(name) => WorkspaceError::NoSuchPoint(format!("undo point for the sandbox {name}")),
            None => WorkspaceError::NoHistory(self.project().into()),
        })
    }

    /// Whether undos and redos have, between them, taken back what came right after this point.
    pub(super) fn is_taken_back(&self, id: u32) -> bool {
        let mut present = u32::MAX;
        for point in self.points().iter().rev().take_while(|point| point.id > id) {
            present = point.left_for.filter(|_| point.id < present).unwrap_or(present);
        }
        present <= id
    }

    pub(super) fn record(
        &mut self,
        moment: Moment,
        sandbox: Option<&str>,
        contents: Contents,
    ) -> Result<Point> {
        let points = &mut self.ledger.points;
        let id = points.last().map_or(1, |last| last.id + 1);
        let mut point = Point {
            id,
            moment,
            time: Timestamp::now(),
            sandboxes: Vec::new(),
            contents,
            left_for: None,
        };
        // Runs that change nothing must not push out the points of those that did.
        let is_repeat = |last: &mut Point| last.moment == moment && last.contents == point.contents;
        if let Some(same) = points.pop_if(|last| moment == Moment::Start && is_repeat(last)) {
            point = Point { time: point.time, ..same };
            point.sandboxes.retain(|name| Some(&**name) != sandbox);
            point.sandboxes.truncate(MAX_SHARERS);
        }
        point.sandboxes.splice(..0, sandbox.map(String::from));
        if point.is_start() && points.iter().filter(|it| it.is_start()).count() >= MAX_STARTS {
            let second = points.iter().skip(1).position(Point::is_start).unwrap_or(0);
            points.drain(..=second);
            let oldest = points.first().map_or(point.time, |it| it.time);
            for (git_dir, _) in &point.contents.git_dirs {
                Spares::of(&self.home, &self.ledger.project, git_dir).prune(oldest)?;
            }
        }
        if points.len() >= MAX_POINTS {
            let oldest = points.iter().position(|point| point.moment == Moment::Turn);
            points.remove(oldest.unwrap_or(0));
        }
        points.push(point.clone());
        self.save()?;
        Ok(point)
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.store.flush()?;
        let json = serde_json::to_vec(&self.ledger).map_err(io::Error::from)?;
        replace(&self.folder.join(FILE), &json)?;
        self.tidy()
    }

    /// Frees what no point needs.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let wanted: Vec<_> = self.ledger.points.iter().map(|it| &it.contents.extents).collect();
        Ok(self.store.keep_only(&wanted)?)
    }

    pub(super) fn has_new_segments(&self) -> bool {
        self.store.has_written
    }

    /// The files that must reach the disk for the point to outlast a power cut.
    pub(super) fn files_of(&self, point: &Point) -> Vec<OsString> {
        let own = [self.folder.join(FILE), self.folder.clone()];
        self.store.files(&point.contents.extents).into_iter().chain(own).map(Into::into).collect()
    }
}

/// Waits until the files are on the disk. One that has gone was no longer needed.
pub fn make_durable(files: &[OsString]) -> io::Result<()> {
    files
        .iter()
        .try_for_each(|file| if_present(File::open(file))?.map_or(Ok(()), |it| it.sync_all()))
}

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub format: u32,
}
