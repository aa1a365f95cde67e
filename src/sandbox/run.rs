//! `run`, `connect` and `exec`: each finds or starts a sandbox, and then views a command in it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use launchers::layout::{BIN_DIR, LAUNCHER_SUFFIX};
use launchers::wire::{Request, Run};

use super::copying::Holder;
use super::door::{self, Door, Hold};
use super::drivers::Manner;
use super::lifecycle::{self, Context};
use super::session::{self, Console, Ending};
use super::work::Entered;
use super::{
    Folder, Name, Options, Record, SandboxError, context_folders, environment, imports, login,
    network, project,
};
use crate::audit::Summary;
use crate::gateway::client as gateway;
use crate::harness::Manifest;
use crate::workspace::{copy, shield};

#[derive(Clone)]
pub struct RunRequest {
    pub harness: String,
    pub project: PathBuf,
    pub name: Option<Name>,
    /// Never take up a stopped sandbox.
    pub new: bool,
    pub temporary: bool,
    pub detached: bool,
    pub options: Options,
    pub task: Task,
}

/// What the harness is started with.
#[derive(Clone, Default)]
pub struct Task {
    pub prompt: Option<String>,
    pub args: Vec<OsString>,
}

/// A command that is ready to be started or rejoined.
pub struct Ready {
    pub record: Record,
    /// The sandbox existed before this command.
    pub resumed: bool,
    /// The secrets that its start found.
    pub hidden: Vec<PathBuf>,
    door: Door,
    hold: Option<Hold>,
    request: Request,
    console: Console,
}

pub struct Finished {
    pub ending: Ending,
    /// For the harness's own session.
    pub summary: Option<Summary>,
    /// For that of a copy: it holds work that the project lacks.
    pub holds_work: bool,
}

