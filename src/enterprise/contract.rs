//! Which Kiro versions a user may be enrolled at, and which changes of version are followed.

use serde::Serialize;

use crate::connector::discovery::{CLI_FLOOR, Found, IDE_FLOOR, Platform, Version};
use crate::connector::finding::{Code, Finding};
use crate::connector::settings::Mode;

const IDE_SUFFIX: &str = "+kiro-ide";
const UNKNOWN: &str = "unknown";
const WINDOWS_CLI: &str = "kiro-cli-windows-managed-hooks-v1";
const WINDOWS_IDE: &str = "kiro-ide-windows-managed-hooks-v1";

#[derive(Debug, Serialize)]
pub struct Decision {
    /// The version to hold the user at. `None` leaves them unenrolled.
    pub agent_version: Option<String>,
    /// The reviewed contract that Windows pins them to.
    pub contract: Option<&'static str>,
    pub findings: Vec<Finding>,
}

/// `enrolled` is the version that the user is held at now. A refused change keeps them there, and
/// their hooks repaired, so that a downgrade is no way out.
pub fn decide(platform: Platform, mode: Mode, enrolled: Option<&str>, found: &Found) -> Decision {
    let is_windows = platform == Platform::Windows;
    let mut findings = Vec::from_iter(Finding::about_ide(found));
    let cli = found.cli.as_ref().map(|cli| cli.version);
    let ide = found.ide.as_ref().and_then(|ide| ide.version).filter(|it| *it >= IDE_FLOOR);
    let show = |version: Option<Version>| version.map_or(UNKNOWN.into(), |it| it.to_string());

    let followed = match (cli, ide, enrolled) {
        (Some(Some(version)), ..) if version >= CLI_FLOOR => Some(version.to_string()),
        (None | Some(None), Some(version), _) => Some(format!("{version}{IDE_SUFFIX}")),
        // It has never run. Its first chat must have the hooks, and will leave its version behind.
        (Some(None), None, None) if is_windows => Some(CLI_FLOOR.to_string()),
        (Some(Some(version)), _, Some(held)) if is_windows || version.to_string() != held => {
            findings.push(Code::HookContractDrift.failure(format!(
                "hook contract drift: kiro-cli changed from {held} to {version}, which is below \
                 {CLI_FLOOR}"
            )));
            None
        }
        (Some(version), _, held) if !is_windows || held.is_none() => {
            let detail =
                format!("kiro-cli is {}, and {CLI_FLOOR} is the first certified", show(version));
            let is_refused = held.is_none() && (is_windows || mode == Mode::Action);
            findings.push(Finding {
                is_failure: is_refused,
                ..Code::HookContractUnverified.warning(detail)
            });
            (!is_refused && held.is_none()).then(|| show(version))
        }
        _ => None,
    };
    let agent_version = followed.or(enrolled.map(String::from));
    if agent_version.is_none() && cli.is_none() {
        // The IDE is all that they have, and it cannot be guarded.
        findings.iter_mut().for_each(|finding| finding.is_failure = true);
    }
    let contract = agent_version
        .as_ref()
        .filter(|_| is_windows)
        .map(|version| if version.ends_with(IDE_SUFFIX) { WINDOWS_IDE } else { WINDOWS_CLI });
    Decision { agent_version, contract, findings }
}
