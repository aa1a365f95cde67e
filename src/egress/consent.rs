//! Puts the network's questions to the user, one at a time for each host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::problem::Refusal;
use super::ruling::Concern;
use super::{Allowed, Destination, Network, Pending, Topic, lock};
use crate::audit::{Event, Kind};
use crate::policy::Effect;

/// How long a connection waits for an answer. A later one still admits the next attempt.
const PATIENCE: Duration = Duration::from_secs(60);
/// Past this many hosts, those that nobody waits for are forgotten.
const MAX_REMEMBERED: usize = 1024;

pub struct Inquiry<'a> {
    /// The same for every attempt that one answer covers.
    pub fingerprint: String,
    pub event: Event,
    /// What the answer "always" admits, if it may be given.
    pub rememberable: Option<Allowed>,
    pub deadline: Instant,
    /// Ends when the user has settled the matter in another way.
    pub withdrawn: Pending<'a, ()>,
}

pub enum Consent {
    Given,
    Refused,
    /// With what the agent should be told.
    Missing(String),
}

/// For each question: whose turn it is to ask, and whether the user has said no.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Arc<tokio::sync::Mutex<bool>>>>);

impl Turns {
    fn of(&self, question: &str) -> Arc<tokio::sync::Mutex<bool>> {
        let mut turns = lock(&self.0);
        if turns.len() >= MAX_REMEMBERED {
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        }
        turns.entry(question.into()).or_default().clone()
    }
}

impl Network {
    /// Returns once the user has agreed, or `is_moot` says that there is no need to ask any more.
    pub(super) async fn obtain_consent(
        &self,
        topic: Topic,
        destination: &Destination,
        concern: Concern,
        is_moot: impl Fn() -> bool + Send + Sync,
    ) -> Result<(), Refusal> {
        let deadline = Instant::now() + PATIENCE;
        let entry = Allowed::around(destination);
        let turn = self.turns.of(&format!("{topic:?} {entry} {}", concern.rule));
        let Ok(mut said_no) = timeout_at(deadline, turn.lock()).await else {
            return Err(Refusal::after_asking(concern, "The user did not answer in time."));
        };
        let mut changes = self.changes.subscribe();
        if is_moot() {
            return Ok(());
        }
        let subject = match topic {
            Topic::Connection => format!("connect to {destination}"),
            Topic::Ssh => format!("use your ssh keys for git at {destination}"),
            Topic::Upload => format!("upload to {destination}"),
        };
        let inquiry = Inquiry {
            fingerprint: format!("{subject} {}", concern.rule),
            event: Event {
                verdict: Effect::Ask,
                reason: Some(format!("DefenseClaw needs the user's approval for {}", concern.what)),
                ..Event::allowed(Kind::Connection, "", subject)
            },
            rememberable: concern.can_remember.then(|| entry.clone()),
            deadline,
            withdrawn: Box::pin(async { while changes.changed().await.is_ok() && !is_moot() {} }),
        };
        let consent = if *said_no { Consent::Refused } else { self.overseer.ask(inquiry).await };
        match consent {
            Consent::Given => self.approve(topic, entry).map_err(Refusal::Unstored),
            _ if is_moot() => Ok(()),
            Consent::Refused => {
                // A client's retries would otherwise ask again and again.
                *said_no = true;
                Err(Refusal::after_asking(concern, "The user was asked, and said no."))
            }
            Consent::Missing(why) => Err(Refusal::after_asking(concern, &why)),
        }
    }
}
