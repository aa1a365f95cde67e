//! Joins the user's terminal or pipes to a command in a sandbox.

mod clipboard;
mod console;
mod output;
mod prompt;
mod signals;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

pub use console::Console;
use launchers::wire::{self, CHUNK_BYTES, INPUT_WINDOW, Input, Reply, Request, frame};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};

use self::console::RawMode;
use self::output::{Output, Report};
use self::prompt::Prompt;
use self::signals::Signals;
use super::SandboxError;
use super::door::{self, Door};
use crate::gateway::client::{self as gateway, Subscription};
use crate::gateway::protocol::{Notice, Question};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(u8),
    /// The command was started for nobody to view.
    Left,
}

struct View<'a> {
    door: Door,
    gateway: &'a mut Subscription,
    console: Console,
    /// The command has a terminal, which then does all line editing and turns keys into signals.
    is_terminal: bool,
    raw: Option<RawMode>,
    output: Output,
    reads_stdin: bool,
    input_window: usize,
    questions: VecDeque<Question>,
    prompt: Option<Prompt>,
}

/// Makes the request, and relays until the command ends.
pub fn view(
    door: Door,
    request: &Request,
    console: Console,
    gateway: &mut Subscription,
) -> miette::Result<Ending> {
    // Before the command starts, so that no signal or key meant for it acts on us.
    let mut signals = Signals::catch().map_err(SandboxError::Terminal)?;
    let Reply::Started { terminal } = door.ask(request)? else {
        return Err(door.silent(io::ErrorKind::InvalidData.into()).into());
    };
    let is_terminal = terminal && console.is_interactive();
    let raw = is_terminal.then(RawMode::enter).transpose().map_err(SandboxError::Terminal)?;
    let mut view = View {
        output: Output::start(&door.stream).map_err(SandboxError::Terminal)?,
        door,
        gateway,
        console,
        is_terminal,
        raw,
        reads_stdin: console.may_read_stdin(),
        input_window: INPUT_WINDOW,
        questions: VecDeque::new(),
        prompt: None,
    };
    if !view.reads_stdin {
        view.send(&Input::End);
    }
    loop {
        if let Some(status) = view.step(&mut signals)? {
            return Ok(Ending::Exited(status));
        }
    }
}