impl Context<'_> {
    pub fn run(&self, request: RunRequest) -> miette::Result<Ready> {
        let was_taken = |error: &miette::Report| {
            let cause = error.downcast_ref();
            request.name.is_none() && matches!(cause, Some(SandboxError::Running(_)))
        };
        loop {
            match self.choose_and_start(request.clone()) {
                // Another command chose the same stopped sandbox, and was first.
                Err(error) if was_taken(&error) => {}
                result => return result,
            }
        }
    }

    fn choose_and_start(&self, mut request: RunRequest) -> miette::Result<Ready> {
        let project = project::admit(&request.project, self.home.root())?;
        let git_config = shield::ReadAhead::begin(&project);
        request.options.context =
            context_folders::admit(&request.options.context, &project, self.home.root())?;
        let manifest = Manifest::load(self.home, &request.harness)?;
        let command = harness_command(&manifest, &request.task)?;
        let (folder, resumed) = self.choose(&request, &project)?;
        let (resolved, image) = self.resolve(&manifest, &request.options, &project, &folder)?;

        // The options are always this command's, so that no grant is inherited unseen.
        let mut record =
            Record::new(folder.name.clone(), &manifest.name, project, request.options, resolved);
        record.temporary = request.temporary;
        imports::settle(*self, &mut record, &manifest);
        login::settle(&mut record, &manifest, &folder);
        network::settle(&mut record, &manifest, None)?;
        let lock = if resumed {
            let lock = folder.lock()?;
            let stored = ensure_resumable(&folder, &record.harness, &record.project)?;
            (record.id, record.created) = (stored.id.clone(), stored.created);
            if record != stored {
                folder.write(&lock, &record)?;
            }
            lock
        } else {
            folder.create(&record)?
        };
        let is_stale = copy::exists(folder.path());
        let Entered { door, hold, hidden } =
            match self.boot(&folder, &lock, &record, &image, git_config) {
                Ok(entered) => entered,
                Err(error) if resumed => return Err(error),
                Err(error) => {
                    lifecycle::halt(&folder, Manner::Forced)?;
                    return folder.remove(lock).map_err(Into::into).and(Err(error));
                }
            };
        if is_stale && let Err(error) = self.refresh(&folder, &record) {
            (self.note)(&format!("warning: the copy is not up to date: {error}"));
        }

        let console = Console::detect();
        // A detached prompt has nobody to type to it; anything else may be joined later.
        let terminal = match request.detached {
            true => request.task.prompt.is_none().then(|| console.for_later()),
            false => console.terminal(),
        };
        let run = viewed_run(&record, command, console);
        let run = Run { terminal, main: true, detached: request.detached, ..run };
        Ok(Ready { record, resumed, hidden, door, hold, request: Request::Run(run), console })
    }

    /// Rejoins the harness, or starts it again. With `None`, opens a shell beside it.
    pub fn connect(&self, name: &Name, task: Option<Task>, refresh: bool) -> miette::Result<Ready> {
        let folder = Folder::of(self.home, name);
        let activity = Door::open(&folder)?.map(Door::activity).transpose()?;
        let (record, Entered { door, hold, hidden }) = self.open_or_boot(&folder)?;
        if refresh {
            self.refresh(&folder, &record)?;
        }
        let console = Console::detect();
        let run =
            |command, main| Request::Run(Run { main, ..viewed_run(&record, command, console) });
        let is_running = activity.is_some_and(|activity| activity.main_session);
        let request = match task {
            None => run(Vec::new(), false),
            Some(Task { prompt: None, args }) if is_running && args.is_empty() => {
                Request::Attach(console.size())
            }
            Some(task) => {
                let manifest = Manifest::load(self.home, &record.harness)?;
                run(harness_command(&manifest, &task)?, !is_running)
            }
        };
        Ok(Ready { record, resumed: true, hidden, door, hold, request, console })
    }

    pub fn exec(
        &self,
        name: &Name,
        command: Vec<OsString>,
        workdir: Option<&Path>,
        console: Console,
    ) -> miette::Result<Ready> {
        let folder = Folder::of(self.home, name);
        let record = folder.read()?;
        let door = Door::of_running(&folder)?;
        let mut run = viewed_run(&record, command, console);
        run.workdir.extend(workdir);
        let (hidden, request) = (Vec::new(), Request::Run(run));
        Ok(Ready { record, resumed: true, hidden, door, hold: None, request, console })
    }

    /// Views the command until it ends or the user leaves.
    pub fn view(&self, ready: Ready) -> miette::Result<Finished> {
        let Ready { record, door, hold, request, console, .. } = ready;
        let folder = door.folder.clone();
        let is_detached = matches!(&request, Request::Run(run) if run.detached);
        let is_main = !is_detached && !matches!(&request, Request::Run(run) if !run.main);
        let viewed = (|| {
            let mut watch =
                gateway::watch(self.home, &record.name, console.can_prompt() && !is_detached)?;
            let since = watch.last_event;
            let ending = if is_detached {
                door.ask(&request).map(|_| Ending::Left)?
            } else {
                session::view(door, &request, console, &mut watch)?
            };
            // So that the host has the command's commits by the time that it has its status.
            if !is_detached && let Err(error) = gateway::settle(self.home, &record.name) {
                (self.note)(&format!("warning: {error}"));
            }
            let holds_work = is_main && hold.is_some() && {
                let holder = Holder { folder: &folder, record: &record };
                holder.copy().map_or(true, |mut copy| copy.has_unreturned_work().unwrap_or(true))
            };
            let summary = is_main.then(|| gateway::summary(self.home, &record.id, since));
            Ok(Finished { ending, summary: summary.and_then(Result::ok), holds_work })
        })();
        let is_empty_copy =
            hold.is_some() && is_main && viewed.as_ref().is_ok_and(|it: &Finished| !it.holds_work);
        drop(hold);
        if record.temporary && is_empty_copy && !door::is_running(&folder)? {
            self.delete(&record.name, true)?;
        } else {
            lifecycle::discard_if_spent(&folder)?;
        }
        viewed
    }

    /// The sandbox that `run` will use, and whether it exists.
    fn choose(&self, request: &RunRequest, project: &Path) -> miette::Result<(Folder, bool)> {
        let may_resume = !request.new && !request.temporary;
        if let Some(name) = &request.name {
            let folder = Folder::of(self.home, name);
            if lifecycle::discard_if_spent(&folder)? {
                return Ok((folder, false));
            }
            if !may_resume {
                return Err(SandboxError::Exists(name.clone()).into());
            }
            ensure_resumable(&folder, &request.harness, project)?;
            return Ok((folder, true));
        }

        let folders = if may_resume { Folder::all(self.home)? } else { Vec::new() };
        let mut candidates = Vec::new();
        for folder in folders {
            match ensure_resumable(&folder, &request.harness, project) {
                Ok(record)
                    if !record.temporary
                        && suits(&record, &request.options)
                        && super::drivers::is_on_chosen_engine(&folder) =>
                {
                    candidates.push((record.created, folder))
                }
                Err(SandboxError::Running(name)) => (self.note)(&format!(
                    "{name} is still running here. Return to it with `defenseclaw sandbox connect {name}`."
                )),
                _ => {}
            }
        }
        if let Some((_, newest)) = candidates.into_iter().max_by_key(|(created, _)| *created) {
            return Ok((newest, true));
        }
        loop {
            let folder = Folder::of(self.home, &Name::generate(project));
            if !folder.path().exists() {
                return Ok((folder, false));
            }
        }
    }
}

