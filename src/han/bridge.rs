//! Answers one event in the way that the agent's engine will act on.
//!
//! Three things reach the model on every engine: the output of a prompt's hook, the reason for a
//! refused tool call, and, where it is honoured, the reason for a refused stop. A finding waits in
//! the [`Conversation`] until one of them has carried it.

use std::path::Path;
use std::time::Instant;

use serde_json::json;

use super::catalog::{Catalog, Hook, Origin, Plugin};
use super::conversation::{self, Conversation, Heard};
use super::execute::{self, Results};
use super::plan::Planner;
use super::report::{self, Finding, MAX_OUTPUT_BYTES, Report, Status};
use super::round::Round;
use super::site::Files;
use super::{Call, Event, HanError, Site, Store, User, context, plan};
use crate::text::{printable, shortened};

const WARN: u8 = 1;
const BLOCK: u8 = 2;
/// Past this many refused stops in a row, the agent is not going to fix it.
const MAX_REFUSALS: u32 = 5;

pub struct Bridge<'a> {
    pub catalog: &'a Catalog,
    pub user: &'a User,
    /// For the user's own plugins.
    pub host: &'a dyn Files,
    pub site: &'a dyn Site,
    /// At the site, without links.
    pub project: &'a Path,
    pub project_on_host: &'a Path,
    pub store: &'a Store,
    pub connector: &'a str,
}

/// What the hook prints, and its exit status.
#[derive(Default)]
pub struct Answer {
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    /// A gate that cannot work stays shut. At a stop, any status but 0 would start another turn.
    pub fn to_error(event: Event, error: &HanError) -> Self {
        let (status, consequence) = match event {
            Event::PreToolUse => (BLOCK, "this call is blocked"),
            Event::Stop => (0, "nothing was validated"),
            _ => (WARN, "nothing was validated"),
        };
        let stderr = format!("han: {consequence}, because {}\n", printable(&error.to_string()));
        Self { status, stderr, ..Self::default() }
    }

    fn refusal(report: String) -> Self {
        Self { status: BLOCK, stderr: report + "\n", ..Self::default() }
    }

    /// Context, with what matters most first.
    fn telling(parts: impl IntoIterator<Item = String>) -> Self {
        let text = parts.into_iter().map(|part| part + "\n").collect::<String>();
        Self { stdout: shortened(&text, MAX_OUTPUT_BYTES + 200).into(), ..Self::default() }
    }
}

impl Bridge<'_> {
    /// `started` is when the agent began to wait. `on_start` gets the id of a new conversation.
    pub fn answer(
        &self,
        call: &Call,
        started: Instant,
        on_start: &dyn Fn(&str),
    ) -> Result<Answer, HanError> {
        let session = conversation::id(self.store, call);
        let round = Round::new(self, call, &session, started + call.event.budget())?;
        let mut answer = match call.event {
            Event::AgentSpawn => Answer::telling(greet(&round, on_start)?),
            Event::UserPromptSubmit => prompt(&round, on_start)?,
            Event::PreToolUse => before_tool(&round)?,
            Event::PostToolUse => after_tool(&round)?,
            Event::Stop => stop(&round)?,
        };
        for problem in round.problems() {
            answer.stderr += &format!("han: {}\n", printable(&problem));
        }
        Ok(answer)
    }

    /// The agent's name in Han's log.
    pub(super) fn harness(&self) -> &'static str {
        match self.connector {
            "claudecode" => "claude-code",
            "codex" => "codex",
            _ => "kiro",
        }
    }

    pub(super) fn files_of(&self, plugin: &Plugin) -> &dyn Files {
        if plugin.origin == Origin::User { self.host } else { self.site }
    }

    /// The others show the model what a hook says with status 2, after a tool and at a stop.
    fn is_kiro(&self) -> bool {
        self.harness() == "kiro"
    }
}

fn run(round: &Round, event: Event, files: &[String]) -> Results {
    let (hooks, planner) = (plan::triggered(round, event), Planner::new(round, event, files));
    execute::all(round, event, hooks.into_iter().map(|hook| planner.tasks(hook)).collect())
}

/// Runs hooks that only give context, so that a failure is no more than a broken plugin.
fn gather_context(round: &Round, event: Event) -> Vec<String> {
    let results = run(round, event, &[]);
    for Finding { plugin, hook, text, .. } in results.findings {
        round.complain(format!("the hook {plugin}/{hook} failed: {}", shortened(&text, 300)));
    }
    results.context
}

fn greet(round: &Round, on_start: &dyn Fn(&str)) -> Result<Vec<String>, HanError> {
    on_start(round.session);
    conversation::ensure_baseline(round);
    let mut parts = gather_context(round, Event::AgentSpawn);
    parts.insert(0, context::greeting(round.bridge, &round.problems()));
    Conversation::update(round, |conversation| conversation.is_greeted = true)?;
    Ok(parts)
}

