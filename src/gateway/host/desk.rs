//! Judges one event from the host, records it, and says what its sender is to do.

use std::path::{Path, PathBuf};

use launchers::wire::host::HostReply;
use serde::{Deserialize, Serialize};

use super::twins::{self, Twins};
use crate::audit::{AuditError, Event, Kind, Log, Standing};
use crate::connector::invocation::{Invocation, Options, block};
use crate::connector::settings::{FailMode, Mode, Stance};
use crate::gateway::judging::{self, Judged};
use crate::harness::hook::{HookEvent, Stage};
use crate::home::Home;
use crate::policy::{self, Action, Effect, Engine, Selection};

/// Stand where a sandbox's name does, in the log and in `sandbox approve`.
pub const HOOKS: &str = "host";
pub const ACP: &str = "acp";

pub struct Desk<'a> {
    pub home: &'a Home,
    pub log: &'a Log,
    pub engine: &'a Engine,
    pub twins: &'a Twins,
}

/// An ACP guard's question about one frame. The reply has a message if a rule objects, and a status
/// other than 0 if that is a veto.
#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    pub mode: Mode,
    pub method: String,
    pub cwd: Option<PathBuf>,
    /// Or why the frame could not be read.
    pub action: Result<Action, String>,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Weight {
    /// Part of a stream, which is recorded only when a rule objects.
    Chatter,
    Call,
    /// The editor is about to ask the user, which is all that an `ask` rule wants.
    Permission,
    /// The agent has run it without asking, so an objection can only be recorded.
    Past,
}

