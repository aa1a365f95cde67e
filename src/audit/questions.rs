//! Calls that wait for the user's approval, and approvals that wait for their call.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, Row, params};
use serde::Serialize;

use super::read::parsed;
use super::write::storable;
use super::{AuditError, Event, Log};

/// A question or an unused approval lapses after this.
const LIFETIME: SignedDuration = SignedDuration::from_hours(12);
const MAX_PER_SANDBOX: i64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Waiting,
    Once,
    Always,
}

#[derive(Debug, Serialize)]
pub struct Asked {
    pub id: i64,
    pub time: Timestamp,
    pub sandbox: String,
    #[serde(skip)]
    pub sandbox_id: String,
    pub subject: String,
    pub reason: String,
    pub can_remember: bool,
}

impl Log {
    /// The question about a call. A retry has the same fingerprint, and gets the same question.
    pub fn ask(
        &self,
        sandbox: &str,
        sandbox_id: &str,
        fingerprint: &[u8],
        event: &Event,
        can_remember: bool,
    ) -> Result<Asked, AuditError> {
        let database = self.database();
        database.execute(
            "DELETE FROM questions WHERE time < ?1 OR id IN (
                SELECT id FROM questions WHERE sandbox_id = ?2 ORDER BY id DESC LIMIT -1 OFFSET ?3)",
            params![oldest_valid(), sandbox_id, MAX_PER_SANDBOX],
        )?;
        let reason = storable(event.reason.as_deref().unwrap_or_default());
        let now = Timestamp::now().as_millisecond();
        Ok(database.query_row(
            "INSERT INTO questions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 'waiting')
            ON CONFLICT DO UPDATE SET time = excluded.time RETURNING *",
            params![
                now,
                sandbox,
                sandbox_id,
                fingerprint,
                storable(&event.subject),
                reason,
                can_remember
            ],
            asked,
        )?)
    }

    /// The questions that have no answer yet, oldest first.
    pub fn questions(&self, sandbox: Option<&str>) -> Result<Vec<Asked>, AuditError> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT * FROM questions
            WHERE standing = 'waiting' AND time >= ?1 AND ifnull(sandbox = ?2, 1) ORDER BY id",
        )?;
        Ok(query.query_map(params![oldest_valid(), sandbox], asked)?.collect::<Result<_, _>>()?)
    }

    /// `None` rejects the call, which removes the question.
    pub fn answer(
        &self,
        sandbox: &str,
        id: i64,
        standing: Option<Standing>,
    ) -> Result<(), AuditError> {
        let question = self.questions(Some(sandbox))?.into_iter().find(|it| it.id == id);
        let question =
            question.ok_or_else(|| AuditError::NoQuestion { sandbox: sandbox.into(), id })?;
        if standing == Some(Standing::Always) && !question.can_remember {
            return Err(AuditError::NotAlways);
        }
        let database = self.database();
        match standing.map(|standing| standing.to_string()) {
            Some(text) => {
                database.execute("UPDATE questions SET standing = ? WHERE id = ?", (text, id))
            }
            None => database.execute("DELETE FROM questions WHERE id = ?", [id]),
        }?;
        Ok(())
    }

    /// Where a question stands. An approval is used up by being read.
    pub fn take_answer(&self, id: i64) -> Result<Option<Standing>, AuditError> {
        let database = self.database();
        let query = "SELECT standing FROM questions WHERE id = ?";
        let standing = database.query_row(query, [id], |row| parsed(row, "standing")).optional()?;
        database.execute("DELETE FROM questions WHERE id = ? AND standing != 'waiting'", [id])?;
        Ok(standing)
    }
}

fn oldest_valid() -> i64 {
    Timestamp::now().as_millisecond() - LIFETIME.as_millis() as i64
}

fn asked(row: &Row) -> rusqlite::Result<Asked> {
    Ok(Asked {
        id: row.get("id")?,
        time: Timestamp::from_millisecond(row.get("time")?).unwrap_or_default(),
        sandbox: row.get("sandbox")?,
        sandbox_id: row.get("sandbox_id")?,
        subject: row.get("subject")?,
        reason: row.get("reason")?,
        can_remember: row.get("can_remember")?,
    })
}
