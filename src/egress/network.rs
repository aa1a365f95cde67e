//! One running sandbox's network: what it may reach, and the connections that it has.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::consent::Turns;
use super::credentials::{Authority, Vault};
use super::ledger::Ledger;
use super::problem::Refusal;
use super::ruling::{Judge, Ruling};
use super::traffic::Peers;
use super::{
    Access, AllowList, Allowed, Approved, Consent, Destination, Inquiry, Meter, Outbound, Pending,
    Private, Programs, Topic, lock,
};
use crate::audit::{AuditError, Event, Kind};
use crate::home::Home;
use crate::policy::Policy;

/// How often open connections are judged again, and their counts stored.
const TENDING: Duration = Duration::from_secs(1);
const MAX_UNTOLD: usize = 5;

/// What the network needs from the gateway.
pub trait Overseer: Send + Sync {
    fn policy(&self) -> Arc<Policy>;
    /// All of them, or none.
    fn record(&self, events: &[Event]) -> Result<(), AuditError>;
    /// Tells the user at once.
    fn alert(&self, rule: &str, subject: &str, text: &str);
    fn ask<'a>(&'a self, inquiry: Inquiry<'a>) -> Pending<'a, Consent>;
    /// The package indexes and their download hosts, as far as they are known.
    fn indexes(&self) -> Arc<[Allowed]>;
    /// Finds out about the indexes that `destination` could belong to.
    fn learn<'a>(&'a self, destination: &'a Destination, by: &'a Arc<Outbound>) -> Pending<'a, ()>;
    fn programs(&self) -> Programs;
}

pub struct Setup {
    pub home: Home,
    pub sandbox: String,
    /// The sandbox's folder in the store.
    pub folder: PathBuf,
    pub allow_list: AllowList,
    pub model_hosts: Vec<Allowed>,
    pub access: Access,
}

/// What comes from the sandbox's private file.
pub(super) struct Confided {
    pub vault: Vault,
    pub outbound: Arc<Outbound>,
}

/// Making one reads no file, because most sandboxes' starts are followed by no connection.
pub struct Network {
    pub(super) setup: Setup,
    pub(super) overseer: Box<dyn Overseer>,
    /// Counts the traffic to the agent's model.
    pub model_meter: Arc<Meter>,
    pub(super) peers: Peers,
    pub(super) turns: Turns,
    pub(super) ledger: Ledger,
    /// Changes whenever the user has changed what is admitted.
    pub(super) changes: watch::Sender<()>,
    pub(super) opened: Notify,
    approved: OnceLock<Mutex<Approved>>,
    confided: OnceLock<Confided>,
    authority: OnceLock<Authority>,
    /// Refusals whose text the client had no way to show.
    untold: Mutex<Vec<String>>,
    /// The user hears of each trouble once.
    warned: Mutex<HashSet<(&'static str, String)>>,
}

impl Network {
    pub fn new(setup: Setup, overseer: impl Overseer + 'static) -> Arc<Self> {
        Arc::new(Self {
            peers: Peers::new(&setup.folder),
            setup,
            overseer: Box::new(overseer),
            model_meter: Arc::default(),
            turns: Turns::default(),
            ledger: Ledger::default(),
            changes: watch::Sender::new(()),
            opened: Notify::new(),
            approved: OnceLock::new(),
            confided: OnceLock::new(),
            authority: OnceLock::new(),
            untold: Mutex::default(),
            warned: Mutex::default(),
        })
    }

    /// Keeps open connections in step with the policy's files. Dropping this cuts them all.
    pub async fn tend(self: Arc<Self>) {
        struct Closing(Arc<Network>);
        impl Drop for Closing {
            fn drop(&mut self) {
                for peer in self.0.peers.open() {
                    peer.cut();
                }
                self.0.peers.store();
            }
        }
        let _closing = Closing(self.clone());
        loop {
            if self.peers.open().is_empty() {
                self.peers.store();
                self.opened.notified().await;
            }
            tokio::time::sleep(TENDING).await;
            self.cut_what_is_no_longer_admitted();
            self.peers.store();
        }
    }

    /// Applies a change that the user has just made, to open and waiting connections too.
    pub fn reconsider(&self) {
        self.cut_what_is_no_longer_admitted();
        self.changes.send_replace(());
        self.peers.store();
    }

    pub fn approve(&self, topic: Topic, entry: Allowed) -> io::Result<()> {
        lock(self.approved()).add(&self.setup.folder, topic, entry)
    }

    /// The refusals since the last call, of which the agent has seen no more than a failure.
    pub fn take_untold(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.untold))
    }

    pub(super) fn tell_agent(&self, text: &impl ToString) {
        let (mut untold, text) = (lock(&self.untold), text.to_string());
        if untold.len() < MAX_UNTOLD && !untold.contains(&text) {
            untold.push(text);
        }
    }

    /// For a trouble that only the user can end.
    pub(super) fn warn(&self, rule: &'static str, subject: String, text: &str) {
        self.tell_agent(&text);
        if lock(&self.warned).insert((rule, subject.clone())) {
            self.overseer.alert(rule, &subject, text);
        }
    }

    /// Records a refusal. `how` says in the log how the sandbox asked.
    pub(super) fn refuse(&self, destination: &Destination, how: &str, why: Refusal) -> Refusal {
        let Refusal::Judged(concern) = &why else { return why };
        let event = Event::allowed(Kind::Connection, how, destination.to_string());
        let source = concern.source.map(|source| source.to_string());
        match self.overseer.record(&[Event { source, ..event.denied(&concern.rule, &why) }]) {
            Ok(()) => why,
            Err(error) => Arc::new(error).into(),
        }
    }

    pub(super) fn rule_on(&self, destination: &Destination) -> Ruling {
        let judge = Judge {
            sandbox: &self.setup.sandbox,
            policy: &self.overseer.policy(),
            allow_list: &self.setup.allow_list,
            model_hosts: &self.setup.model_hosts,
            indexes: &self.overseer.indexes(),
            approved: &lock(self.approved()),
        };
        judge.rule_on(destination)
    }

    pub(super) fn is_approved(&self, topic: Topic, destination: &Destination) -> bool {
        super::allow::widest(lock(self.approved()).about(topic), destination).is_some()
    }

    pub(super) fn confided(&self) -> Result<&Confided, Refusal> {
        get_or_read(&self.confided, || {
            let Setup { folder, access, .. } = &self.setup;
            let Private { secrets, proxy } = Private::read(folder)?;
            let outbound = Arc::new(Outbound::new(proxy, access.roots.clone()));
            Ok(Confided { vault: Vault::open(folder, access, secrets)?, outbound })
        })
    }

    pub(super) fn authority(&self) -> Result<&Authority, Refusal> {
        get_or_read(&self.authority, || Authority::open(&self.setup.home))
    }

    fn approved(&self) -> &Mutex<Approved> {
        self.approved.get_or_init(|| Mutex::new(Approved::read(&self.setup.folder)))
    }

    fn cut_what_is_no_longer_admitted(&self) {
        for peer in self.peers.open() {
            if let Ruling::Ask(concern) | Ruling::Refuse(concern) = self.rule_on(&peer.destination)
                && peer.cut()
            {
                self.tell_agent(&self.refuse(&peer.destination, "cut", Refusal::Judged(concern)));
            }
        }
    }
}

fn get_or_read<T>(cell: &OnceLock<T>, read: impl Fn() -> io::Result<T>) -> Result<&T, Refusal> {
    match cell.get() {
        Some(known) => Ok(known),
        None => read().map(|value| cell.get_or_init(|| value)).map_err(Refusal::Unstored),
    }
}
