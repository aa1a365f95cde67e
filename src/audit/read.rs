//! Queries the log.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{AuditError, Entry, Event, Kind, Log};
use crate::policy::Effect;

/// The most that one query gives, so that an export needs little memory and blocks no checkpoint.
const PAGE: i64 = 1000;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub sandbox: Option<String>,
    pub sandbox_id: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub verdict: Option<Effect>,
}

/// What one run did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub calls: u32,
    pub blocked_calls: u32,
    pub hosts: u32,
    /// Why the first few connections were refused.
    pub refused: Vec<String>,
    pub alerts: Vec<String>,
}

impl Log {
    pub fn last_id(&self) -> Result<i64, AuditError> {
        self.healing(|| {
            let database = self.database();
            let mut query = database.prepare_cached("SELECT ifnull(max(id), 0) FROM events")?;
            Ok(query.query_row([], |row| row.get(0))?)
        })
    }

    pub fn summary(&self, sandbox_id: &str, after: i64) -> Result<Summary, AuditError> {
        let database = self.database();
        let mut counts = database.prepare_cached(
            "SELECT count(*) FILTER (WHERE kind = 'call'),
                count(*) FILTER (WHERE kind = 'call' AND verdict = 'deny'),
                count(DISTINCT subject) FILTER (WHERE kind = 'connection' AND verdict = 'allow')
            FROM events WHERE id > ? AND sandbox_id = ?",
        )?;
        let (calls, blocked_calls, hosts) =
            counts.query_row((after, sandbox_id), |row| row.try_into())?;
        let mut denials = database.prepare_cached(
            "SELECT ifnull(reason, subject) FROM events
            WHERE id > ? AND sandbox_id = ? AND kind = ? AND verdict = 'deny'
            GROUP BY subject, rule ORDER BY min(id) LIMIT 5",
        )?;
        let mut denied = |kind: Kind| {
            denials
                .query_map((after, sandbox_id, kind.to_string()), |row| row.get(0))?
                .collect::<Result<_, _>>()
        };
        let (refused, alerts) = (denied(Kind::Connection)?, denied(Kind::Alert)?);
        Ok(Summary { calls, blocked_calls, hosts, refused, alerts })
    }

    /// Whether the recent log has more allowed calls than results with this key.
    /// Only results from the same hook count, because Claude Code reports a failed call by two.
    pub fn has_open_call(&self, sandbox_id: &str, result: &Event) -> Result<bool, AuditError> {
        let query = "SELECT total(iif(kind = 'result', -(event = ?), verdict = 'allow')) > 0
            FROM events
            WHERE id > (SELECT max(id) - 100000 FROM events) AND call = ? AND sandbox_id = ?";
        let values = (&result.event, result.call, sandbox_id);
        Ok(self.database().query_row(query, values, |row| row.get(0))?)
    }

    /// Shows every entry that passes the filter, oldest first. If it `follows`, it never ends.
    pub fn each_page<E: From<AuditError>>(
        &self,
        filter: &Filter,
        follows: bool,
        mut show: impl FnMut(Vec<Entry>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut seen = 0;
        loop {
            let end = self.last_id()?;
            let entries = self.after(seen, filter)?;
            match entries.last() {
                Some(last) => {
                    seen = last.id;
                    show(entries)?;
                }
                None if follows => {
                    seen = seen.max(end);
                    std::thread::sleep(FOLLOW_INTERVAL);
                }
                None => return Ok(()),
            }
        }
    }

    /// The next page of entries that follow the one with `id`. It is empty at the end of the log.
    pub fn after(&self, id: i64, filter: &Filter) -> Result<Vec<Entry>, AuditError> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT * FROM events WHERE id > ?1
                AND ifnull(sandbox = ?2, 1) AND ifnull(sandbox_id = ?3, 1)
                AND ifnull(time >= ?4, 1) AND ifnull(time <= ?5, 1) AND ifnull(verdict = ?6, 1)
            ORDER BY id LIMIT ?7",
        )?;
        let values = params![
            id,
            filter.sandbox,
            filter.sandbox_id,
            filter.since.map(Timestamp::as_millisecond),
            filter.until.map(Timestamp::as_millisecond),
            filter.verdict.map(|verdict| verdict.to_string()),
            PAGE,
        ];
        Ok(query.query_map(values, entry)?.collect::<Result<_, _>>()?)
    }
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry {
        id: row.get("id")?,
        time: Timestamp::from_millisecond(row.get("time")?).unwrap_or_default(),
        sandbox: row.get("sandbox")?,
        event: Event {
            kind: parsed(row, "kind")?,
            event: row.get("event")?,
            tool: row.get("tool")?,
            subject: row.get("subject")?,
            verdict: parsed(row, "verdict")?,
            rule: row.get("rule")?,
            source: row.get("source")?,
            reason: row.get("reason")?,
            would_block: row.get("would_block")?,
            call: row.get("call")?,
        },
    })
}

pub(super) fn parsed<T: FromStr>(row: &Row, column: &str) -> rusqlite::Result<T> {
    let text: String = row.get(column)?;
    text.parse().map_err(|_| rusqlite::Error::InvalidColumnType(0, column.into(), Type::Text))
}
