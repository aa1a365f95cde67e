//! Keeps each sandbox's policy compiled, and in step with its files.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::load::{Loader, Shared};
use super::watch::Watch;
use super::{Action, Pack, Policy, Selection, Verdict};
use crate::home::Home;

/// Past this many selections, the one loaded first is dropped, and loaded again if it is needed.
const MAX_LOADED: usize = 256;

pub struct Engine {
    home: Home,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    loaded: VecDeque<Arc<Loaded>>,
    shared: Shared,
}

struct Loaded {
    selection: Selection,
    watch: Watch,
    policy: Arc<Policy>,
}

impl Engine {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), cache: Mutex::default() }
    }

    pub fn judge(&self, selection: &Selection, action: &Action, cwd: Option<&Path>) -> Verdict {
        self.policy(selection).judge(action, cwd)
    }

    pub fn pack(&self, selection: &Selection) -> Arc<Pack> {
        Arc::clone(&self.policy(selection).pack)
    }

    /// The selection's policy as its files are now.
    pub fn policy(&self, selection: &Selection) -> Arc<Policy> {
        let known = self.cache().loaded.iter().find(|it| it.selection == *selection).cloned();
        if let Some(known) = known.filter(|known| known.watch.is_current()) {
            return Arc::clone(&known.policy);
        }

        let mut cache = self.cache();
        let mut loader = Loader::new(&mut cache.shared);
        let policy = Arc::new(loader.policy(&self.home, selection));
        let watch = loader.watch;
        cache.loaded.retain(|it| it.selection != *selection);
        cache.loaded.truncate(MAX_LOADED - 1);
        let loaded = Loaded { selection: selection.clone(), watch, policy: Arc::clone(&policy) };
        cache.loaded.push_front(Arc::new(loaded));
        policy
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
