//! A real terminal with an interactive shell in it, as a user would have.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::{PATIENCE, World};

pub const SHELL_PROMPT: &str = "host-shell> ";

pub struct Terminal {
    master: File,
    shell: Child,
    /// All that was shown.
    pub screen: Vec<u8>,
    /// How much of it earlier expectations have passed.
    consumed: usize,
}

impl Terminal {
    pub fn open(world: &World) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        let slave = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        let mut command = world.program("setsid");
        command.args(["--ctty", "bash", "--norc", "--noediting", "-i"]);
        command.env("PS1", SHELL_PROMPT).env("TERM", "xterm").env("dc", &world.binary);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let mut terminal =
            Self { master, shell: command.spawn().unwrap(), screen: Vec::new(), consumed: 0 };
        terminal.resize(24, 80).expect(SHELL_PROMPT);
        terminal
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line. In the shell, `$dc` is the binary.
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.press(&format!("{line}\r"))
    }

    /// Waits until `text` is shown, after what was last expected. The terminal echoes what is typed,
    /// so tests expect text that only running it can give.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut windows = self.screen[self.consumed..].windows(text.len());
            if let Some(position) = windows.position(|window| window == text.as_bytes()) {
                self.consumed += position + text.len();
                return self;
            }
            let left =
                Timespec::try_from(deadline.saturating_duration_since(Instant::now())).unwrap();
            let mut chunk = [0; 4096];
            let is_ready =
                poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&left)) == Ok(1);
            match is_ready.then(|| self.master.read(&mut chunk)) {
                Some(Ok(length @ 1..)) => self.screen.extend(&chunk[..length]),
                _ => panic!(
                    "no {text:?} in:\n{}",
                    String::from_utf8_lossy(&self.screen).replace('\x1b', "␛")
                ),
            }
        }
    }

    /// Waits for the shell, and checks the status of its last command.
    #[track_caller]
    pub fn expect_status(&mut self, status: u8) -> &mut Self {
        self.expect(SHELL_PROMPT)
            .enter("echo status=$?.")
            .expect(&format!("status={status}."))
            .expect(SHELL_PROMPT)
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.master, size).unwrap();
        self
    }

    pub fn is_raw(&self) -> bool {
        !termios::tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ICANON)
    }
}

impl Drop for Terminal {
    /// The kernel then hangs up on the foreground job, as when a window is closed.
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
