//! Starts one command on pipes or on a terminal.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};

use super::children::Children;
use super::leader;
use crate::layout::{self, BIN_DIR, GUEST_NAME};
use crate::wire::{Run, WindowSize};

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("cannot run {program}: {cause}")]
    Program { program: String, cause: io::Error },
    #[error("there is no folder {0} in the sandbox")]
    Workdir(PathBuf),
    #[error("cannot open a terminal or a pipe: {0}")]
    Terminal(#[from] io::Error),
    #[error("the sandbox is stopping")]
    Stopping,
    #[error("the harness is already running")]
    MainSessionRuns,
    #[error("the harness has ended")]
    NoMainSession,
}

impl SpawnError {
    pub fn program(program: &OsStr, cause: io::Error) -> Self {
        Self::Program { program: program.to_string_lossy().into(), cause }
    }

    /// The status that a shell would give.
    pub fn status(&self) -> u8 {
        match self {
            Self::Program { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Self::Program { .. } => 126,
            _ => 1,
        }
    }
}

/// What steers a running command.
pub struct Handles {
    pub pid: Pid,
    pub terminal: Option<File>,
    pub stdin: Option<File>,
}

/// What a running command gives back.
pub struct Output {
    pub stdout: Option<File>,
    pub stderr: Option<File>,
    pub changes: PipeReader,
}

pub fn spawn(run: &Run, children: &Children) -> Result<(Handles, Output), SpawnError> {
    if !run.workdir.is_dir() {
        return Err(SpawnError::Workdir(run.workdir.clone()));
    }
    let shell = OsString::from(layout::shell());
    let (program, args) = run.command.split_first().unwrap_or((&shell, &[]));

    let mut command;
    let (mut terminal, mut joined) = (None, None);
    if let Some(wanted) = run.terminal {
        let (master, slave) = open_terminal(wanted.size)?;
        terminal = Some(master);
        command = Command::new(Path::new(BIN_DIR).join(GUEST_NAME));
        command.arg(leader::ROLE).arg(program);
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?);
        command.stderr(if wanted.with_stderr { slave.into() } else { Stdio::piped() });
    } else {
        command = Command::new(program);
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.stdin(if run.detached { Stdio::null() } else { Stdio::piped() });
        if run.joins_output {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            joined = Some(into_file(reader));
        }
    }
    command.args(args).current_dir(&run.workdir);
    command.env_clear().env("SHELL", &shell).envs(run.env.iter().cloned());

    let master = || terminal.as_ref().map(File::try_clone).transpose();
    let (master_in, master_out) = (master()?, master()?);
    let spawned = children.spawn(&mut command);
    let (child, changes) = spawned.map_err(|cause| SpawnError::program(program, cause))?;
    let pid = Pid::from_child(&child);
    let stdin = master_in.or(child.stdin.map(into_file));
    let stdout = master_out.or(joined).or(child.stdout.map(into_file));
    let stderr = child.stderr.map(into_file);
    Ok((Handles { pid, terminal, stdin }, Output { stdout, stderr, changes }))
}

pub fn resize(terminal: &File, size: WindowSize) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}

fn open_terminal(size: WindowSize) -> io::Result<(File, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(pty::openpt(flags)?);
    pty::unlockpt(&master)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    resize(&master, size)?;
    // So that Backspace erases a whole character.
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

fn into_file(pipe: impl Into<OwnedFd>) -> File {
    File::from(pipe.into())
}
