//! Turns the guard on and off for this user.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::discovery::{Found, Search};
use super::edit::{EditError, Editor, stored};
use super::guard::{self, Guard};
use super::kiro::{self, Kiro, OwnAgent};
use super::settings::{Enrolment, FailMode, MANAGED_PROGRAM, Mode, Settings};
use super::{ConnectorError, copy_this_program, this_program};
use crate::home::Home;
use crate::yaml;

/// What is left out keeps its present value.
#[derive(Default)]
pub struct Choices {
    pub mode: Option<Mode>,
    pub fail_mode: Option<FailMode>,
    pub workspace: Option<PathBuf>,
}

#[derive(Default)]
pub struct Outcome {
    pub changed: Vec<PathBuf>,
    /// The files that could not be edited. The others have been.
    pub skipped: Vec<EditError>,
    pub warnings: Vec<String>,
}

pub fn install(home: &Home, choices: Choices) -> Result<Outcome, ConnectorError> {
    let mut editor = Editor::open(home)?;
    let kiro = Kiro::from_env().ok_or(ConnectorError::NoHome)?;
    // Setup is also the way to replace a damaged sidecar, but not a way to weaken one unawares.
    let previous = Settings::read(home).or_else(|error| choices.mode.map(|_| None).ok_or(error))?;
    let mut settings = Settings {
        version: stored::VERSION,
        enabled: true,
        mode: choices.mode.or(previous.as_ref().map(|it| it.mode)).unwrap_or_default(),
        fail_mode: choices.fail_mode.or_else(|| {
            previous.as_ref().filter(|it| choices.mode.is_none_or(|new| new == it.mode))?.fail_mode
        }),
        program: hook_program(home)?,
        kiro: kiro.root.clone(),
        workspaces: previous.iter().flat_map(|it| it.workspaces.clone()).collect(),
    };
    settings.workspaces.retain(|workspace| workspace.is_dir());
    if let Some(folder) = choices.workspace.or_else(|| configured_workspace(home)) {
        let found = folder.canonicalize().ok().filter(|it| it.is_dir());
        settings.workspaces.push(found.ok_or(ConnectorError::NoWorkspace(folder))?);
        settings.workspaces.sort();
        settings.workspaces.dedup();
    }

    let mut skipped = Vec::new();
    if let Some(enrolment) = Enrolment::of_this_user()? {
        if choices.mode.is_some_and(|mode| mode < enrolment.mode)
            || choices.fail_mode == Some(FailMode::Open)
        {
            return Err(ConnectorError::Managed("weakened"));
        }
        let hooks = managed_guard(home).hooks()?;
        skipped.extend(Kiro::inside(&enrolment.home).extend_own_agent(&mut editor, &hooks).err());
    } else {
        if let Some(moved) = previous.filter(|previous| previous.kiro != settings.kiro) {
            let old = Kiro { root: moved.kiro };
            skipped.extend(old.remove(&mut editor, &guard::any_hooks(), OwnAgent::Extend));
        }
        skipped.extend(stage_hooks(&mut editor, home, &settings)?);
    }
    settings.stage(&mut editor, home)?;
    let flaws = kiro.unloadable(&editor, &guard::any_hooks());
    let flaws = flaws.iter().map(|(path, cause)| format!("{}: {cause}", path.display()));
    let warnings = flaws.chain(kiro.unhooked_default(&editor)).collect();
    Ok(Outcome { changed: editor.commit()?, skipped, warnings })
}

/// For a first run, which sets up whatever agent is installed.
pub fn install_if_present(home: &Home) -> Result<Outcome, ConnectorError> {
    let Found { cli, ide } = Search::from_env().run();
    cli.or(ide).ok_or(ConnectorError::NoKiro)?;
    install(home, Choices::default())
}

/// Takes the hooks out, and forgets the settings.
pub fn remove(home: &Home, force: bool) -> Result<Outcome, ConnectorError> {
    refuse_if_managed("removed")?;
    let mut editor = Editor::open(home)?;
    let settings = Settings::read(home).ok().flatten();
    let kiro = settings.as_ref().map(|it| Kiro { root: it.kiro.clone() }).or_else(Kiro::from_env);
    let kiro = kiro.ok_or(ConnectorError::NoHome)?;
    let workspaces = settings.iter().flat_map(|it| it.workspaces.clone()).collect();
    let skipped = stage_removal(&mut editor, home, &kiro, workspaces, OwnAgent::Extend)?;
    editor.write(&Settings::path(home), None)?;
    if !force && !editor.changes().is_empty() {
        return Err(ConnectorError::LastConnector);
    }
    Ok(Outcome { changed: editor.commit()?, skipped, ..Outcome::default() })
}

