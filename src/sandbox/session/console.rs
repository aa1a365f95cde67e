//! The user's terminal, if there is one.

use std::io::{self, IsTerminal};

use launchers::wire::{Terminal, WindowSize};
use rustix::fs::fstat;
use rustix::termios::{self, OptionalActions, Termios};

const DEFAULT_SIZE: WindowSize = WindowSize { rows: 24, columns: 80 };

#[derive(Clone, Copy, Debug)]
pub struct Console {
    keyboard: Keyboard,
    /// Whether the command gets a terminal.
    allocates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Keyboard {
    Ours,
    /// We run in the background, where touching the terminal would suspend us.
    Anothers,
    Absent,
}

impl Console {
    pub fn detect() -> Self {
        let keyboard = match termios::tcgetpgrp(io::stdin()) {
            Ok(group) if group != rustix::process::getpgrp() => Keyboard::Anothers,
            _ if io::stdin().is_terminal() => Keyboard::Ours,
            _ => Keyboard::Absent,
        };
        Self { keyboard, allocates: keyboard == Keyboard::Ours && io::stdout().is_terminal() }
    }

    /// Overrides whether the command gets a terminal.
    pub fn allocating(self, allocates: bool) -> Self {
        Self { allocates, ..self }
    }

    pub fn is_interactive(self) -> bool {
        self.keyboard == Keyboard::Ours
    }

    pub fn can_prompt(self) -> bool {
        self.is_interactive() && io::stderr().is_terminal()
    }

    pub(super) fn may_read_stdin(self) -> bool {
        self.keyboard != Keyboard::Anothers
    }

    pub fn terminal(self) -> Option<Terminal> {
        let with_stderr = io::stderr().is_terminal() == io::stdout().is_terminal();
        self.allocates.then(|| Terminal { size: self.size(), with_stderr })
    }

    /// Whether our output and our errors go to one file, as after `2>&1`.
    pub fn has_one_output(self) -> bool {
        let files = [fstat(io::stdout()), fstat(io::stderr())];
        matches!(files, [Ok(one), Ok(other)] if (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino))
    }

    /// A terminal for a command that starts with nobody viewing it.
    pub fn for_later(self) -> Terminal {
        Terminal { size: self.size(), with_stderr: true }
    }

    pub fn size(self) -> WindowSize {
        let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 0);
        size.map_or(DEFAULT_SIZE, |size| WindowSize { rows: size.ws_row, columns: size.ws_col })
    }
}

/// While this lives, every key reaches us as it is typed.
pub struct RawMode {
    previous: Termios,
}

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let previous = termios::tcgetattr(io::stdin())?;
        let mut raw = previous.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { previous })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.previous);
    }
}
