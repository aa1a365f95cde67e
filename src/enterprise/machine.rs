//! The guardian's own files: its program, configuration and service, and Kiro's managed settings.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::config::Config;
use super::guardian::{self, Pass, UserReport};
use super::{EnterpriseError, platform, worker};
use crate::connector::copy_this_program;
use crate::connector::edit::{EditError, Editor};
use crate::connector::finding::{Code, Finding};
use crate::connector::settings::{Enrolment, MANAGED_PROGRAM, Mode};
use crate::home::create_private_dir;
use crate::policy::RuleSet;
use crate::policy::files::Format;
use crate::policy::files::locations::ADMIN_RULES;

/// What is left out stays as it is.
pub struct Choices {
    pub config: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub managed_settings: Option<PathBuf>,
    pub starts_service: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub enabled: bool,
    pub mode: Mode,
    pub changed: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    pub users: Vec<UserReport>,
}

/// While this lives, no other guardian command runs.
pub struct Machine {
    _lock: fs_err::File,
}

impl Machine {
    /// Checks everything that it is given before it writes anything.
    pub fn install(choices: &Choices) -> Result<Report, EnterpriseError> {
        platform::require_administrator()?;
        let source = choices.config.clone().unwrap_or_else(Config::path);
        let config = Config::read(&source)?;
        let config_text = match (config, choices.mode) {
            (Some(_), None) => fs_err::read(&source)?,
            (None, _) if choices.config.is_some() => fs_err::read(&source)?,
            (_, mode) => Config::text_with_mode(&source, mode)?.into(),
        };
        choices.managed_settings.as_deref().map(validate).transpose()?;

        let machine = Self::lock()?;
        let mut editor = editor()?;
        editor.write(&Config::path(), Some(config_text))?;
        if let Some(file) = &choices.managed_settings {
            editor.write(&policy_source(), editor.read(file)?)?;
        }
        let mut changed = editor.commit()?;
        // Users' hooks run a copy that only an administrator can replace.
        changed
            .extend(copy_this_program(MANAGED_PROGRAM.as_ref())?.then(|| MANAGED_PROGRAM.into()));
        let mut report = machine.pass(Pass::Reconcile)?;
        report.changed.splice(..0, changed);
        if choices.starts_service
            && let Err(error) = platform::start_service()
        {
            let detail = format!("{error}; run `defenseclaw enterprise reconcile` every minute");
            report.findings.push(Code::ServiceNotRunning.warning(detail));
        }
        Ok(report)
    }

    pub fn open() -> Result<Self, EnterpriseError> {
        platform::require_administrator()?;
        if !Config::path().exists() {
            return Err(EnterpriseError::NotInstalled);
        }
        Self::lock()
    }

    pub fn pass(&self, pass: Pass) -> Result<Report, EnterpriseError> {
        // Whoever could change these would decide what root does, and what every user runs.
        for file in [Config::path(), policy_source(), MANAGED_PROGRAM.into()] {
            let is_open = |path: &&Path| path.exists() && !platform::is_protected(path);
            if let Some(path) = file.ancestors().find(is_open) {
                return Err(EnterpriseError::Unprotected(path.into()));
            }
        }
        let config = Config::read(&Config::path())?.ok_or(EnterpriseError::NotInstalled)?;
        let mut editor = editor()?;
        for (path, text) in platform::service_files() {
            editor.write(&path, Some(text.into()))?;
        }
        let mut findings = stage_policy(&mut editor)?;
        let deployed = Path::new(ADMIN_RULES);
        let changed = if pass == Pass::Reconcile {
            let changed = editor.commit()?;
            if policy_source().exists() && deployed.exists() {
                platform::protect(deployed)?;
            }
            changed
        } else {
            findings.extend(editor.changes().iter().map(|path| worker::drift(path)));
            Vec::new()
        };
        if deployed.exists() && !platform::is_protected(deployed) {
            findings
                .push(Code::ConfigInvalid.failure(EnterpriseError::Unprotected(deployed.into())));
        }
        let users = guardian::pass(&config, pass)?;
        Ok(Report { enabled: config.enabled, mode: config.mode, changed, findings, users })
    }

