//! Keeps the log within its size. That takes a second on a full log, so no verdict waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;

use super::{AuditError, lock};
use crate::home::Home;

const MAX_BYTES: i64 = 256 << 20;
/// Each deletion holds the log for a few milliseconds, and then lets the verdicts have their turn.
const IDS_AT_ONCE: i64 = 2000;
const PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Trimmer {
    max_bytes: i64,
    running: Mutex<Option<JoinHandle<Result<(), AuditError>>>>,
}

impl Trimmer {
    pub fn new() -> Self {
        Self { max_bytes: MAX_BYTES, running: Mutex::default() }
    }

    /// Begins a trim if the log is full. It fails if the last one did.
    pub fn check(&self, home: &Home, database: &Arc<Mutex<Connection>>) -> Result<(), AuditError> {
        let mut running = lock(&self.running);
        let used = || {
            let query = "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
            lock(database).query_row(query, [], |row| row.get::<_, i64>(0))
        };
        // A flood that outruns the trim waits for it after all.
        let is_overrun = running.is_some() && used()? > self.max_bytes + self.max_bytes / 8;
        if let Some(last) = running.take_if(|it| is_overrun || it.is_finished()) {
            last.join().unwrap_or(Ok(()))?;
        }
        if running.is_none() && used()? > self.max_bytes {
            let (home, database) = (home.clone(), database.clone());
            // Without a thread, it is tried again at the next check.
            *running = thread::Builder::new().spawn(move || trim(&home, &database)).ok();
        }
        Ok(())
    }

    /// Waits for a trim that is under way. None begins until the result is dropped.
    pub fn pause(&self) -> impl Sized {
        let mut running = lock(&self.running);
        let _ = running.take().map(JoinHandle::join);
        running
    }
}

/// A hook that writes the log by itself ends too soon for a trim to get anywhere otherwise.
impl Drop for Trimmer {
    fn drop(&mut self) {
        self.pause();
    }
}

/// Drops the older half of whichever sandboxes take the most room, so that one which floods the log
/// cannot push out the history of the others.
fn trim(home: &Home, database: &Mutex<Connection>) -> Result<(), AuditError> {
    // The newest event stays, so that ids are never used twice.
    let largest = "WITH sizes AS (
            SELECT sandbox_id, min(id) AS first, CAST(avg(id) AS INTEGER) AS middle,
                sum(100 + length(subject) + ifnull(length(reason), 0)) AS bytes
            FROM events GROUP BY sandbox_id)
        SELECT sandbox_id, first, min(middle, (SELECT max(id) - 1 FROM events)) FROM (
            SELECT *, sum(bytes) OVER (ORDER BY bytes DESC, middle) - bytes AS ahead FROM sizes)
        WHERE ahead < (SELECT sum(bytes) / 4 FROM sizes)";
    let reader = super::open(home)?;
    let mut largest = reader.prepare(largest)?;
    let halves = largest.query_map([], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?;
    let halves: HashMap<String, (i64, i64)> = halves.collect::<Result<_, _>>()?;

    let mut next =
        reader.prepare("SELECT id, sandbox_id FROM events WHERE id > ? ORDER BY id LIMIT ?")?;
    let end = halves.values().map(|&(_, middle)| middle).max().unwrap_or(0);
    let mut seen = halves.values().map(|&(first, _)| first - 1).min().unwrap_or(0);
    while seen < end {
        let page = next.query_map((seen, IDS_AT_ONCE), |row| row.try_into())?;
        let mut page: Vec<(i64, String)> = page.collect::<Result<_, _>>()?;
        seen = page.last().map_or(end, |(id, _)| *id);
        page.retain(|(id, sandbox)| halves.get(sandbox).is_some_and(|(_, middle)| id <= middle));
        delete(&lock(database), &page)?;
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn delete(database: &Connection, events: &[(i64, String)]) -> rusqlite::Result<()> {
    let transaction = database.unchecked_transaction()?;
    let mut delete = database.prepare("DELETE FROM events WHERE id = ?")?;
    events.iter().try_for_each(|(id, _)| delete.execute([id]).map(drop))?;
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use crate::audit::Log;
    use crate::audit::{Event, Filter, Kind};
    use crate::home::Home;

    #[test]
    fn a_flood_stays_within_the_limit_and_evicts_only_its_own_events() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path()).unwrap();
        let mut log = Log::open(&home).unwrap();
        log.trimmer.max_bytes = 1 << 20;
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
