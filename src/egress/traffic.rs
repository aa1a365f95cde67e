//! Counts a sandbox's bytes for each destination, and holds the means to cut its connections there.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Destination, lock, stored};

const FILE: &str = "traffic.json";
/// Past this many, the counts of further destinations are stored as one.
const MAX_LISTED: usize = 4096;
const OTHERS: &str = "(others)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub connections: u64,
    pub sent: u64,
    pub received: u64,
}

/// The sandbox's traffic since it was made, by `HOST:PORT`.
pub fn read(folder: &Path) -> io::Result<BTreeMap<String, Totals>> {
    stored::read(&folder.join(FILE))
}

/// One destination. Each open connection to it holds a reference.
pub(super) struct Peer {
    pub destination: Destination,
    /// What has been sent to its host, on any port, since the sandbox's start.
    pub uploaded: Arc<AtomicU64>,
    /// These three are not yet stored.
    connections: AtomicU64,
    pub sent: AtomicU64,
    pub received: AtomicU64,
    cutting: Mutex<Option<CancellationToken>>,
}

impl Peer {
    /// Counts a new connection, and gives what ends it.
    pub fn open(&self) -> CancellationToken {
        self.connections.fetch_add(1, Relaxed);
        lock(&self.cutting).get_or_insert_default().clone()
    }

    /// False if its connections have been cut already.
    pub fn cut(&self) -> bool {
        lock(&self.cutting).take().inspect(CancellationToken::cancel).is_some()
    }

    fn take(&self) -> Totals {
        let [connections, sent, received] =
            [&self.connections, &self.sent, &self.received].map(|count| count.swap(0, Relaxed));
        Totals { connections, sent, received }
    }
}

pub(super) struct Peers {
    file: PathBuf,
    known: Mutex<HashMap<Destination, Arc<Peer>>>,
    storing: Mutex<()>,
}

impl Peers {
    pub fn new(folder: &Path) -> Self {
        Self { file: folder.join(FILE), known: Mutex::default(), storing: Mutex::default() }
    }

    pub fn of(&self, destination: &Destination) -> Arc<Peer> {
        let mut known = lock(&self.known);
        if let Some(peer) = known.get(destination) {
            return peer.clone();
        }
        let sibling = known.values().find(|peer| peer.destination.host == destination.host);
        let new = Peer {
            destination: destination.clone(),
            uploaded: sibling.map(|peer| peer.uploaded.clone()).unwrap_or_default(),
            connections: AtomicU64::default(),
            sent: AtomicU64::default(),
            received: AtomicU64::default(),
            cutting: Mutex::default(),
        };
        known.entry(destination.clone()).or_insert(Arc::new(new)).clone()
    }

    pub fn open(&self) -> Vec<Arc<Peer>> {
        lock(&self.known).values().filter(|peer| Arc::strong_count(peer) > 1).cloned().collect()
    }

    /// Adds the new counts to the file. They are a report, so a failure stops no connection.
    pub fn store(&self) {
        let _alone = lock(&self.storing);
        let mut known = lock(&self.known);
        let news = known.values().map(|peer| (peer, peer.take()));
        let news = news.filter(|(_, new)| *new != Totals::default());
        let news: Vec<_> = news.map(|(peer, new)| (peer.destination.to_string(), new)).collect();
        if known.len() > MAX_LISTED {
            let has_sent_much = |peer: &Peer| peer.uploaded.load(Relaxed) >= 1 << 20;
            known.retain(|_, peer| Arc::strong_count(peer) > 1 || has_sent_much(peer));
        }
        drop(known);
        if news.is_empty() {
            return;
        }
        let mut all: BTreeMap<String, Totals> = stored::read(&self.file).unwrap_or_default();
        for (name, new) in news {
            let fits = all.len() < MAX_LISTED || all.contains_key(&name);
            let totals = all.entry(if fits { name } else { OTHERS.into() }).or_default();
            totals.connections += new.connections;
            totals.sent += new.sent;
            totals.received += new.received;
        }
        let _ = stored::write(&self.file, &all);
    }
}