    /// Without `force`, the guardian stays while any home still needs its program.
    pub fn uninstall(self, force: bool) -> Result<Report, EnterpriseError> {
        let config = Config::read(&Config::path()).ok().flatten().unwrap_or_default();
        let config = Config { enabled: false, ..config };
        let users = guardian::pass(&config, Pass::Reconcile)?;
        let (changed, findings) = Default::default();
        let mut report = Report { enabled: false, mode: config.mode, changed, findings, users };
        if report.has_failure() && !force {
            return Ok(report);
        }
        platform::stop_service()?;
        let mut editor = editor()?;
        if deployment_mark().exists() {
            editor.write(Path::new(ADMIN_RULES), editor.read(&previous_policy())?)?;
        }
        let services = platform::service_files().into_iter().map(|(path, _)| path);
        for path in services.chain([policy_source(), Config::path()]) {
            editor.write(&path, None)?;
        }
        report.changed = editor.commit()?;
        report.changed.extend(platform::remove_program()?);
        drop(self);
        fs_err::remove_dir_all(folder())?;
        for file in [Config::path(), ADMIN_RULES.into()] {
            let _ = file.parent().map(std::fs::remove_dir);
        }
        Ok(report)
    }

    fn lock() -> Result<Self, EnterpriseError> {
        fs_err::create_dir_all(Enrolment::folder())?;
        platform::protect_folder(&folder())?;
        // Private, or any user could hold the lock.
        create_private_dir(&private_folder())?;
        let lock = fs_err::File::create(private_folder().join("guardian.lock"))?;
        lock.file().lock()?;
        Ok(Self { _lock: lock })
    }
}

impl Report {
    pub fn has_failure(&self) -> bool {
        let of_users = self.users.iter().flat_map(|user| &user.findings);
        self.findings.iter().chain(of_users).any(|finding| finding.is_failure)
    }
}

/// Reads a managed-settings.json as Kiro would.
pub fn validate(file: &Path) -> Result<RuleSet, EnterpriseError> {
    Ok(Format::Admin.read(file)?)
}

/// A source that has gone bad is not deployed, because Kiro would then deny every call.
fn stage_policy(editor: &mut Editor) -> Result<Vec<Finding>, EditError> {
    let (source, deployed) = (policy_source(), Path::new(ADMIN_RULES));
    let Some(file) = [&*source, deployed].into_iter().find(|file| file.exists()) else {
        return Ok(Vec::new());
    };
    let warnings = match validate(file) {
        Ok(rules) => rules.warnings,
        Err(fault) => return Ok(vec![Code::ConfigInvalid.failure(fault)]),
    };
    if file == source {
        let mark = deployment_mark();
        if !mark.exists() {
            editor.write(&previous_policy(), editor.read(deployed)?)?;
            editor.write(&mark, Some(Vec::new()))?;
        }
        editor.write(deployed, editor.read(&source)?)?;
    }
    Ok(warnings.iter().map(|warning| Code::ConfigInvalid.warning(warning)).collect())
}

fn editor() -> Result<Editor, EditError> {
    Editor::with_journal_in(&private_folder())
}

fn folder() -> PathBuf {
    Enrolment::folder().parent().map(Path::to_owned).unwrap_or_default()
}

fn private_folder() -> PathBuf {
    folder().join("private")
}

/// The administrator's copy, from which the deployed one is restored.
pub fn policy_source() -> PathBuf {
    Config::path().with_file_name("kiro-managed-settings.json")
}

/// What Kiro's file held before the guardian's first.
fn previous_policy() -> PathBuf {
    private_folder().join("previous-managed-settings.json")
}

/// Says that Kiro's file is one that the guardian wrote.
fn deployment_mark() -> PathBuf {
    private_folder().join("deployed")
}