/// Takes the hooks out or puts them back, and keeps the settings.
pub fn switch(home: &Home, enabled: bool) -> Result<Outcome, ConnectorError> {
    match enabled {
        true if Enrolment::of_this_user()?.is_some() => return Ok(Outcome::default()),
        true => {}
        false => refuse_if_managed("turned off")?,
    }
    let mut editor = Editor::open(home)?;
    let settings = Settings::read(home)?.ok_or(ConnectorError::NotSetUp)?;
    let settings = Settings { enabled, program: hook_program(home)?, ..settings };
    let skipped = if enabled {
        stage_hooks(&mut editor, home, &settings)?
    } else {
        let kiro = Kiro { root: settings.kiro.clone() };
        stage_removal(&mut editor, home, &kiro, settings.workspaces.clone(), OwnAgent::Extend)?
    };
    settings.stage(&mut editor, home)?;
    Ok(Outcome { changed: editor.commit()?, skipped, ..Outcome::default() })
}

/// Gives the entries of an earlier release the matcher and timeout that make Kiro honour them.
pub fn mend(home: &Home) -> Result<(), ConnectorError> {
    if !home.root().join("hooks").is_dir() || Enrolment::of_this_user()?.is_some() {
        return Ok(());
    }
    let mut editor = Editor::open(home)?;
    let (kiro, program, fail_mode) = match Settings::read(home)? {
        Some(it) => (Kiro { root: it.kiro.clone() }, it.program.clone(), it.fail_mode()),
        None => (Kiro::from_env().ok_or(ConnectorError::NoHome)?, this_program()?, FailMode::Open),
    };
    let guard = Guard { home, program: &program, fail_mode, is_managed: false };
    kiro.mend_agents(&mut editor, &guard.hooks()?)?;
    if !editor.changes().is_empty() {
        editor.commit()?;
    }
    Ok(())
}

/// Windows cannot replace a program while a gateway runs from it, so there hooks have their own.
fn hook_program(home: &Home) -> Result<PathBuf, ConnectorError> {
    if !cfg!(windows) {
        return this_program();
    }
    let program = guard::script(home).with_file_name("defenseclaw-hook.exe");
    copy_this_program(&program).map(|_| program)
}

pub fn managed_guard(home: &Home) -> Guard<'_> {
    Guard {
        home,
        program: Path::new(MANAGED_PROGRAM),
        fail_mode: FailMode::Closed,
        is_managed: true,
    }
}

/// Stages the guardian's script and hooks. It leaves the user's agents and every workspace alone.
pub fn stage_managed(
    editor: &mut Editor,
    home: &Home,
    user_home: &Path,
) -> Result<Vec<EditError>, ConnectorError> {
    let guard = managed_guard(home);
    guard.stage_script(editor)?;
    let (kiro, hooks) = (Kiro::inside(user_home), guard.hooks()?);
    let mut skipped = kiro.install(editor, &hooks, OwnAgent::Displace);
    let flaws = kiro.unloadable(editor, &hooks).into_iter();
    skipped.extend(flaws.map(|(path, cause)| EditError::Unusable { path, cause }));
    Ok(skipped)
}

/// Stages the script and both surfaces as `settings` say, and gives the files that it had to skip.
pub fn stage_hooks(
    editor: &mut Editor,
    home: &Home,
    settings: &Settings,
) -> Result<Vec<EditError>, ConnectorError> {
    let (program, fail_mode) = (&settings.program, settings.fail_mode());
    let guard = Guard { home, program, fail_mode, is_managed: false };
    guard.stage_script(editor)?;
    let kiro = Kiro { root: settings.kiro.clone() };
    let mut skipped = kiro.install(editor, &guard.hooks()?, OwnAgent::Extend);
    let copy = guard.workspace_hooks()?;
    // In the home folder, the copy would be the global file itself.
    let global = kiro.root.parent().and_then(|folder| folder.canonicalize().ok());
    for folder in settings.workspaces.iter().filter(|it| it.is_dir() && global.as_ref() != Some(it))
    {
        skipped.extend(Kiro::inside(folder).install_file(editor, &copy).err());
    }
    Ok(skipped)
}

pub fn stage_removal(
    editor: &mut Editor,
    home: &Home,
    kiro: &Kiro,
    mut workspaces: Vec<PathBuf>,
    own: OwnAgent,
) -> Result<Vec<EditError>, ConnectorError> {
    let hooks = guard::any_hooks();
    let mut skipped = kiro.remove(editor, &hooks, own);
    workspaces.extend(configured_workspace(home));
    for workspace in workspaces.iter().map(|folder| Kiro::inside(folder)) {
        if kiro::has_entries(editor, &hooks, &workspace.hooks_file(&hooks)) {
            skipped.extend(workspace.remove_file(editor, &hooks).err());
        }
    }
    guard::stage_stub(editor, home)?;
    Ok(skipped)
}

/// `claw.workspace_dir` in the configuration, as Cisco's product has it.
fn configured_workspace(home: &Home) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Config {
        claw: Claw,
    }
    #[derive(Deserialize)]
    struct Claw {
        workspace_dir: PathBuf,
    }
    let folder = yaml::read::<Config>(&home.config_file()).ok()??.claw.workspace_dir;
    match folder.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(folder).filter(|folder| folder.is_absolute()),
    }
}

fn refuse_if_managed(what: &'static str) -> Result<(), ConnectorError> {
    Enrolment::of_this_user()?.map_or(Ok(()), |_| Err(ConnectorError::Managed(what)))
}
