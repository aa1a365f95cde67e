//! Runs planned tasks, less what has passed before, and reads their results.

use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::plan::Task;
use super::report::{Finding, Status};
use super::round::{Memo, Round};
use super::site::{self, Ending, Output};
use super::{Event, cache, schedule, script, walk};
use crate::digest::Digest;

/// The names that one command gets, well within any system's limit on a variable.
const BATCH_BYTES: usize = 16 << 10;
const BEFORE_ALL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Results {
    pub findings: Vec<Finding>,
    /// What hooks that passed have to tell the model.
    pub context: Vec<String>,
}

/// What each hook's `before_all` came to.
type Preparations = Memo<(String, String), Option<Finding>>;

pub fn all(round: &Round, event: Event, mut hooks: Vec<Vec<Task>>) -> Results {
    hooks.retain(|tasks| !tasks.is_empty());
    if hooks.is_empty() {
        return Results::default();
    }
    let (input, preparations) = (round.input(event), Memo::new());
    let done = schedule::run(&hooks, |task| {
        let results = perform(round, task, &input, &preparations);
        (results.findings.is_empty(), results)
    });
    done.into_iter().fold(Results::default(), |mut all, mut results| {
        // A hook's folders share its `before_all`.
        results.findings.retain(|finding| !all.findings.contains(finding));
        all.findings.extend(results.findings);
        all.context.extend(results.context);
        all
    })
}

fn perform(round: &Round, task: &Task, input: &[u8], preparations: &Preparations) -> Results {
    let mut results = Results::default();
    let mut files = present_files(round, task);
    if task.takes_files() && files.is_empty() && !task.files.is_empty() {
        return results;
    }
    let keys = cache::keys(round, task, &files).unwrap_or_default();
    if !keys.is_empty() && keys.iter().all(|key| cache::has(round, key)) {
        round.log.cached(task);
        return results;
    }
    if cache::is_by_file(task) {
        let mut keys = keys.iter();
        files.retain(|_| keys.next().is_none_or(|key| !cache::has(round, key)));
    }

    let hook = (task.plugin.name().into(), task.hook.name.clone());
    results.findings.extend(preparations.get(&hook, || prepare(round, task)));
    if !results.findings.is_empty() {
        return results;
    }
    for batch in batches(task, &files) {
        let output = run(round, task, batch, input);
        match verdict(task, &output) {
            Ok(context) => results.context.extend(context),
            Err((status, text)) => results.findings.push(Finding::new(task, status, &text)),
        }
    }
    if results.findings.is_empty() {
        // What changed while the hook ran may not be what it saw.
        let now = cache::keys(round, task, &files).unwrap_or_default();
        let before = std::collections::BTreeSet::<&Digest>::from_iter(&keys);
        cache::add(round, now.iter().filter(|key| before.contains(key)));
    }
    results
}

/// Before a tool runs, its file need not exist.
fn present_files(round: &Round, task: &Task) -> Vec<String> {
    let places: Vec<_> = task.files.iter().map(|file| round.place_of(file)).collect();
    let hashes = task.event.validates().then(|| round.bridge.site.hash(&places).ok()).flatten();
    let mut hashes = hashes.into_iter().flatten();
    task.files.iter().filter(|_| hashes.next() != Some(None)).cloned().collect()
}

fn batches<'f>(task: &Task, files: &'f [String]) -> Vec<&'f [String]> {
    let longest = files.iter().map(|file| file.len() + 1).max().unwrap_or(1);
    let size =
        if script::takes_one_file(task.command()) { 1 } else { (BATCH_BYTES / longest).max(1) };
    match files.len() {
        count if count <= size => vec![files],
        _ if task.takes_files() => files.chunks(size).collect(),
        _ => vec![&[]],
    }
}

fn prepare(round: &Round, task: &Task) -> Option<Finding> {
    let job = round.job(task.plugin, task.changes.before_all.as_ref()?, "", &[], &[]);
    let output = launch(round, job, BEFORE_ALL_LIMIT, None);
    let (status, text) = verdict(task, &output).err()?;
    Some(Finding::new(task, status, &format!("Its before_all command failed.\n{text}")))
}

