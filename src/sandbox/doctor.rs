//! Checks that this machine can run sandboxes, by running one.

use std::collections::BTreeMap;

use serde::Serialize;

use super::drivers::{self, Driver};
use super::lifecycle::Context;
use super::trial::Trial;
use crate::gateway::client as gateway;
use crate::harness::Manifest;
use crate::image::Base;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Ready,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub health: Health,
    pub detail: String,
    pub remedy: Option<String>,
}

pub fn examine(context: Context) -> Vec<Finding> {
    let gateway = gateway::ensure_running(context.home);
    let mut native = finding("native", try_sandbox(context));
    if native.health == Health::Failed && drivers::first_fallback(context.home).is_some() {
        native.health = Health::Warning;
    }
    let other = |name, driver: Driver| match finding(
        name,
        driver.readiness(context.home).map_err(Into::into),
    ) {
        found if found.health == Health::Failed => Finding { health: Health::Warning, ..found },
        found => found,
    };
    vec![
        finding("state", Ok(context.home.root().display().to_string())),
        finding(
            "gateway",
            gateway.map(|status| format!("process {}", status.pid)).map_err(Into::into),
        ),
        native,
        #[cfg(target_os = "linux")]
        landlock(launchers::sys::process::landlock_version()),
        other("docker", Driver::Docker),
        other("microvm", Driver::Microvm),
        other("openshell", Driver::Openshell),
    ]
}

fn finding(check: &'static str, result: miette::Result<String>) -> Finding {
    match result {
        Ok(detail) => Finding { check, health: Health::Ready, detail, remedy: None },
        Err(error) => Finding {
            check,
            health: Health::Failed,
            detail: error.chain().map(ToString::to_string).collect::<Vec<_>>().join(": "),
            remedy: error.help().map(|remedy| remedy.to_string()),
        },
    }
}

fn try_sandbox(context: Context) -> miette::Result<String> {
    let manifest = Manifest::load(context.home, "shell")?;
    let image = context.image(&manifest, &Base::Host, &[])?;
    let trial = Trial::start(context, Driver::Native, &manifest.name, &image, BTreeMap::new())?;
    let outcome = trial.run(vec!["true".into()])?;
    miette::ensure!(outcome.status == Some(0), "`true` failed in a sandbox: {}", outcome.output);
    Ok("a sandbox started and ran a command".into())
}

#[cfg(target_os = "linux")]
fn landlock(version: u32) -> Finding {
    let (health, detail) = match version {
        0 => (Health::Warning, "not in this kernel; namespaces and seccomp still apply".into()),
        1..9 => (Health::Warning, format!("version {version}, which cannot guard sockets")),
        _ => (Health::Ready, format!("version {version}")),
    };
    let remedy = "before Landlock 9, keep the sockets of host programs out of build folders";
    let remedy = (health == Health::Warning).then(|| remedy.into());
    Finding { check: "landlock", health, detail, remedy }
}