impl Desk<'_> {
    pub fn hook(&self, invocation: &Invocation, payload: Option<&[u8]>) -> HostReply {
        let stance = Stance::of(Some(self.home.root()), invocation.claims_managed());
        if !stance.is_enabled {
            return HostReply::default();
        }
        let fail = |cause: &str| invocation.failure(&stance, payload, cause);
        let options = match invocation.options() {
            Ok(options) => options,
            Err(usage) => return fail(&usage),
        };
        let answered = match judging::read(&options.connector.to_string(), payload) {
            Ok(hook) => self.settle_hook(hook, &options, &stance),
            Err(cause) => {
                let reply = fail(&format!("it could not be read: {cause}"));
                let event = unreadable("unreadable", &reply.message, reply.status == 2);
                self.log.record(HOOKS, HOOKS, &event).map(|()| reply)
            }
        };
        answered.unwrap_or_else(|error| fail(&error.to_string()))
    }

    pub fn acp(&self, question: Question) -> HostReply {
        let mut stance = Stance::of(Some(self.home.root()), false);
        // The hooks' own mode has no say here, but an administrator's does.
        stance.mode =
            question.mode.max(if stance.is_managed { stance.mode } else { Mode::Observe });
        stance.fail_mode = stance.mode.usual_fail_mode();
        self.settle_frame(question, &stance).unwrap_or_else(|error| HostReply {
            status: u8::from(stance.fail_mode == FailMode::Closed),
            message: format!("DefenseClaw could not record this: {error}."),
        })
    }

    fn settle_hook(
        &self,
        hook: HookEvent,
        options: &Options,
        stance: &Stance,
    ) -> Result<HostReply, AuditError> {
        let vetoes = stance.mode == Mode::Action && options.hook_surface.can_veto(hook.stage);
        let (mut judged, selection) = self.judge(hook, stance);
        let key = twins::key(&judged);
        judged.event.call = Some(key);

        let mut recent = self.twins.lock();
        let objection = match recent.claim(&key, options) {
            Some(twin) => {
                if vetoes && twin.objection.is_some() {
                    self.log.uphold(HOOKS, &key)?;
                }
                twin.objection.clone()
            }
            None => {
                let objection = self.conclude(HOOKS, judged, &selection, stance, vetoes)?;
                recent.add(key, options, objection.clone());
                objection
            }
        };
        Ok(objection.filter(|_| vetoes).map(block).unwrap_or_default())
    }

    fn settle_frame(&self, question: Question, stance: &Stance) -> Result<HostReply, AuditError> {
        let Question { method: name, cwd, action, weight, .. } = question;
        let vetoes = stance.mode == Mode::Action && weight != Weight::Past;
        let objection = match action {
            Err(cause) => {
                let reason = format!("DefenseClaw could not read this message: {cause}.");
                self.log.record(ACP, ACP, &unreadable(&name, &reason, vetoes))?;
                Some(reason)
            }
            Ok(action) => {
                let is_prompt = matches!(action, Action::Prompt { .. });
                let stage = if is_prompt { Stage::Prompt } else { Stage::BeforeTool };
                let is_output = matches!(action, Action::Output { .. });
                let (action, tool, session, call) = (Some(action), None, None, None);
                let hook = HookEvent { name, stage, tool, session, cwd, action, call };
                let (mut judged, selection) = self.judge(hook, stance);
                if is_output {
                    judged.event.kind = Kind::Result;
                }
                match (weight, judged.event.verdict) {
                    (Weight::Chatter | Weight::Past, Effect::Allow) => None,
                    (Weight::Past, _) => {
                        let event =
                            Event { verdict: Effect::Allow, would_block: true, ..judged.event };
                        self.log.record(ACP, ACP, &event).map(|()| None)?
                    }
                    (Weight::Permission, Effect::Ask) => {
                        self.log.record(ACP, ACP, &judged.event).map(|()| None)?
                    }
                    _ => self.conclude(ACP, judged, &selection, stance, vetoes)?,
                }
            }
        };
        Ok(objection
            .map(|message| HostReply { status: vetoes.into(), message })
            .unwrap_or_default())
    }

    fn judge(&self, hook: HookEvent, stance: &Stance) -> (Judged, Selection) {
        let (cwd, home) = (hook.cwd.as_deref(), stance.managed_home.as_deref());
        let selection = Selection::on_host(cwd, home, stance.is_managed, stance.installed.clone());
        let judge = |action: &Action, _: &HookEvent| self.engine.judge(&selection, action, FOLDER);
        (judging::judge(hook, judge), selection)
    }

    /// Records the event, and gives the reason to block it, whether or not anything will.
    fn conclude(
        &self,
        name: &str,
        mut judged: Judged,
        selection: &Selection,
        stance: &Stance,
        vetoes: bool,
    ) -> Result<Option<String>, AuditError> {
        if judged.event.verdict == Effect::Ask && stance.mode == Mode::Action {
            self.ask(name, &mut judged, selection, stance)?;
        }
        let mut event = judged.event;
        let objection = event.reason.clone().filter(|_| event.verdict != Effect::Allow);
        if objection.is_some() && !vetoes {
            (event.verdict, event.would_block) = (Effect::Allow, true);
        }
        self.log.record(name, name, &event)?;
        Ok(objection)
    }

    /// A hook cannot make Kiro ask. So the call is blocked, and an approval admits its retry.
    fn ask(
        &self,
        name: &str,
        Judged { hook, verdict, event }: &mut Judged,
        selection: &Selection,
        stance: &Stance,
    ) -> Result<(), AuditError> {
        let can_remember =
            !stance.is_managed && verdict.as_ref().is_some_and(|it| it.can_remember());
        let key = judging::question_key(hook, event);
        let id = self.log.ask(name, name, &key, event, can_remember)?.id;
        let remember = |action| policy::remember(self.home, selection, action, FOLDER).is_ok();
        let (effect, outcome) = match self.log.take_answer(id)? {
            Some(Standing::Always) if hook.action.as_ref().is_some_and(remember) => {
                (Effect::Allow, "The user approved it, always.".into())
            }
            Some(Standing::Always | Standing::Once) => {
                (Effect::Allow, "The user approved it once.".into())
            }
            Some(Standing::Waiting) | None => (
                Effect::Deny,
                format!(
                    "Once the user has run `defenseclaw sandbox approve {name} {id}`, the same \
                     call can be tried again."
                ),
            ),
        };
        event.verdict = effect;
        event.reason = event.reason.take().map(|reason| format!("{reason} {outcome}"));
        Ok(())
    }
}

/// An action starts in its project, which is the event's folder with its links resolved.
const FOLDER: Option<&Path> = None;

fn unreadable(name: &str, reason: &str, is_blocked: bool) -> Event {
    let event = Event::allowed(Kind::Hook, name, "").denied("unreadable hook", reason);
    if is_blocked { event } else { Event { verdict: Effect::Allow, would_block: true, ..event } }
}
