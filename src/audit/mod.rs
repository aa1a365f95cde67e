//! The audit log: every verdict, in SQLite. The gateway writes it, and any command may read it.

mod damage;
mod event;
mod questions;
mod read;
mod trim;
mod write;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use event::{Entry, Event, Kind};
use miette::Diagnostic;
pub use questions::{Asked, Standing};
pub use read::{Filter, Summary};
use rusqlite::{Connection, ErrorCode};
pub use write::Log;

use crate::home::Home;

const FILE: &str = "audit.db";
/// Each step takes the schema one version further.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum AuditError {
    #[error("the audit log failed: {0}")]
    #[diagnostic(help("check that the disk with the state folder has room"))]
    Database(rusqlite::Error),
    #[error("the audit log is damaged: {0}")]
    #[diagnostic(help(
        "`store/{FILE}` in the state folder is set aside, and a new one begun, once it cannot take an entry"
    ))]
    Damaged(rusqlite::Error),
    #[error("the audit log {0} was written by a newer DefenseClaw")]
    #[diagnostic(help("upgrade DefenseClaw"))]
    Newer(PathBuf),
    #[error("{sandbox} has no open question {id}; `defenseclaw sandbox approvals` lists them")]
    NoQuestion { sandbox: String, id: i64 },
    #[error("this call can be approved once, but not always: its rule is not yours")]
    NotAlways,
}

impl From<rusqlite::Error> for AuditError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error),
            _ => Self::Database(error),
        }
    }
}

/// SQLite rolls back whatever a panicking thread left unfinished.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(home: &Home) -> Result<Connection, AuditError> {
    let path = home.store().join(FILE);
    let mut database = Connection::open(&path)?;
    database.busy_timeout(Duration::from_secs(3))?;
    let version = |database: &Connection| {
        database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    if version(&database)? as usize != MIGRATIONS.len() {
        // A commit is one append. It survives any crash of ours, and waits for no disk.
        database.pragma_update(None, "journal_mode", "WAL")?;
        let upgrade =
            database.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        let steps = MIGRATIONS.get(version(&upgrade)? as usize..).ok_or(AuditError::Newer(path))?;
        steps.iter().try_for_each(|step| upgrade.execute_batch(step))?;
        upgrade.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        upgrade.commit()?;
    }
    database.pragma_update(None, "synchronous", "NORMAL")?;
    database.pragma_update(None, "cache_size", 64)?;
    Ok(database)
}
