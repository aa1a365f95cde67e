//! Starts the log afresh when its file is damaged, since no call is allowed until it is recorded.

use jiff::Timestamp;

use super::{AuditError, Event, FILE, Kind, Log};
use crate::home::Home;

impl Log {
    /// For the gateway, which is the only writer.
    pub fn open_as_writer(home: &Home) -> Result<Self, AuditError> {
        let mut log = match Self::open(home) {
            Err(AuditError::Damaged(cause)) => start_afresh(home, &cause),
            opened => opened,
        }?;
        log.heals = true;
        Ok(log)
    }

    /// If `work` finds the writer's log damaged, it is done again on a new one.
    pub(super) fn healing<T>(
        &self,
        work: impl Fn() -> Result<T, AuditError>,
    ) -> Result<T, AuditError> {
        match work() {
            Err(AuditError::Damaged(cause)) if self.heals => {
                let (no_trim, mut database) = (self.trimmer.pause(), self.database());
                // Another thread may have been first.
                let check = database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
                if !check.is_ok_and(|result: String| result == "ok") {
                    // Closed first, because closing removes the files that have its names.
                    *database = rusqlite::Connection::open_in_memory()?;
                    std::mem::swap(
                        &mut *database,
                        &mut start_afresh(&self.home, &cause)?.database(),
                    );
                }
                drop((database, no_trim));
                work()
            }
            result => result,
        }
    }
}

/// The damaged files are kept, as most of their entries can usually be recovered.
fn start_afresh(home: &Home, cause: &rusqlite::Error) -> Result<Log, AuditError> {
    let kept = format!("audit-damaged-{}.db", Timestamp::now().as_millisecond());
    // The database last, so that a kill cannot leave a new one with the old journal.
    for ending in ["-shm", "-wal", ""] {
        let [from, to] = [FILE, &kept].map(|name| home.store().join(format!("{name}{ending}")));
        // If the database stays, opening it says so.
        let _ = std::fs::rename(from, to);
    }
    let text = format!(
        "The audit log was damaged ({cause}), and starts again here. The old one is {}.",
        home.store().join(kept).display()
    );
    let log = Log::open(home)?;
    log.record("host", "", &Event::allowed(Kind::Alert, "audit", &text).denied("audit", &text))?;
    Ok(log)
}
