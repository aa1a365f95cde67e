//! Checks that Kiro is guarded on the host, and proves it by running the installed hooks.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::discovery::{CLI_FLOOR, Found, Search, Version};
use super::edit::Editor;
use super::finding::{Code, Finding, described};
use super::guard::Guard;
use super::kiro::{self, AGENT, HookSet, Kiro};
use super::settings::{Enrolment, FailMode, Mode, Settings, Stance};
use super::{ConnectorError, child, setup, windows};
use crate::audit::{Filter, Log};
use crate::home::Home;

/// Before it, `kiro-cli --v3 --no-interactive` runs no hooks.
const HEADLESS_V3_FLOOR: Version = Version([2, 27, 1]);
const KIROS_PATIENCE: Duration = Duration::from_secs(30);

/// The one row that Kiro has, whichever of its programs are installed.
#[derive(Debug, Serialize)]
pub struct Report {
    pub connector: &'static str,
    /// `None` if it is not set up, or turned off.
    pub mode: Option<Mode>,
    pub is_managed: bool,
    #[serde(flatten)]
    pub found: Found,
    /// The surfaces whose hook was run, and gave the right answer.
    pub proven: Vec<&'static str>,
    pub findings: Vec<Finding>,
}

pub fn examine(home: &Home) -> Report {
    let found = Search::from_env().run();
    let findings = about_cli(&found).into_iter().chain(Finding::about_ide(&found)).collect();
    let (mode, is_managed, proven) = (None, false, Vec::new());
    let mut report = Report { connector: "kiro", mode, is_managed, found, proven, findings };
    if let Err(error) = report.examine_hooks(home) {
        report.findings.push(Code::ConfigInvalid.failure(described(&error)));
    }
    report
}

impl Report {
    fn examine_hooks(&mut self, home: &Home) -> Result<(), ConnectorError> {
        let stance = Stance::of(Some(home.root()), false);
        let (enrolment, settings) = (Enrolment::of_this_user()?, Settings::read(home)?);
        let mut editor = Editor::open(home)?;
        // Before anything is staged, which would hide what is missing.
        let look = |editor: &Editor, kiro: &Kiro, hooks: &HookSet| {
            let workspace = Kiro::inside(&std::env::current_dir().unwrap_or_default());
            let mut findings = Vec::from_iter(about_default_agent(editor, kiro, hooks));
            findings.extend(about_impostors(editor, kiro, hooks));
            findings.extend(about_environment(kiro));
            if workspace.root != kiro.root {
                findings.extend(about_workspace(editor, &workspace, hooks, &self.found));
            }
            findings
        };
        let (hooks, findings, skipped) = match (enrolment, settings) {
            (Some(Enrolment { home: user_home, .. }), _) => {
                let hooks = setup::managed_guard(home).hooks()?;
                let findings = look(&editor, &Kiro::inside(&user_home), &hooks);
                (hooks, findings, setup::stage_managed(&mut editor, home, &user_home)?)
            }
            (None, Some(settings)) if settings.enabled => {
                let (program, fail_mode) = (&settings.program, settings.fail_mode());
                let hooks = Guard { home, program, fail_mode, is_managed: false }.hooks()?;
                let kiro = Kiro { root: settings.kiro.clone() };
                let mut findings = look(&editor, &kiro, &hooks);
                findings.extend(kiro.unloadable(&editor, &hooks).iter().map(|(path, cause)| {
                    Code::ConfigInvalid.failure(format!("{}: {cause}", path.display()))
                }));
                (hooks, findings, setup::stage_hooks(&mut editor, home, &settings)?)
            }
            (None, settings) => {
                let remedy = if settings.is_some() { "guardrail enable" } else { "setup kiro" };
                let detail = format!("Kiro runs without hooks until `defenseclaw {remedy}`");
                self.findings.push(Code::AgentUnprotected.failure(detail));
                return Ok(());
            }
        };
        (self.mode, self.is_managed) = (Some(stance.mode), stance.is_managed);
        self.findings.extend(findings);
        self.findings.extend(skipped.iter().map(|error| Code::ConfigInvalid.failure(error)));
        let remedy = match stance.is_managed {
            true => "the guardian repairs it within a minute",
            false => "run `defenseclaw setup kiro`",
        };
        self.findings.extend(editor.changes().iter().map(|path| {
            Code::FileDrift.failure(format!("{} is not as it should be; {remedy}", path.display()))
        }));
        drop(editor);
        if stance.mode == Mode::Action && stance.fail_mode == FailMode::Open {
            let detail = "a failure inside DefenseClaw lets the call through";
            self.findings.push(Code::HookProcessFailOpen.warning(detail));
        }

        for hook in hooks.hooks.iter().filter(|hook| hook.trigger == kiro::Trigger::PreToolUse) {
            for (surface, command) in [("agent", &hook.agent_command), ("file", &hook.file_command)]
            {
                match probe(home, command, stance.mode) {
                    Ok(()) => self.proven.push(surface),
                    Err(cause) => self
                        .findings
                        .push(Code::HookProbeFailed.failure(format!("the {surface} hook {cause}"))),
                }
            }
        }
        Ok(())
    }
}

