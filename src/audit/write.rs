//! Appends to the log, and keeps it within its size.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::{AuditError, Event};
use crate::home::Home;
use crate::policy::secrets::redact;
use crate::text::shortened;

const MAX_BYTES: i64 = 256 << 20;
const MAX_TEXT_BYTES: usize = 2048;
/// Redaction sees this much more than is kept, so that no secret is cut in two before it is found.
const REDACTION_MARGIN: usize = 16 << 10;
const EVENTS_BETWEEN_TRIMS: i64 = 256;

pub struct Log {
    database: Mutex<Connection>,
    max_bytes: i64,
    pub(super) heals_in: Option<Home>,
}

impl Log {
    pub fn open(home: &Home) -> Result<Self, AuditError> {
        Ok(Self { database: Mutex::new(super::open(home)?), max_bytes: MAX_BYTES, heals_in: None })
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
        self.healing(|| self.append(sandbox, sandbox_id, events))
    }

    fn append(&self, sandbox: &str, sandbox_id: &str, events: &[Event]) -> Result<(), AuditError> {
        let database = self.database();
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
            if database.prepare_cached(insert)?.insert(values)? % EVENTS_BETWEEN_TRIMS == 0 {
                trim(&database, self.max_bytes)?;
            }
        }
        Ok(transaction.map_or(Ok(()), rusqlite::Transaction::commit)?)
    }

    /// Turns the latest would-block with this key into a block, which another hook has now made.
    pub fn uphold(&self, sandbox_id: &str, call: &[u8; 32]) -> Result<(), AuditError> {
        let update =
            "UPDATE events SET verdict = 'deny', would_block = 0 WHERE would_block AND id = (
            SELECT id FROM events WHERE call = ? AND sandbox_id = ? ORDER BY id DESC LIMIT 1)";
        Ok(self.database().execute(update, (call, sandbox_id)).map(drop)?)
    }

    pub(super) fn database(&self) -> MutexGuard<'_, Connection> {
        // SQLite rolls back whatever a panicking thread left unfinished.
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn storable(text: &str) -> String {
    let head = shortened(text, MAX_TEXT_BYTES + REDACTION_MARGIN);
    shortened(&redact(&head), MAX_TEXT_BYTES).into_owned()
}

/// Drops the older half of whichever sandboxes take the most room, so that one which floods the log
/// cannot push out the history of the others.
fn trim(database: &Connection, max_bytes: i64) -> rusqlite::Result<()> {
    let used = "SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    if database.query_row(used, [], |row| row.get::<_, i64>(0))? <= max_bytes {
        return Ok(());
    }
    // The newest event stays, so that ids are never used twice.
    let delete = "WITH
        sizes AS (
            SELECT sandbox_id, avg(id) AS middle,
                sum(100 + length(subject) + ifnull(length(reason), 0)) AS bytes
            FROM events GROUP BY sandbox_id),
        largest AS (
            SELECT sandbox_id, middle FROM (
                SELECT *, sum(bytes) OVER (ORDER BY bytes DESC, middle) - bytes AS ahead FROM sizes)
            WHERE ahead < (SELECT sum(bytes) / 4 FROM sizes))
        DELETE FROM events WHERE id < (SELECT max(id) FROM events) AND id IN (
            SELECT id FROM events JOIN largest USING (sandbox_id) WHERE id <= middle)";
    database.execute(delete, []).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::{Filter, Kind};

    #[test]
    fn a_flood_stays_within_the_limit_and_evicts_only_its_own_events() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path()).unwrap();
        let log = Log { max_bytes: 1 << 20, ..Log::open(&home).unwrap() };
        log.record("quiet", "1", &Event::allowed(Kind::Call, "hook", "ls")).unwrap();
        for _ in 0..4000 {
            log.record("loud", "2", &Event::allowed(Kind::Call, "hook", "x ".repeat(500))).unwrap();
        }
        drop(log);

        assert!(home.store().join("audit.db").metadata().unwrap().len() < 2 << 20);
        let entries = Log::open(&home).unwrap().after(0, &Filter::default()).unwrap();
        assert_eq!(entries[0].sandbox, "quiet");
        assert!(entries[1].id > 2000);
    }
}