fn prompt(round: &Round, on_start: &dyn Fn(&str)) -> Result<Answer, HanError> {
    // An engine that honours a refused stop may send its reason as a prompt.
    let is_our_reason = round.call.prompt.contains(report::TAG);
    let (is_greeted, unheard) = Conversation::update(round, |conversation| {
        if conversation.has_given_up && !is_our_reason {
            (conversation.has_given_up, conversation.refusals) = (false, 0);
        }
        (conversation.is_greeted, conversation.deliver(|_, heard| heard != Heard::Yes))
    })?;
    let mut parts = vec![context::local_time()];
    parts.extend((!unheard.is_empty() && !is_our_reason).then(|| Report::Stop.of(&unheard)));
    if !is_greeted {
        parts.extend(greet(round, on_start)?);
    }
    conversation::ensure_baseline(round);
    parts.extend(gather_context(round, Event::UserPromptSubmit));
    Ok(Answer::telling(parts))
}

fn before_tool(round: &Round) -> Result<Answer, HanError> {
    conversation::ensure_baseline(round);
    let files = round.files();
    let refusals = run(round, Event::PreToolUse, &files).findings;
    if !refusals.is_empty() {
        return Ok(Answer::refusal(Report::BeforeTool.of(&refusals)));
    }
    // An agent that is still at work on a file hears of it when it moves on.
    let rewritten = if round.call.tool.changes_files { &files[..] } else { &[] };
    let unheard = Conversation::update(round, |conversation| {
        conversation.deliver(|_, heard| heard == Heard::Perhaps);
        conversation
            .deliver(|finding, heard| heard == Heard::No && !finding.is_only_about(rewritten))
    })?;
    Ok(if unheard.is_empty() {
        Answer::default()
    } else {
        Answer::refusal(Report::InsteadOfTool.of(&unheard))
    })
}

fn after_tool(round: &Round) -> Result<Answer, HanError> {
    let (bridge, tool) = (round.bridge, &round.call.tool);
    if bridge.catalog.plugins.is_empty() {
        return Ok(Answer::default());
    }
    let files = if tool.changes_files { round.files() } else { Vec::new() };
    files.iter().for_each(|file| round.log.file_changed(tool.name(), file));
    // First, so that the stop checks these files even if we are interrupted.
    Conversation::update(round, |conversation| conversation.note_edit(&files))?;
    let Results { findings, context } = run(round, Event::PostToolUse, &files);
    let heard = if bridge.is_kiro() { Heard::No } else { Heard::Yes };
    Conversation::update(round, |conversation| {
        conversation.note_findings(&files, &findings, heard)
    })?;
    if findings.is_empty() {
        return Ok(Answer::telling(context));
    }
    let report = Report::AfterTool.of(&findings);
    if !bridge.is_kiro() {
        return Ok(Answer::refusal(report));
    }
    // Kiro's IDE passes on the standard error of a hook that fails, and its CLI shows the user.
    Ok(Answer { status: WARN, stdout: format!("{report}\n"), stderr: report + "\n" })
}

fn stop(round: &Round) -> Result<Answer, HanError> {
    let findings = findings_at_stop(round, &Conversation::read(round));
    // A hook that is too slow will be so again.
    let is_only_slow = findings.iter().all(|finding| finding.status == Status::Timeout);
    let limit = if is_only_slow { 1 } else { MAX_REFUSALS };
    let refuses = Conversation::update(round, |conversation| {
        conversation.findings = findings.iter().map(|it| (it.clone(), Heard::Perhaps)).collect();
        conversation.refusals =
            if findings.is_empty() { 0 } else { conversation.refusals.saturating_add(1) };
        conversation.has_given_up = conversation.refusals > limit;
        !findings.is_empty() && !conversation.has_given_up
    })?;
    let mut answer = Answer::default();
    if refuses {
        let decision = json!({ "decision": "block", "reason": Report::Stop.of(&findings) });
        answer.stdout = format!("{decision}\n");
    } else if !findings.is_empty() {
        let names: Vec<_> =
            findings.iter().map(|it| format!("{}/{}", it.plugin, it.hook)).collect();
        round
            .complain(format!("the agent may stop, though these still fail: {}", names.join(", ")));
    }
    Ok(answer)
}

/// Those of the stop hooks, and of the hooks that failed after an edit and have not passed since.
fn findings_at_stop(round: &Round, conversation: &Conversation) -> Vec<Finding> {
    let is_for_stop = |hook: &Hook| hook.is_set_off_by(Event::Stop, &round.call.tool);
    let checks = round.bridge.catalog.hooks().any(|(_, hook)| is_for_stop(hook));
    let changed = if checks { conversation.changed_files(round) } else { Vec::new() };
    let planner = Planner::new(round, Event::Stop, &changed);
    let (mut hooks, mut unheard) = (Vec::new(), Vec::new());
    for (plugin, hook) in round.bridge.catalog.hooks() {
        if is_for_stop(hook) {
            hooks.push(planner.tasks((plugin, hook)));
            continue;
        }
        let open = conversation.findings.iter();
        let open = open.filter(|(it, _)| it.plugin == plugin.name() && it.hook == hook.name);
        let files: Vec<_> = open.clone().flat_map(|(finding, _)| finding.files.clone()).collect();
        match files.is_empty() {
            true => {
                unheard.extend(open.filter(|(_, it)| *it == Heard::No).map(|(it, _)| it.clone()))
            }
            false => {
                hooks.push(Planner::new(round, Event::PostToolUse, &files).tasks((plugin, hook)))
            }
        }
    }
    [execute::all(round, Event::Stop, hooks).findings, unheard].concat()
}
