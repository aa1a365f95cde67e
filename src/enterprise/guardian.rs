//! One pass over every local user: decide what each should have, and have a worker see to it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::config::Config;
use super::worker::{Job, Outcome, Task};
use super::{Account, EnterpriseError, contract, platform};
use crate::connector::discovery::Platform;
use crate::connector::edit::{disk, stored};
use crate::connector::finding::{Code, Finding};
use crate::connector::settings::Enrolment;

/// A worker can be kept waiting by its user, who must not hold up everyone else.
const WORKERS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Verify,
    Reconcile,
}

#[derive(Debug, Default, Serialize)]
pub struct UserReport {
    pub user: String,
    pub connector: &'static str,
    pub enrolled: bool,
    pub agent_version: Option<String>,
    pub contract: Option<String>,
    pub changed: Vec<PathBuf>,
    pub findings: Vec<Finding>,
}

pub fn pass(config: &Config, pass: Pass) -> Result<Vec<UserReport>, EnterpriseError> {
    let records = Enrolment::folder().read_dir().into_iter().flatten().flatten();
    let records: Vec<_> = records.map(|entry| entry.path()).collect();
    let enrolled = records.iter().filter_map(|record| record.file_stem()?.to_str());
    let named: Vec<_> =
        enrolled.chain(config.enrollment.include_users.iter().map(String::as_str)).collect();
    let (mut accounts, mut keys) = (platform::accounts(&named)?, BTreeSet::new());
    accounts.retain(|(account, _)| keys.insert(account.key()));
    let visit = |(account, can_log_in): &(Account, bool)| {
        let is_covered = config.enabled && config.enrollment.covers(account, *can_log_in);
        Visit { config, account, pass }.run(is_covered)
    };
    let mut reports: Vec<_> = std::thread::scope(|scope| {
        let shares = accounts.chunks(accounts.len().div_ceil(WORKERS).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().filter_map(visit).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    });
    reports.sort_by(|left, right| left.user.cmp(&right.user));

    for record in records.iter().filter(|_| pass == Pass::Reconcile) {
        // Its account has been deleted.
        if record.file_stem().is_some_and(|key| !keys.contains(&*key.to_string_lossy())) {
            fs_err::remove_file(record)?;
        }
    }
    Ok(reports)
}

struct Visit<'a> {
    config: &'a Config,
    account: &'a Account,
    pass: Pass,
}

impl Visit<'_> {
    /// `None` for a user who is no concern of the guardian's.
    fn run(&self, is_covered: bool) -> Option<UserReport> {
        let record = Enrolment::read(&self.account.key()).ok().flatten();
        if !is_covered && record.is_none() {
            return None;
        }
        let user = self.account.name.clone();
        let mut report = UserReport { user, connector: "kiro", ..UserReport::default() };
        // Its id may have gone to a new account.
        let held = record.as_ref().filter(|record| record.user == self.account.name);
        report.show(held);
        let wanted = match platform::distrust_of(self.account) {
            _ if !self.account.home.exists() && held.is_none() => Ok(None),
            // It may only be unmounted, and come back with hooks that need the guardian's program.
            _ if !self.account.home.exists() => {
                let detail = format!("{} is not there", self.account.home.display());
                report
                    .findings
                    .push(Finding { is_failure: !is_covered, ..Code::HomeMissing.warning(detail) });
                Err(())
            }
            Some(cause) if is_covered => {
                report.findings.push(Code::HomeUntrusted.failure(cause));
                Err(())
            }
            _ if is_covered => self.guard(held, &mut report),
            _ => self.release(&mut report),
        };
        if let (Ok(wanted), Pass::Reconcile) = (wanted, self.pass) {
            match self.file(wanted.as_ref(), record.as_ref()) {
                Ok(()) => report.show(wanted.as_ref()),
                Err(error) => {
                    report.findings.push(Code::EnrollmentFailed.failure(error));
                    if held.is_none() {
                        report.add(self.work(Task::Withdraw { workspace: None }));
                    }
                }
            }
        }
        Some(report)
    }

    /// Gives the record that the user should now have, or `Err` to leave theirs as it is.
    fn guard(
        &self,
        held: Option<&Enrolment>,
        report: &mut UserReport,
    ) -> Result<Option<Enrolment>, ()> {
        let prefixes = &self.config.enrollment.agent_prefixes;
        let bin_folders = prefixes.iter().map(|prefix| prefix.join("bin")).collect();
        let discovery = self.work(Task::Discover { bin_folders });
        let held_at = held.map(|record| &*record.agent_version);
        let decision =
            contract::decide(Platform::THIS, self.config.mode, held_at, &discovery.found);
        report.findings.extend(discovery.findings.into_iter().chain(decision.findings));
        let Some(agent_version) = decision.agent_version else { return Ok(None) };

        let wanted = Enrolment {
            version: stored::VERSION,
            user: self.account.name.clone(),
            home: self.account.home.clone(),
            mode: self.config.mode,
            agent_version,
            contract: decision.contract.map(String::from),
        };
        match (self.pass, held) {
            (Pass::Verify, None) => {
                let detail = "has Kiro, and is not enrolled until the next pass";
                report.findings.push(Code::AgentUnprotected.failure(detail));
            }
            (Pass::Verify, Some(held)) => {
                if held.mode != wanted.mode {
                    let detail = format!("is still in {} mode until the next pass", held.mode);
                    report.findings.push(Code::FileDrift.failure(detail));
                }
                report.add(self.work(Task::Verify));
            }
            (Pass::Reconcile, Some(_)) => drop(report.add(self.work(Task::Repair))),
            (Pass::Reconcile, None) => {
                return Ok(report.add(self.work(Task::Enrol)).then_some(wanted));
            }
        }
        Ok(Some(wanted))
    }

    fn release(&self, report: &mut UserReport) -> Result<Option<Enrolment>, ()> {
        if self.pass == Pass::Verify {
            report.findings.push(Code::FileDrift.failure("is still enrolled until the next pass"));
            return Err(());
        }
        let workspace = self.config.claw.workspace_dir.clone();
        report.add(self.work(Task::Withdraw { workspace })).then_some(None).ok_or(())
    }

    fn work(&self, task: Task) -> Outcome {
        let job = Job { home: self.account.home.clone(), task };
        platform::work_as(self.account, &job).unwrap_or_else(|error| {
            Outcome::failed(format_args!("the user's worker failed: {error}"))
        })
    }

    fn file(
        &self,
        wanted: Option<&Enrolment>,
        filed: Option<&Enrolment>,
    ) -> Result<(), EnterpriseError> {
        let path = Enrolment::path(&self.account.key());
        if wanted != filed {
            let text = wanted.map(|record| stored::text(&path, record)).transpose()?;
            disk::replace(&path, text.as_deref(), false)?;
        }
        Ok(())
    }
}

impl UserReport {
    fn show(&mut self, record: Option<&Enrolment>) {
        self.enrolled = record.is_some();
        self.agent_version = record.map(|record| record.agent_version.clone());
        self.contract = record.and_then(|record| record.contract.clone());
    }

    /// Says whether the work succeeded.
    fn add(&mut self, outcome: Outcome) -> bool {
        let succeeded = !outcome.findings.iter().any(|finding| finding.is_failure);
        self.changed.extend(outcome.changed);
        self.findings.extend(outcome.findings);
        succeeded
    }
}
