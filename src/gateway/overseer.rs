//! Gives a sandbox's network the gateway's policy, log and questions.

use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::approvals::{self, Matter, Settled};
use super::protocol::{Answer, Notice};
use super::server::Gateway;
use super::{lock, watch};
use crate::audit::{AuditError, Event, Kind};
use crate::egress::{
    Allowed, Consent, Destination, Inquiry, Network, Outbound, Overseer, Pending, Programs, Setup,
    Topic,
};
use crate::indexes::Learned;
use crate::policy::{Effect, Policy};
use crate::sandbox::{Folder, Name, Record, SandboxError, door, network};

/// Names that are reserved, or in use for private networks. No tool has one as its default.
const LOCAL_ENDINGS: [&str; 7] =
    ["localhost", "test", "example", "invalid", "internal", "local", "lan"];

/// Sandboxes share what is learned, so they take turns.
static LEARNING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

struct Oversight {
    gateway: Arc<Gateway>,
    record: Record,
    indexes: Mutex<Option<Arc<[Allowed]>>>,
    /// What fails, as it does offline, is tried again at the sandbox's next start.
    mirrors_asked: OnceCell<()>,
    tools_asked: OnceCell<()>,
}

pub fn network_of(gateway: &Arc<Gateway>, folder: &Folder, record: &Record) -> Arc<Network> {
    let setup = Setup {
        home: gateway.home.clone(),
        sandbox: record.name.to_string(),
        folder: folder.path().into(),
        allow_list: record.allow_list(),
        model_hosts: record.resolved.model_hosts.clone(),
        access: record.resolved.network.clone(),
    };
    let (indexes, mirrors_asked, tools_asked) = Default::default();
    let (gateway, record) = (gateway.clone(), record.clone());
    Network::new(setup, Oversight { gateway, record, indexes, mirrors_asked, tools_asked })
}

pub async fn admit(gateway: &Arc<Gateway>, sandbox: &Name, host: Allowed) -> Result<(), String> {
    let folder = Folder::of(&gateway.home, sandbox);
    watch::ensure(gateway, folder.clone()).await.map_err(|error| error.to_string())?;
    let network =
        door::instance(&folder).ok().and_then(|it| lock(&gateway.networks).get(&it).cloned());
    let network = network.ok_or_else(|| SandboxError::Stopped(sandbox.clone()).to_string())?;
    network.approve(Topic::Connection, host).map_err(|error| error.to_string())?;
    network.reconsider();
    Ok(())
}

impl Overseer for Oversight {
    fn policy(&self) -> Arc<Policy> {
        self.gateway.engine.policy(&self.record.resolved.policy)
    }

    fn record(&self, events: &[Event]) -> Result<(), AuditError> {
        self.gateway.log.record_all(self.record.name.as_str(), &self.record.id, events)
    }

    fn alert(&self, rule: &str, subject: &str, text: &str) {
        // The user is told even if the log cannot be written.
        let _ = self.record(&[Event::allowed(Kind::Alert, rule, subject).denied(rule, text)]);
        self.gateway.audience.tell(&self.record.name, &Notice::Alert(text.into()));
    }

    fn ask<'a>(&'a self, inquiry: Inquiry<'a>) -> Pending<'a, Consent> {
        let Inquiry { fingerprint, event, rememberable, deadline, withdrawn } = inquiry;
        Box::pin(async move {
            let can_remember = rememberable.is_some();
            let matter = Matter {
                fingerprint: fingerprint.as_bytes(),
                event: &event,
                can_remember,
                deadline,
            };
            let waiting = async {
                withdrawn.await;
                "it was settled by a command"
            };
            match approvals::settle(&self.gateway, &self.record, matter, waiting).await {
                Ok(Settled::Approved(answer)) => {
                    if let Some(entry) = rememberable.filter(|_| answer == Answer::Always)
                        && let Err(error) =
                            network::decide(&self.gateway.home, &entry, Effect::Allow)
                    {
                        let text = format!("{entry} is admitted for this run only: {error}");
                        self.gateway.audience.tell(&self.record.name, &Notice::Alert(text));
                    }
                    Consent::Given
                }
                Ok(Settled::Rejected) => Consent::Refused,
                Ok(Settled::Unanswered { id, why }) => {
                    Consent::Missing(approvals::unanswered(&self.record.name, id, why))
                }
                Err(error) => Consent::Missing(format!("It was blocked because {error}.")),
            }
        })
    }

    fn indexes(&self) -> Arc<[Allowed]> {
        let read = || {
            let admitted =
                Learned::read(&self.gateway.home).admitted(&self.record.resolved.mirrors);
            admitted.into_iter().map(|admitted| admitted.host).collect()
        };
        lock(&self.indexes).get_or_insert_with(read).clone()
    }

    fn learn<'a>(&'a self, destination: &'a Destination, by: &'a Arc<Outbound>) -> Pending<'a, ()> {
        Box::pin(async move {
            let mirrors = &self.record.resolved.mirrors;
            if !mirrors.is_empty() {
                self.mirrors_asked.get_or_init(|| self.extend_learned(None, by)).await;
            }
            let name = destination.name();
            let is_local = |(_, ending)| LOCAL_ENDINGS.contains(&ending);
            if destination.address().is_none() && !name.rsplit_once('.').is_none_or(is_local) {
                let asking = || self.extend_learned(Some(self.programs()), by);
                self.tools_asked.get_or_init(asking).await;
            }
        })
    }

    fn programs(&self) -> Programs {
        network::programs(&self.gateway.home)
    }
}

impl Oversight {
    async fn extend_learned(&self, tools: Option<Programs>, by: &Arc<Outbound>) {
        let _turn = LEARNING.lock().await;
        let (home, mirrors) = (&self.gateway.home, &self.record.resolved.mirrors);
        let mut learned = Learned::read(home);
        match tools {
            Some(programs) => learned.learn_defaults(programs, by).await,
            None => learned.learn_downloads(mirrors, by).await,
        }
        // If it cannot be kept, it is only learned again.
        let _ = learned.write(home);
        *lock(&self.indexes) =
            Some(learned.admitted(mirrors).into_iter().map(|it| it.host).collect());
    }
}