impl View<'_> {
    /// Waits for something to happen and deals with it. Gives the exit status once there is one.
    fn step(&mut self, signals: &mut Signals) -> miette::Result<Option<u8>> {
        let stdin = io::stdin();
        let sources = [self.output.as_fd(), signals.as_fd(), self.gateway.as_fd(), stdin.as_fd()];
        let mut waits = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        let wants_stdin = self.prompt.is_some() || (self.reads_stdin && self.input_window > 0);
        let count = if wants_stdin { 4 } else { 3 };
        match poll(&mut waits[..count], None) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(SandboxError::Terminal(error.into()).into()),
        }
        let [has_report, has_signal, has_notice, has_input] =
            waits.map(|w| !w.revents().is_empty());

        if has_signal {
            for signal in signals.pending() {
                if let Some(status) = self.on_signal(signal).map_err(SandboxError::Terminal)? {
                    return Ok(Some(status));
                }
            }
        } else if has_notice {
            self.on_notice()?;
        } else if has_report {
            return self.on_report();
        } else if has_input {
            self.on_input()?;
        }
        self.ask_next().map_err(SandboxError::Terminal)?;
        Ok(None)
    }

    fn on_report(&mut self) -> miette::Result<Option<u8>> {
        match self.output.next_report() {
            Report::InputTaken => self.input_window += 1,
            Report::Suspended => self.suspend().map_err(SandboxError::Terminal)?,
            Report::Exited(status) => return Ok(Some(status)),
            // As the command itself would have ended, writing to a closed pipe.
            Report::Unwanted => return Ok(Some(128 + signal_hook::consts::SIGPIPE as u8)),
            Report::Unwritable(cause) => {
                return Err(SandboxError::Output(io::Error::from_raw_os_error(cause)).into());
            }
            Report::Disconnected => {
                // The gateway may have said why it stopped the sandbox.
                while self.gateway.has_notice() {
                    self.on_notice()?;
                }
                let name = self.door.folder.name.clone();
                let is_running = door::is_running(&self.door.folder)?;
                return Err(if is_running {
                    SandboxError::TakenOver(name)
                } else {
                    SandboxError::Ended(name)
                }
                .into());
            }
        }
        Ok(None)
    }

    fn on_signal(&mut self, signal: i32) -> io::Result<Option<u8>> {
        match signal {
            // The guest decides whether the command lives on.
            SIGHUP => return Ok(Some(128 + SIGHUP as u8)),
            SIGINT => self.send(&Input::Signal(wire::Signal::Interrupt)),
            SIGQUIT => self.send(&Input::Signal(wire::Signal::Quit)),
            SIGTERM => self.send(&Input::Signal(wire::Signal::Terminate)),
            SIGTSTP => self.send(&Input::Signal(wire::Signal::Suspend)),
            SIGWINCH | SIGCONT if self.is_terminal => {
                self.send(&Input::Resize(self.console.size()))
            }
            _ => {}
        }
        Ok(None)
    }

    /// The command has been suspended, so we are too, and the user's shell gets its terminal back.
    fn suspend(&mut self) -> io::Result<()> {
        if let Some(prompt) = self.prompt.take() {
            self.questions.push_front(prompt.question.clone());
        }
        self.raw = None;
        signals::suspend_job()?;
        self.raw = self.is_terminal.then(RawMode::enter).transpose()?;
        self.send(&Input::Resume);
        self.ask_next()
    }

    fn on_input(&mut self) -> miette::Result<()> {
        let mut data = Vec::with_capacity(CHUNK_BYTES);
        let length = match rustix::io::read(io::stdin(), rustix::buffer::spare_capacity(&mut data))
        {
            Err(Errno::INTR | Errno::AGAIN) => return Ok(()),
            result => result.unwrap_or(0),
        };
        if length == 0 {
            self.prompt = None;
            self.reads_stdin = false;
            self.send(&Input::End);
        } else if let Some(prompt) = &mut self.prompt {
            if let Some(answer) = prompt.take_keys(&data) {
                let question = prompt.question.clone();
                // It may have been answered elsewhere in the meantime.
                let refusal =
                    gateway::answer(self.gateway.home(), &question.sandbox, question.id, answer)
                        .err();
                self.close_prompt(&refusal.map_or(answer.to_string(), |error| error.to_string()));
            }
        } else {
            self.input_window -= 1;
            self.send(&Input::Data(data));
        }
        Ok(())
    }

    fn on_notice(&mut self) -> miette::Result<()> {
        match self.gateway.next_notice()? {
            Some(Notice::Asked(question)) => self.questions.push_back(question),
            Some(Notice::Closed { id, outcome }) => {
                self.questions.retain(|question| question.id != id);
                if self.prompt.as_ref().is_some_and(|prompt| prompt.question.id == id) {
                    self.close_prompt(&outcome);
                }
            }
            Some(Notice::Alert(text)) => self.output.interject(&format!("DefenseClaw: {text}")),
            // The calls that waited on the old gateway have been blocked.
            None => {
                self.questions.clear();
                self.close_prompt("the gateway restarted, and the call was blocked");
            }
        }
        Ok(())
    }

    fn ask_next(&mut self) -> io::Result<()> {
        if self.prompt.is_none()
            && let Some(question) = self.questions.pop_front()
        {
            self.prompt = Some(Prompt::open(question, self.output.hold())?);
        }
        Ok(())
    }

    fn close_prompt(&mut self, outcome: &str) {
        if let Some(prompt) = self.prompt.take() {
            prompt.close(outcome);
            // A full-screen program draws itself again when its size changes.
            let size = self.console.size();
            self.send(&Input::Resize(wire::WindowSize {
                columns: size.columns.saturating_sub(1),
                ..size
            }));
            self.send(&Input::Resize(size));
        }
    }

    /// If the guest has gone, the output thread reports it, after whatever it still has to show.
    fn send(&self, input: &Input) {
        let _ = frame::write(&self.door.stream, input);
    }
}