fn run(round: &Round, task: &Task, files: &[String], input: &[u8]) -> Output {
    let names = files.iter().filter_map(|file| walk::below(&task.folder, file));
    let names: Vec<_> = names.map(script::argument).collect();
    let guard = if task.hook.needs_han { "command -v han >/dev/null || exit 0; " } else { "" };
    let job =
        round.job(task.plugin, &format!("{guard}{}", task.command()), &task.folder, &names, input);
    let duration = |seconds: Option<f64>| {
        Duration::try_from_secs_f64(seconds?).ok().filter(|duration| !duration.is_zero())
    };
    let idle = duration(task.changes.idle_timeout.or(task.hook.idle_timeout));

    let logged = round.log.started(task, false);
    let output = launch(round, job, duration(task.hook.timeout).unwrap_or(Duration::MAX), idle);
    round.log.ended(task, &logged, &output, verdict(task, &output).is_ok());
    output
}

fn launch(
    round: &Round,
    job: Result<site::Job, String>,
    limit: Duration,
    idle: Option<Duration>,
) -> Output {
    match job {
        Ok(job) => site::run(round.bridge.site, &job, limit.min(round.time_left()), idle),
        Err(cause) => {
            let (stdout, stderr, duration) = Default::default();
            Output { ending: Ending::Failed(cause), stdout, stderr, duration }
        }
    }
}

/// A pass, with any context for the model, or a failure and what to say of it.
fn verdict(task: &Task, output: &Output) -> Result<Option<String>, (Status, String)> {
    let printed = [output.stdout.trim_end(), output.stderr.trim_end()].join("\n");
    let printed = printed.trim_matches('\n');
    let seconds = |limit: &Duration| format!("{:.1} s", limit.as_secs_f64());
    let (status, cause) = match &output.ending {
        Ending::Exited(0) => return reply(task, output.stdout.trim()),
        Ending::Exited(_) if !printed.is_empty() => return Err((Status::Failed, printed.into())),
        Ending::Exited(code) => {
            (Status::Failed, format!("It exited with status {code} and no output."))
        }
        Ending::TimedOut(limit) if limit.is_zero() => {
            (Status::Timeout, "No time was left to run it.".into())
        }
        Ending::TimedOut(limit) => {
            (Status::Timeout, format!("It was ended after {}.", seconds(limit)))
        }
        Ending::Idle(limit) => {
            (Status::Timeout, format!("It was ended after {} of silence.", seconds(limit)))
        }
        Ending::Failed(cause) => (Status::Error, format!("It could not be run: {cause}.")),
    };
    Err((status, format!("{cause}\n{printed}")))
}

/// A hook written for Claude Code may also refuse, or add context, in JSON and with status 0.
fn reply(task: &Task, stdout: &str) -> Result<Option<String>, (Status, String)> {
    let Ok(reply @ Value::Object(_)) = serde_json::from_str(stdout) else {
        if is_cut_refusal(stdout) {
            return Err((Status::Failed, stdout.into()));
        }
        let is_context = matches!(task.event, Event::AgentSpawn | Event::UserPromptSubmit);
        return Ok((is_context && !stdout.is_empty()).then(|| stdout.into()));
    };
    let specific = &reply["hookSpecificOutput"];
    // Kiro's hooks cannot ask.
    let is_denied = matches!(specific["permissionDecision"].as_str(), Some("deny" | "ask"));
    if is_denied || reply["decision"] == "block" {
        let reason = specific["permissionDecisionReason"].as_str().or(reply["reason"].as_str());
        return Err((Status::Failed, reason.unwrap_or("It refused, and gave no reason.").into()));
    }
    Ok(specific["additionalContext"].as_str().map(Into::into))
}

/// A long reply has lost its middle, and is no longer JSON.
fn is_cut_refusal(stdout: &str) -> bool {
    let refusal = r#""decision"\s*:\s*"block"|"permissionDecision"\s*:\s*"(deny|ask)""#;
    stdout.starts_with('{')
        && stdout.contains(site::GAP)
        && Regex::new(refusal).is_ok_and(|refusal| refusal.is_match(stdout))
}