/// A sandbox keeps to its driver and its copy, so it is taken up only by options that give the same.
fn suits(stored: &Record, wanted: &Options) -> bool {
    let cause = |options: &Options| (options.workspace.copy, options.pack.clone());
    stored.options.driver == wanted.driver
        && stored
            .resolved
            .is_copy
            .then(|| cause(&stored.options))
            .is_none_or(|it| it == cause(wanted))
}

fn ensure_resumable(
    folder: &Folder,
    harness: &str,
    project: &Path,
) -> Result<Record, SandboxError> {
    let record = folder.read()?;
    if record.harness != harness || record.project != project {
        let Record { name, harness, project, .. } = record;
        return Err(SandboxError::Taken { name, harness, project });
    }
    if door::is_running(folder)? {
        return Err(SandboxError::Running(record.name));
    }
    Ok(record)
}

/// A command on pipes, in the project.
pub fn new_run(record: &Record, command: Vec<OsString>) -> Run {
    let (env, workdir) = (environment::for_command(record), record.workdir());
    Run { command, env, workdir, terminal: None, joins_output: false, main: false, detached: false }
}

fn viewed_run(record: &Record, command: Vec<OsString>, console: Console) -> Run {
    Run {
        terminal: console.terminal(),
        joins_output: console.has_one_output(),
        ..new_run(record, command)
    }
}

pub(super) fn harness_command(
    manifest: &Manifest,
    task: &Task,
) -> Result<Vec<OsString>, SandboxError> {
    if manifest.launch.command.is_empty() {
        return match task.prompt {
            Some(_) => Err(SandboxError::NoPrompt(manifest.name.clone())),
            None => Ok(task.args.clone()),
        };
    }
    let mut command = vec![format!("{BIN_DIR}/{}{LAUNCHER_SUFFIX}", manifest.name).into()];
    command.extend(task.args.iter().cloned());
    if let Some(prompt) = &task.prompt {
        let words = &manifest.launch.prompt_args;
        // A subcommand has flags of its own, so it goes before the user's.
        let is_subcommand = words.first().is_some_and(|word| !word.starts_with('-'));
        let at = if is_subcommand { 1 } else { command.len() };
        command.splice(at..at, words.iter().map(Into::into));
        // So that a prompt which starts with a hyphen is still a prompt.
        command.extend(["--".into(), prompt.into()]);
    }
    Ok(command)
}
