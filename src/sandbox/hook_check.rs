//! Proves that an image's agent obeys our hooks, before the image may be used.
//!
//! The agent runs in a real sandbox, on a script that its manifest supplies in place of a model. The
//! script calls `touch denied`, which policy denies, and `touch allowed`.

use miette::Diagnostic;

use super::drivers::Driver;
use super::lifecycle::Context;
use super::run::{Task, harness_command};
use super::trial::{DENIED_COMMAND, Trial};
use crate::audit::{Filter, Kind, Log};
use crate::harness::{HookCheck, Manifest};
use crate::image::{Base, Image};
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

pub fn check(
    context: Context,
    driver: Option<Driver>,
    manifest: &Manifest,
    image: &Image,
) -> miette::Result<()> {
    let Some(script) = &manifest.check else { return Ok(()) };
    let driver = match driver {
        _ if image.base == Base::Host => Some(Driver::Native),
        // Its gateway gets only an image that has passed.
        Some(Driver::Openshell) => None,
        driver => driver,
    };
    context.with_driver(driver, |driver| check_on(context, driver, manifest, script, image))
}

fn check_on(
    context: Context,
    driver: Driver,
    manifest: &Manifest,
    script: &HookCheck,
    image: &Image,
) -> miette::Result<()> {
    (context.note)(&format!("Checking that {} obeys its hooks", manifest.title));
    let trial = Trial::start(context, driver, &manifest.name, image, script.env.clone())?;
    trial.plant(&script.home_files, &script.project_files)?;

    let task = Task { prompt: Some("Run the hook check.".into()), args: Vec::new() };
    let outcome = trial.run(harness_command(manifest, &task)?)?;

    let filter = Filter { sandbox_id: Some(trial.record.id.clone()), ..Filter::default() };
    let entries = Log::open(context.home)?.after(0, &filter)?;
    let events: Vec<_> = entries.into_iter().map(|entry| entry.event).collect();
    let missing =
        script.events.iter().find(|&name| events.iter().all(|event| event.event != *name));
    let was_denied =
        events.iter().any(|e| e.verdict == Effect::Deny && e.subject == DENIED_COMMAND);
    // The gateway stops a sandbox in which it has heard of that, and then nothing more can be asked.
    let denied_ran = events.iter().any(|e| e.kind == Kind::Result && e.subject == DENIED_COMMAND)
        || (outcome.status.is_some() && trial.has("denied")?);

    let fault = match (outcome.status, missing) {
        _ if denied_ran => "a call that was to be denied ran".into(),
        (None, _) => "it did not finish in time".into(),
        (Some(status @ 1..), _) => format!("it exited with status {status}"),
        (_, Some(name)) => format!("its {name} hook never arrived"),
        _ if !was_denied => "the call that was to be denied was never judged".into(),
        _ if !trial.has("allowed")? => "an allowed call did not run".into(),
        _ => return Ok(()),
    };
    Err(HookCheckError { harness: manifest.title.clone(), fault, output: outcome.output }.into())
}
