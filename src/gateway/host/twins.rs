//! Notices when one event reaches us through more than one hook configuration.
//!
//! `kiro-cli --v3` runs the agent's hooks and the hooks file, and the IDE runs a workspace's file and
//! the global one. The same event from the same configuration is a new event.

use std::collections::VecDeque;
use std::io::{self, Seek, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use launchers::wire::frame;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::connector::invocation::{Options, Surface};
use crate::gateway::judging::Judged;
use crate::harness::hook::Stage;
use crate::home::Home;

/// The longest that another hook between the two may take by default.
const WINDOW: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 256;
const SHARED_FILE: &str = "recent-events-v1";

#[derive(Default)]
pub struct Twins(Mutex<Recent>);

#[derive(Default, Serialize, Deserialize)]
pub struct Recent(VecDeque<Seen>);

#[derive(Serialize, Deserialize)]
pub struct Seen {
    key: [u8; 32],
    at: SystemTime,
    /// One bit for each configuration that has sent it.
    origins: u8,
    /// Why it is to be blocked, if it is.
    pub objection: Option<String>,
}

impl Twins {
    /// Held while an event is settled, because Kiro may run both hooks at once.
    pub fn lock(&self) -> MutexGuard<'_, Recent> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a hook that judges its own event: such hooks take turns, and remember in a file.
    pub fn shared<T>(&self, home: &Home, settle: impl FnOnce() -> T) -> io::Result<T> {
        let mut options = fs_err::OpenOptions::new();
        let mut file =
            options.read(true).write(true).create(true).open(home.store().join(SHARED_FILE))?;
        file.file().lock()?;
        *self.lock() = frame::read(&file).unwrap_or_default();
        let settled = settle();
        // Without it an event is only logged twice.
        let _ = file.rewind().and_then(|()| file.write_all(&frame::encode(&*self.lock())?));
        Ok(settled)
    }
}

impl Recent {
    /// The event that this one repeats.
    pub fn claim(&mut self, key: &[u8; 32], options: &Options) -> Option<&Seen> {
        let origin = origin(options);
        let is_twin =
            |seen: &&mut Seen| seen.key == *key && seen.origins & origin == 0 && seen.is_recent();
        let twin = self.0.iter_mut().find(is_twin)?;
        twin.origins |= origin;
        Some(twin)
    }

    pub fn add(&mut self, key: [u8; 32], options: &Options, objection: Option<String>) {
        self.0.truncate(MAX_REMEMBERED - 1);
        while self.0.pop_back_if(|seen| !seen.is_recent()).is_some() {}
        self.0.push_front(Seen { key, at: SystemTime::now(), origins: origin(options), objection });
    }
}

impl Seen {
    fn is_recent(&self) -> bool {
        self.at.elapsed().is_ok_and(|age| age < WINDOW)
    }
}

/// The same whichever way the event's name is spelled. It covers the verdict, so that an event that
/// was allowed lets none through that a new rule denies.
pub fn key(Judged { hook, event, .. }: &Judged) -> [u8; 32] {
    let name = (hook.stage == Stage::Other).then(|| hook.name.to_lowercase());
    Sha256::new()
        .chain_update(format!("{:?}", (hook.stage, name, &hook.session, &hook.cwd, event.verdict)))
        .chain_update(hook.action.as_ref().map(|action| action.fingerprint()).unwrap_or_default())
        .finalize()
        .into()
}

fn origin(options: &Options) -> u8 {
    match (options.hook_surface, options.workspace_copy) {
        (Surface::V2, _) => 1,
        (Surface::V3, false) => 2,
        (Surface::V3, true) => 4,
    }
}
