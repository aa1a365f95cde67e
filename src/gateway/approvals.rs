//! Settles a call or a connection that policy says to ask about.
//!
//! The question is stored, so an answer that comes too late for this call still admits its retry.

use std::time::Duration;

use launchers::layout::DEADLINE_SECONDS;
use launchers::wire::HookReply;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep_until};

use super::protocol::{self, Answer, Notice, Question};
use super::server::Gateway;
use super::watch::Watched;
use crate::audit::{Asked, AuditError, Event, Standing};
use crate::harness::hook::HookEvent;
use crate::home::Home;
use crate::policy::{self, Effect, Verdict};
use crate::sandbox::{Folder, Name, Record};

/// Ends before the hook gives up, so that the agent hears our reason and not a timeout.
const PATIENCE: Duration = Duration::from_secs(DEADLINE_SECONDS as u64 - 2);

pub struct Matter<'a> {
    /// The same for a retry.
    pub fingerprint: &'a [u8],
    pub event: &'a Event,
    pub can_remember: bool,
    pub deadline: Instant,
}

pub enum Settled {
    Approved(Answer),
    Rejected,
    Unanswered { id: i64, why: &'static str },
}

/// Gives `event` with the verdict that it ends up having.
pub async fn ask(
    sandbox: &Watched,
    hook: &HookEvent,
    verdict: &Verdict,
    mut event: Event,
    caller: &mut UnixStream,
    arrived: Instant,
) -> Event {
    let name = &sandbox.record.name;
    let fingerprint = super::judging::question_key(hook, &event);
    let (can_remember, deadline) = (verdict.can_remember(), arrived + PATIENCE);
    let matter = Matter { fingerprint: &fingerprint, event: &event, can_remember, deadline };
    let waiting = async {
        let _ = protocol::write(caller, &HookReply::Pending).await;
        let _ = caller.read_u8().await;
        "the agent stopped waiting"
    };
    let settled = settle(&sandbox.gateway, &sandbox.record, matter, waiting).await;
    let (effect, outcome) = match settled {
        Ok(Settled::Approved(Answer::Always)) => {
            let (home, selection) = (&sandbox.gateway.home, &sandbox.record.resolved.policy);
            let remember = |action| policy::remember(home, selection, action, hook.cwd.as_deref());
            match hook.action.as_ref().map(remember) {
                Some(Err(error)) => {
                    (Effect::Allow, format!("The user approved it, for once only: {error}."))
                }
                _ => (Effect::Allow, "The user approved it, always.".into()),
            }
        }
        Ok(Settled::Approved(_)) => (Effect::Allow, "The user approved it once.".into()),
        Ok(Settled::Rejected) => (Effect::Deny, "The user was asked, and said no.".into()),
        Ok(Settled::Unanswered { id, why }) => (Effect::Deny, unanswered(name, id, why)),
        Err(error) => (Effect::Deny, format!("It was blocked because {error}.")),
    };
    event.verdict = effect;
    event.reason = Some(format!("{} {outcome}", verdict.explanation()));
    event
}

pub fn unanswered(sandbox: &Name, id: i64, why: &str) -> String {
    format!(
        "It was blocked because {why}. Once the user has run \
         `defenseclaw sandbox approve {sandbox} {id}`, the same call can be tried again."
    )
}

/// `waiting` is run only if somebody is asked. It ends, with the reason, when no answer is needed.
pub async fn settle(
    gateway: &Gateway,
    record: &Record,
    Matter { fingerprint, event, can_remember, deadline }: Matter<'_>,
    waiting: impl Future<Output = &'static str>,
) -> Result<Settled, AuditError> {
    // Before the question exists, so that no answer can be missed.
    let mut answers = gateway.answers.subscribe();
    let asked =
        gateway.log.ask(record.name.as_str(), &record.id, fingerprint, event, can_remember)?;
    let id = asked.id;
    let take_answer = || {
        Ok::<_, AuditError>(match gateway.log.take_answer(id)? {
            Some(Standing::Waiting) => None,
            Some(Standing::Once) => Some(Settled::Approved(Answer::Once)),
            Some(Standing::Always) => Some(Settled::Approved(Answer::Always)),
            None => Some(Settled::Rejected),
        })
    };
    if let Some(settled) = take_answer()? {
        return Ok(settled);
    }

    let name = &record.name;
    let question = Question {
        id,
        sandbox: name.clone(),
        subject: asked.subject,
        reason: asked.reason,
        can_remember,
    };
    if !gateway.audience.tell(name, &Notice::Asked(question)) {
        return Ok(Settled::Unanswered { id, why: "nobody is attached to ask" });
    }
    tokio::pin!(waiting);
    let (settled, outcome) = loop {
        tokio::select! {
            _ = answers.changed() => if let Some(settled) = take_answer().transpose() {
                break (settled, "answered elsewhere".into());
            },
            () = sleep_until(deadline) => break (
                Ok(Settled::Unanswered { id, why: "the user did not answer in time" }),
                format!("no answer in time. To approve a retry: defenseclaw sandbox approve {name} {id}"),
            ),
            why = &mut waiting => break (Ok(Settled::Unanswered { id, why }), why.into()),
        }
    };
    gateway.audience.tell(name, &Notice::Closed { id, outcome });
    settled
}

/// An approval holds in the sandbox that asked, and in no other of its name.
pub fn can_be_retried(home: &Home, asked: &Asked) -> bool {
    let record = asked.sandbox.parse().ok().and_then(|name| Folder::of(home, &name).read().ok());
    // The guards on the host have no sandbox, and go by their names.
    asked.sandbox == asked.sandbox_id || record.is_some_and(|record| record.id == asked.sandbox_id)
}

/// Stores the user's answer, and wakes the call if it is still waiting.
pub fn answer(gateway: &Gateway, sandbox: &Name, id: i64, answer: Answer) -> Result<(), String> {
    let questions = gateway.log.questions(Some(sandbox.as_str())).map_err(|it| it.to_string())?;
    if questions.iter().any(|asked| asked.id == id && !can_be_retried(&gateway.home, asked)) {
        return Err(format!(
            "the sandbox {sandbox} that asked has been deleted. To answer the next one while it waits, \
             keep `defenseclaw sandbox approvals --watch` running"
        ));
    }
    let standing = match answer {
        Answer::Always => Some(Standing::Always),
        Answer::Once => Some(Standing::Once),
        Answer::No => None,
    };
    gateway.log.answer(sandbox.as_str(), id, standing).map_err(|error| error.to_string())?;
    gateway.answers.send_replace(());
    Ok(())
}
