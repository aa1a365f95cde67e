//! Proves that an image's agent obeys our hooks, before the image may be used.
//!
//! The agent runs in a real sandbox, on a script that its manifest supplies in place of a model. The
//! script calls `touch denied`, which policy denies, and `touch allowed`.

use miette::Diagnostic;

use super::SandboxError;
use super::lifecycle::Context;
use super::run::{Task, harness_command};
use super::trial::{DENIED_COMMAND, Trial};
use crate::audit::{Filter, Log};
use crate::harness::Manifest;
use crate::image::Image;
use crate::policy::Effect;

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{harness} failed the hook check, so its image will not be used: {fault}")]
#[diagnostic(help(
    "pin a version whose hooks work, or check your manifest. It printed:\n{output}"
))]
pub struct HookCheckError {
    harness: String,
    fault: String,
    output: String,
}

pub fn check(context: Context, manifest: &Manifest, image: &Image) -> miette::Result<()> {
    let Some(script) = &manifest.check else { return Ok(()) };
    (context.note)(&format!("Checking that {} obeys its hooks", manifest.title));
    let trial = Trial::create(context, &manifest.name, image, script.env.clone())?;
    trial.plant(&script.home_files, &script.project_files).map_err(SandboxError::State)?;

    let task = Task { prompt: Some("Run the hook check.".into()), args: Vec::new() };
    let outcome = trial.run(harness_command(manifest, &task)?)?;

    let filter = Filter { sandbox_id: Some(trial.record.id.clone()), ..Filter::default() };
    let entries = Log::open(context.home)?.after(0, &filter)?;
    let events: Vec<_> = entries.into_iter().map(|entry| entry.event).collect();
    let missing =
        script.events.iter().find(|&name| events.iter().all(|event| event.event != *name));
    let was_denied =
        events.iter().any(|e| e.verdict == Effect::Deny && e.subject == DENIED_COMMAND);
    let ran = |marker| trial.project().join(marker).symlink_metadata().is_ok();

    let fault = match (outcome.status, missing) {
        _ if ran("denied") => "a call that was to be denied ran".into(),
        (None, _) => "it did not finish in time".into(),
        (Some(status @ 1..), _) => format!("it exited with status {status}"),
        (_, Some(name)) => format!("its {name} hook never arrived"),
        _ if !was_denied => "the call that was to be denied was never judged".into(),
        _ if !ran("allowed") => "an allowed call did not run".into(),
        _ => return Ok(()),
    };
    Err(HookCheckError { harness: manifest.title.clone(), fault, output: outcome.output }.into())
}