/// Runs a hook as Kiro would, on a call that a locked rule denies, and looks for it in the log.
fn probe(home: &Home, command: &str, mode: Mode) -> Result<(), String> {
    let unlogged = |error| format!("cannot be checked: {error}");
    let log = Log::open(home).map_err(unlogged)?;
    let start = log.last_id().map_err(unlogged)?;
    let call = format!("echo 'defenseclaw doctor {}", fastrand::u32(..));
    let input = json!({ "command": call });
    let payload =
        json!({ "hook_event_name": "preToolUse", "tool_name": "shell", "tool_input": input });
    let (shell, flag) =
        if cfg!(windows) { (windows::powershell(), "-Command") } else { ("/bin/sh".into(), "-c") };
    let mut shell = Command::new(shell);
    let output =
        child::run(shell.args([flag, command]), payload.to_string().into(), KIROS_PATIENCE)
            .map_err(|error| format!("did not run: {error}"))?;

    let entries = log.after(start, &Filter::default()).map_err(unlogged)?;
    let is_logged = entries.iter().any(|it| it.event.subject == call && it.event.rule.is_some());
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() == Some(if mode == Mode::Action { 2 } else { 0 }) {
        _ if !is_logged => Err(format!("did not reach the audit log. {said}").trim_end().into()),
        false => Err(format!("ended with {} in {mode} mode", output.status)),
        true => Ok(()),
    }
}

fn about_cli(found: &Found) -> Option<Finding> {
    match found.cli.as_ref()?.version {
        Some(version) if version >= HEADLESS_V3_FLOOR => None,
        Some(version) if version >= CLI_FLOOR => Some(Code::SurfaceUnverified.warning(format!(
            "kiro-cli {version} runs no hooks with `--v3 --no-interactive`; {HEADLESS_V3_FLOOR} does"
        ))),
        _ => Some(
            Code::HookContractUnverified
                .warning(format!("the hooks are known to work from kiro-cli {CLI_FLOOR} on")),
        ),
    }
}

/// A Kiro that is started from this shell may look elsewhere.
fn about_environment(kiro: &Kiro) -> Option<Finding> {
    let agents = std::env::var_os("KIRO_AGENT_CONFIG_DIR").filter(|folder| !folder.is_empty());
    let places = [
        ("KIRO_HOME", Kiro::from_env().map(|it| it.root), kiro.root.clone()),
        ("KIRO_AGENT_CONFIG_DIR", agents.map(Into::into), kiro.root.join("agents")),
    ];
    places.into_iter().find_map(|(variable, read, hooked)| {
        let read = read.filter(|read| read.canonicalize().ok() != hooked.canonicalize().ok())?;
        let (read, hooked) = (read.display(), hooked.display());
        Some(Code::AgentUnprotected.failure(format!(
            "started from here, Kiro reads {read}, and the hooks are in {hooked}; check {variable}"
        )))
    })
}

fn about_default_agent(editor: &Editor, kiro: &Kiro, hooks: &HookSet) -> Option<Finding> {
    let agent = kiro.custom_agent(editor).ok()?.filter(|agent| agent.is_default)?;
    let name = &agent.name;
    Some(match agent.file.is_some_and(|file| kiro::has_entries(editor, hooks, &file)) {
        true => Code::KiroCustomAgentHooked.warning(format!(
            "your default agent `{name}` has the hooks, so Kiro IDE hides it; IDE sessions use the \
             global hooks file"
        )),
        false => Code::KiroCustomAgentUnhooked.failure(format!(
            "bare kiro-cli runs your default agent `{name}` without the hooks; start `kiro-cli \
             --v3` or `kiro-cli --agent {AGENT}`, or run `defenseclaw setup kiro` again"
        )),
    })
}

/// Kiro picks an agent by the name inside its file, so another file can take the place of ours.
pub fn about_impostors(editor: &Editor, kiro: &Kiro, hooks: &HookSet) -> Vec<Finding> {
    let report = |path: &Path| {
        let detail = "is also named `defenseclaw`, has none of the hooks, and may run instead";
        Code::AgentUnprotected.failure(format!("{} {detail}", path.display()))
    };
    let namesakes = kiro.own_agent_files().into_iter().filter(|file| is_named_ours(editor, file));
    namesakes
        .filter(|it| !kiro::has_entries(editor, hooks, it))
        .map(|it| report(&it.path))
        .collect()
}

fn is_named_ours(editor: &Editor, file: &super::edit::JsonFile) -> bool {
    editor.view(file).ok().flatten().is_some_and(|agent| agent.get("/name") == AGENT)
}

/// The current folder's `.kiro` wins over the user's.
fn about_workspace(editor: &Editor, kiro: &Kiro, hooks: &HookSet, found: &Found) -> Vec<Finding> {
    let mut findings = about_impostors(editor, kiro, hooks);
    let (agent, here) = (kiro.agent_file(), kiro.root.display());
    let own = kiro.custom_agent(editor).ok().flatten();
    let is_hooked = |file: &_| kiro::has_entries(editor, hooks, file);
    if (agent.path.exists() && !is_hooked(&agent))
        || own.is_some_and(|own| !own.file.as_ref().is_some_and(is_hooked))
    {
        let detail = format!("{here} may give bare kiro-cli an agent without the hooks");
        findings.push(Code::AgentUnprotected.failure(detail));
    }
    let needs_copy = Finding::about_ide(found)
        .is_some_and(|finding| finding.code == Code::KiroIdeBelowGlobalHooksFloor);
    if needs_copy && !is_hooked(&kiro.hooks_file(hooks)) {
        let detail = format!("{here} has no copy; run `defenseclaw setup kiro --workspace .`");
        findings.push(Code::KiroHooksNotWorkspaceScoped.warning(detail));
    }
    findings
}
