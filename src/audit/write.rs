//! Appends to the log.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::trim::Trimmer;
use super::{AuditError, Event, lock};
use crate::home::Home;
use crate::policy::secrets::redact;
use crate::text::shortened;

const MAX_TEXT_BYTES: usize = 2048;
/// Redaction sees this much more than is kept, so that no secret is cut in two before it is found.
const REDACTION_MARGIN: usize = 16 << 10;
const EVENTS_BETWEEN_TRIMS: i64 = 256;

pub struct Log {
    database: Arc<Mutex<Connection>>,
    pub(super) trimmer: Trimmer,
    pub(super) home: Home,
    /// It is begun afresh when it is found damaged.
    pub(super) heals: bool,
}

impl Log {
    pub fn open(home: &Home) -> Result<Self, AuditError> {
        let database = Arc::new(Mutex::new(super::open(home)?));
        Ok(Self { database, trimmer: Trimmer::new(), home: home.clone(), heals: false })
    }

    /// When this returns, the event outlives the gateway.
    pub fn record(&self, sandbox: &str, sandbox_id: &str, event: &Event) -> Result<(), AuditError> {
        self.record_all(sandbox, sandbox_id, std::slice::from_ref(event))
    }

    /// All of them, or none.
    pub fn record_all(
        &self,
        sandbox: &str,
        sandbox_id: &str,
        events: &[Event],
    ) -> Result<(), AuditError> {
        self.healing(|| match self.append(sandbox, sandbox_id, events)? {
            true => self.trimmer.check(&self.home, &self.database),
            false => Ok(()),
        })
    }

    /// Says whether it is time to look at the log's size.
    fn append(
        &self,
        sandbox: &str,
        sandbox_id: &str,
        events: &[Event],
    ) -> Result<bool, AuditError> {
        let (database, mut is_due) = (self.database(), false);
        let transaction =
            (events.len() > 1).then(|| database.unchecked_transaction()).transpose()?;
        let insert = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        for event in events {
            let values = params![
                Timestamp::now().as_millisecond(),
                sandbox,
                sandbox_id,
                event.kind.to_string(),
                storable(&event.event),
                event.tool.as_deref().map(storable),
                storable(&event.subject),
                event.verdict.to_string(),
                event.rule.as_deref().map(storable),
                event.source,
                event.reason.as_deref().map(storable),
                event.call,
                event.would_block,
            ];
            is_due |= database.prepare_cached(insert)?.insert(values)? % EVENTS_BETWEEN_TRIMS == 0;
        }
        transaction.map_or(Ok(()), rusqlite::Transaction::commit)?;
        Ok(is_due)
    }

    /// Turns the latest would-block with this key into a block, which another hook has now made.
    pub fn uphold(&self, sandbox_id: &str, call: &[u8; 32]) -> Result<(), AuditError> {
        let update =
            "UPDATE events SET verdict = 'deny', would_block = 0 WHERE would_block AND id = (
            SELECT id FROM events WHERE call = ? AND sandbox_id = ? ORDER BY id DESC LIMIT 1)";
        Ok(self.database().execute(update, (call, sandbox_id)).map(drop)?)
    }

    pub(super) fn database(&self) -> MutexGuard<'_, Connection> {
        lock(&self.database)
    }
}

pub(super) fn storable(text: &str) -> String {
    let head = shortened(text, MAX_TEXT_BYTES + REDACTION_MARGIN);
    shortened(&redact(&head), MAX_TEXT_BYTES).into_owned()
}
