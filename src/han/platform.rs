//! Process groups, which each system makes and ends in its own way.

pub use self::system::{lead_group, shell_status, with_groups_ended_on_signal};

/// The processes of one validator.
#[derive(Clone, Copy, PartialEq)]
pub struct Group(pub u32);

#[cfg(unix)]
mod system {
    use std::io;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitStatus};
    use std::sync::Mutex;

    use rustix::process::{Pid, Signal, kill_process_group};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    use super::Group;

    pub fn lead_group(command: &mut Command) -> &mut Command {
        command.process_group(0)
    }

    impl Group {
        pub fn end(self) {
            let _ = Pid::from_raw(self.0 as i32).map(|id| kill_process_group(id, Signal::KILL));
        }
    }

    pub fn shell_status(status: ExitStatus) -> i32 {
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
    }

    /// The user's Ctrl-C reaches our group alone.
    pub fn with_groups_ended_on_signal(groups: &'static Mutex<Vec<Group>>) -> io::Result<()> {
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        let watch = move || {
            if let Some(signal) = signals.forever().next() {
                let groups = crate::han::lock(groups);
                groups.iter().copied().for_each(Group::end);
                std::process::exit(128 + signal);
            }
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }
}

#[cfg(windows)]
mod system {
    use std::io;
    use std::process::{Command, ExitStatus};
    use std::sync::Mutex;

    use super::Group;

    /// A process's descendants are found through their parents here.
    pub fn lead_group(command: &mut Command) -> &mut Command {
        command
    }

    impl Group {
        pub fn end(self) {
            let _ =
                Command::new("taskkill").args(["/T", "/F", "/PID", &self.0.to_string()]).output();
        }
    }

    pub fn shell_status(status: ExitStatus) -> i32 {
        status.code().unwrap_or(1)
    }

    /// The console sends Ctrl-C to every process on it.
    pub fn with_groups_ended_on_signal(_: &'static Mutex<Vec<Group>>) -> io::Result<()> {
        Ok(())
    }
}
