//! The guardian's work inside one home. It runs as that home's user, and so can do no more than they.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::connector::discovery::{Found, Search};
use crate::connector::edit::{EditError, Editor};
use crate::connector::finding::{Code, Finding, described};
use crate::connector::kiro::{self, Kiro, OwnAgent};
use crate::connector::settings::{Enrolment, Settings};
use crate::connector::{ConnectorError, doctor, guard, setup};
use crate::home::{Home, HomeError};

/// Our files: the script, the journal, the hooks file and the agent.
const MAX_SET_ASIDE: usize = 4;

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub home: PathBuf,
    pub task: Task,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    Discover {
        bin_folders: Vec<PathBuf>,
    },
    /// All of it or nothing.
    Enrol,
    /// As much as can be done.
    Repair,
    Verify,
    Withdraw {
        workspace: Option<PathBuf>,
    },
}

/// The user could have written any of it, so it is only ever shown.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub found: Found,
    pub changed: Vec<PathBuf>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error(transparent)]
    Connector(#[from] ConnectorError),
    #[error(transparent)]
    Edit(#[from] EditError),
}

impl Job {
    pub fn run(&self) -> Outcome {
        let done = match &self.task {
            Task::Discover { bin_folders } => {
                let found = Search::new(&self.home, bin_folders.clone()).run();
                Ok(Outcome { found, ..Outcome::default() })
            }
            Task::Enrol => self.enrol(),
            Task::Repair => self.repair(),
            Task::Verify => self.verify(),
            Task::Withdraw { workspace } => self.withdraw(workspace.as_deref()),
        };
        done.unwrap_or_else(|error| Outcome::failed(described(&error)))
    }

    /// What this user's enrolment calls for, for a system where root cannot become them.
    pub fn for_this_user() -> Result<Option<Self>, ConnectorError> {
        let home = std::env::home_dir().ok_or(ConnectorError::NoHome)?;
        let was_enrolled = home.join(STATE).join("store").join(MARK).exists();
        let task = match Enrolment::of_this_user()? {
            Some(_) if was_enrolled => Some(Task::Repair),
            Some(_) => Some(Task::Enrol),
            None => was_enrolled.then_some(Task::Withdraw { workspace: None }),
        };
        Ok(task.map(|task| Self { home, task }))
    }

    fn state(&self) -> Result<Home, HomeError> {
        Home::open(&self.home.join(STATE))
    }

    fn stage(&self) -> Result<(Editor, Vec<EditError>), Failure> {
        let state = self.state()?;
        self.stage_in(Editor::open(&state)?, &state)
    }

    fn stage_in(
        &self,
        mut editor: Editor,
        state: &Home,
    ) -> Result<(Editor, Vec<EditError>), Failure> {
        let skipped = setup::stage_managed(&mut editor, state, &self.home)?;
        editor.write(&state.store().join(MARK), Some(Vec::new()))?;
        Ok((editor, skipped))
    }

    fn enrol(&self) -> Result<Outcome, Failure> {
        let state = self.home.join(STATE);
        let was_there = state.symlink_metadata().is_ok();
        let enrolled = self.stage().and_then(|(editor, skipped)| {
            skipped.into_iter().next().map_or(Ok(()), Err)?;
            Ok(Outcome { changed: editor.commit()?, ..Outcome::default() })
        });
        if enrolled.is_err() && !was_there {
            roll_back(&state);
        }
        enrolled
    }

    fn repair(&self) -> Result<Outcome, Failure> {
        // A user must not be able to keep our own files out by spoiling them.
        for _ in 0..MAX_SET_ASIDE {
            let spoiled = match self.stage() {
                Ok((_, skipped)) => skipped.iter().find_map(|error| self.spoiled_file(error)),
                Err(Failure::Edit(error) | Failure::Connector(ConnectorError::Edit(error))) => {
                    self.spoiled_file(&error)
                }
                Err(_) => None,
            };
            let Some(path) = spoiled else { break };
            let _ = std::fs::rename(&path, aside(&path, "invalid"));
        }
        let (editor, skipped) = self.stage()?;
        let findings = self.findings(&editor, &skipped);
        Ok(Outcome { changed: editor.commit()?, findings, ..Outcome::default() })
    }

    /// It only reads, so on Windows LocalSystem can do it for any profile.
    fn verify(&self) -> Result<Outcome, Failure> {
        let state = Home::unopened(&self.home.join(STATE));
        let (editor, skipped) = self.stage_in(Editor::for_dry_run(&state.store())?, &state)?;
        let mut findings = self.findings(&editor, &skipped);
        findings.extend(editor.changes().iter().map(|path| drift(path)));
        Ok(Outcome { findings, ..Outcome::default() })
    }

    fn withdraw(&self, workspace: Option<&Path>) -> Result<Outcome, Failure> {
        let (state, kiro) = (self.state()?, Kiro::inside(&self.home));
        let mut editor = Editor::open(&state)?;
        let mut skipped =
            setup::stage_removal(&mut editor, &state, &kiro, Vec::new(), OwnAgent::Displace)?;
        // They had set it up for themselves.
        if let Some(own) = Settings::read(&state).ok().flatten().filter(|own| own.enabled) {
            skipped.extend(setup::stage_hooks(&mut editor, &state, &own)?);
        }
        editor.write(&state.store().join(MARK), None)?;
        let mut changed = editor.commit()?;
        let mut findings: Vec<_> =
            skipped.iter().map(|it| Code::ConfigInvalid.warning(it)).collect();

        // It is shared, so this may not be the user who can remove it.
        let (hooks, mut editor) = (guard::any_hooks(), Editor::open(&state)?);
        let workspace = workspace.filter(|folder| *folder != self.home).map(Kiro::inside);
        if let Some(copy) =
            workspace.filter(|it| kiro::has_entries(&editor, &hooks, &it.hooks_file(&hooks)))
        {
            match copy.remove_file(&mut editor, &hooks).and_then(|()| editor.commit()) {
                Ok(removed) => changed.extend(removed),
                Err(error) => findings.push(Code::FileDrift.warning(described(&error))),
            }
        }
        Ok(Outcome { changed, findings, ..Outcome::default() })
    }

    fn findings(&self, editor: &Editor, skipped: &[EditError]) -> Vec<Finding> {
        let impostors =
            doctor::about_impostors(editor, &Kiro::inside(&self.home), &guard::any_hooks());
        skipped.iter().map(|error| Code::ConfigInvalid.failure(error)).chain(impostors).collect()
    }

    fn spoiled_file(&self, error: &EditError) -> Option<PathBuf> {
        let EditError::Unusable { path, .. } = error else { return None };
        let kiro = Kiro::inside(&self.home);
        let is_users = path.starts_with(kiro.root.join("settings"))
            || kiro.own_agent_files().iter().any(|file| file.path == *path);
        (!is_users).then(|| path.clone())
    }
}

pub(super) const STATE: &str = ".defenseclaw";
/// Says that the hooks in this home are the guardian's.
pub(super) const MARK: &str = "enrolled";

impl Outcome {
    pub fn failed(detail: impl ToString) -> Self {
        Self { findings: vec![Code::EnrollmentFailed.failure(detail)], ..Self::default() }
    }
}

pub fn drift(path: &Path) -> Finding {
    Code::FileDrift.failure(format!("{} is not as the guardian writes it", path.display()))
}

/// Removes a state folder that a failed enrolment made. Anything in it that we did not write is not
/// ours to delete, so then the folder is moved aside.
fn roll_back(state: &Path) {
    let _ = std::fs::remove_file(state.join("store").join("edits.lock"));
    let _ = std::fs::remove_dir(state.join("store"));
    if std::fs::remove_dir(state).is_err() {
        let _ = std::fs::rename(state, aside(state, "failed"));
    }
}

/// A name beside `path` that nothing has.
fn aside(path: &Path, why: &str) -> PathBuf {
    let mut names = (1..).map(|number| path.with_added_extension(format!("{why}-{number}")));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
