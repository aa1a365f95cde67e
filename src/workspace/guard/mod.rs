//! Looks after a live project while its sandbox runs.
//!
//! What the user creates is hidden or protected, what the agent creates in a protected place is set
//! aside, and git work is carried both ways. All that it knows is on disk, so that any process can
//! take over from one that was killed.

mod answers;
mod appearances;
mod claims;
pub(super) mod cover;
mod events;
pub(super) mod git_work;
pub(super) mod plain;
pub(super) mod state;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use launchers::confined::{Edit, Kind, Root};
use launchers::wire::Cover;

use self::claims::Claims;
use self::events::{Events, Place};
use self::git_work::GitWork;
use self::state::State;
use super::WorkspaceError;
use super::aside::Aside;
use super::error::{Result, if_present};
use super::rules::Rules;
use crate::home::Home;

/// How long the user's git may hold a lock that the agent's last work needs.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// Adds covers to the running sandbox.
pub type Mounter = Box<dyn Fn(Vec<Cover>) -> io::Result<()> + Send + Sync>;

pub struct Guard {
    home: Home,
    folder: PathBuf,
    _lock: File,
    state: State,
    rules: Rules,
    project: Root,
    aside: Aside,
    claims: Claims,
    events: Events,
    git: Vec<GitWork>,
    /// `None` once the sandbox has stopped.
    mounter: Option<Mounter>,
    /// The inodes and times of covered files that have left their paths.
    moved: BTreeSet<(u64, i64)>,
    must_look_at_all: bool,
    has_unsaved_state: bool,
    set_aside: usize,
    /// For the user.
    pub notices: Vec<String>,
}

/// The guard's folder, in a sandbox's.
pub(super) fn folder(sandbox_folder: &Path) -> PathBuf {
    sandbox_folder.join("guard")
}

/// Whether a run has begun and has not been concluded.
pub fn is_pending(sandbox_folder: &Path) -> bool {
    State::exists(&folder(sandbox_folder))
}

/// Brings in what a stopped sandbox's last run left on the way, and gives notices for the user.
pub fn conclude(home: &Home, sandbox_folder: &Path) -> Result<Vec<String>> {
    let Some(mut guard) = Guard::take_over(home, sandbox_folder)? else { return Ok(Vec::new()) };
    guard.conclude().map(|()| guard.notices)
}

impl Guard {
    /// Waits until no other process is the guard. `None` if there is nothing to look after.
    pub fn take_over(home: &Home, sandbox_folder: &Path) -> Result<Option<Self>> {
        let folder = folder(sandbox_folder);
        let Some(lock) = if_present(File::open(&folder))? else { return Ok(None) };
        lock.lock()?;
        let Some(state) = State::read(&folder)? else { return Ok(None) };
        let is_in_place = state.project.canonicalize().is_ok_and(|real| real == state.project);
        if !is_in_place {
            return Ok(None);
        }
        let open = |pair| GitWork::open(home, &folder, pair);
        Ok(Some(Self {
            home: home.clone(),
            rules: Rules::load(home, &state.choices)?,
            project: Root::open(&state.project)?,
            aside: Aside::of(home, &state.project),
            claims: Claims::read(folder.join("claims"))?,
            events: Events::default(),
            git: state.pairs.iter().map(open).collect::<io::Result<_>>()?,
            mounter: None,
            moved: BTreeSet::new(),
            must_look_at_all: true,
            has_unsaved_state: false,
            set_aside: 0,
            notices: Vec::new(),
            _lock: lock,
            folder,
            state,
        }))
    }

    /// Begins to listen. The descriptor is readable when there is something to [`settle`](Self::settle).
    pub fn watch(&mut self, mounter: Mounter) -> Option<OwnedFd> {
        (self.events, self.mounter) = (Events::open(), Some(mounter));
        self.events.queue()?.try_clone().ok()
    }

    /// Ends the guard. Closing what is left takes the kernel milliseconds, which nobody need wait for.
    pub fn into_queue(self) -> impl Send {
        self.events
    }

    /// The snapshot's files, which the caller flushes to disk when that holds nobody up.
    pub fn take_unflushed(&mut self) -> Vec<OsString> {
        std::mem::take(&mut self.state.unflushed)
    }

    /// Whether every change so far has been dealt with.
    pub fn is_settled(&self) -> bool {
        !self.must_look_at_all && !self.events.has_gaps && self.events.waiting_bytes() == 0
    }

    /// Deals with every change so far. After an error, the next call starts from the beginning.
    pub fn settle(&mut self) -> Result<()> {
        self.must_look_at_all |= self.events.has_gaps;
        self.hear()
    }

    /// Deals with the changes that have been heard of.
    pub fn hear(&mut self) -> Result<()> {
        let events = self.events.drain();
        let looks_at_all = std::mem::replace(&mut self.must_look_at_all, true) || events.is_none();
        let mut appeared = Vec::new();
        for event in events.into_iter().flatten() {
            match &event.place {
                Place::Git(index) => self.git[*index].hear(&event),
                Place::Project(folder) => appeared.push((folder.join(&event.name), event)),
            }
        }
        let looked = match looks_at_all {
            true => self.look_beneath("".as_ref()),
            false => appeared.iter().try_for_each(|(path, event)| self.look_at(path, event)),
        };
        // Neither of the two waits on the other's trouble.
        let carried = self.carry_git_work(looks_at_all);
        self.project.finish()?;
        if std::mem::take(&mut self.has_unsaved_state) {
            self.state.write(&self.folder)?;
        }
        looked.and(carried)?;
        self.aside.catch_up()?;
        if !self.events.has_gaps || looks_at_all {
            self.claims.expire()?;
        }
        self.must_look_at_all = false;
        Ok(())
    }

    /// For a sandbox that has stopped.
    pub fn conclude(&mut self) -> Result<()> {
        self.mounter = None;
        // Only what the agent claimed can still need doing in the project.
        if self.claims.is_empty() {
            (self.must_look_at_all, self.events.has_gaps) = (false, false);
        }
        self.git.iter_mut().for_each(GitWork::mark_stale);
        self.settle()?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Some(lock) = self.git.iter().find_map(GitWork::obstacle) {
            if Instant::now() > deadline {
                return Err(WorkspaceError::GitBusy(lock));
            }
            std::thread::sleep(Duration::from_millis(20));
            self.carry_git_work(true)?;
        }
        for socket in std::mem::take::<BTreeSet<_>>(&mut self.state.sockets) {
            if self.project.item(socket.as_ref())?.is_some_and(|item| item.kind == Kind::Socket) {
                self.project.edit(socket.as_ref(), &Edit::Remove, None, io::empty())?;
            }
        }
        for thing in self.aside.things()? {
            if thing.is_diverted && self.state.diverted.contains(thing.path.as_os_str()) {
                self.aside.retire(&mut self.project, &thing)?;
            }
        }
        Ok(State::remove(&self.folder)?)
    }
}
