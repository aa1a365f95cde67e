//! Enforces `--cpu` and `--memory` with control groups. Without those flags nothing here runs.
//!
//! Where systemd owns a version 2 tree, it is asked for a scope. Otherwise we make the groups
//! ourselves, as near to our own as the kernel lets us.

mod hierarchy;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use launchers::layout::GUEST_NAME;
use miette::Diagnostic;
use rustix::process::Pid;

use self::hierarchy::{Place, Version};
use super::NativeError;
use crate::sandbox::door::Door;
use crate::sandbox::limits::{Cpu, Memory};
use crate::sandbox::{Folder, Record};

const PERIOD_MICROSECONDS: u64 = 100_000;

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("--{} cannot be enforced here, so nothing was run: {why}", .controller)]
#[diagnostic(help(
    "an ordinary user needs cgroup v2 and a systemd user session that has been given this \
     controller (`Delegate=cpu memory` for user@.service), or a cgroup of their own. Otherwise run \
     as root, choose another --driver, or leave the flag out"
))]
pub struct Unenforceable {
    controller: &'static str,
    why: String,
}

#[derive(Clone, Copy)]
enum Limit {
    Cpu(Cpu),
    Memory(Memory),
}

/// The limits of one sandbox that is starting.
#[derive(Default)]
pub struct Groups {
    limits: Vec<Limit>,
    by_systemd: bool,
    /// Those that we made, and must remove.
    made: Vec<PathBuf>,
}

impl Groups {
    pub fn prepare(record: &Record) -> Result<Self, Unenforceable> {
        let limits = [record.options.cpu.map(Limit::Cpu), record.options.memory.map(Limit::Memory)];
        let mut groups = Self::default();
        // A sandbox that has only just stopped may still have its groups, so each start names its own.
        let name = format!("defenseclaw-{}-{:08x}", record.name, fastrand::u32(..));
        for limit in limits.into_iter().flatten() {
            let place = Place::of("self", limit.controller()).map_err(|why| limit.refusal(why))?;
            if place.version == Version::Two && Path::new("/run/systemd/system").is_dir() {
                groups.by_systemd = true;
            } else {
                groups.make(&place, &name, limit).map_err(|why| limit.refusal(why))?;
            }
            groups.limits.push(limit);
        }
        Ok(groups)
    }

    fn make(&mut self, ours: &Place, name: &str, limit: Limit) -> io::Result<()> {
        let group = ours.parent_for(limit.controller())?.join(name);
        if !self.made.contains(&group) {
            fs_err::create_dir(&group)?;
            self.made.push(group.clone());
        }
        if let (Limit::Cpu(_), Version::One) = (limit, ours.version) {
            fs_err::write(group.join("cpu.cfs_period_us"), PERIOD_MICROSECONDS.to_string())?;
        }
        let (file, value) = limit.setting(ours.version);
        fs_err::write(group.join(file), &value)?;
        if let Limit::Memory(_) = limit {
            // Or the sandbox would go on in swap. A kernel that does not count swap lacks some.
            let no_swap = [
                ("memory.swap.max", "0"),
                ("memory.memsw.limit_in_bytes", &value),
                ("memory.swappiness", "0"),
            ];
            for (file, value) in no_swap.into_iter().filter(|(file, _)| group.join(file).exists()) {
                fs_err::write(group.join(file), value)?;
            }
        }
        Ok(())
    }

    /// The command that starts `program`, with an empty environment.
    pub fn command(&self, program: &Path) -> Result<Command, Unenforceable> {
        let Some(first) = self.limits.first().filter(|_| self.by_systemd) else {
            let mut command = Command::new(program);
            command.arg0(GUEST_NAME).env_clear();
            return Ok(command);
        };
        // Asked apart, because the guest's own output goes to its log.
        let tried = self.scope().arg("true").output().map_err(|why| first.refusal(why))?;
        if !tried.status.success() {
            let said = String::from_utf8_lossy(&tried.stderr);
            return Err(first.refusal(format_args!("systemd-run says: {}", said.trim())));
        }
        let mut command = self.scope();
        command.arg(program);
        Ok(command)
    }

    fn scope(&self) -> Command {
        let mut command = Command::new("systemd-run");
        let session = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
        command.env_clear().envs(session.iter().filter_map(|it| Some((it, std::env::var_os(it)?))));
        command.args((!rustix::process::geteuid().is_root()).then_some("--user"));
        // Delegation also keeps systemd from ending the whole scope when one process runs out of memory.
        command.args(["--scope", "--quiet", "--collect", "--property=Delegate=yes"]);
        for limit in &self.limits {
            match limit {
                Limit::Cpu(cpu) => {
                    command.arg(format!("--property=CPUQuota={}%", cpu.thousandths / 10))
                }
                Limit::Memory(memory) => command
                    .arg(format!("--property=MemoryMax={}", memory.bytes))
                    .arg("--property=MemorySwapMax=0"),
            };
        }
        command.arg("--");
        command
    }

    /// Moves a process, which must not have forked yet, into the groups that we made.
    pub fn enter(&self, process: u32) -> Result<(), Unenforceable> {
        for (group, limit) in self.made.iter().zip(&self.limits) {
            let entered = fs_err::write(group.join("cgroup.procs"), process.to_string());
            entered.map_err(|why| limit.refusal(why))?;
        }
        Ok(())
    }

    /// Ends the set-up, once the sandbox's init is there and before it has run anything.
    pub fn hold(self, folder: &Folder, guest: &Path) -> Result<(), NativeError> {
        if self.limits.is_empty() {
            return Ok(());
        }
        let door = Door::of_running(folder).map_err(io::Error::other)?;
        let init =
            rustix::net::sockopt::socket_peercred(&door.stream).map_err(io::Error::from)?.pid;
        self.confirm(init)?;
        Ok(self.remove_after(init, guest)?)
    }

    /// Asks the kernel what binds `init`. Systemd silently skips a controller that it was not given.
    fn confirm(&self, init: Pid) -> Result<(), Unenforceable> {
        for limit in &self.limits {
            let place = Place::of(&init.as_raw_nonzero().to_string(), limit.controller());
            let place = place.map_err(|why| limit.refusal(why))?;
            let (file, wanted) = limit.setting(place.version);
            if !std::fs::read_to_string(place.folder.join(file)).is_ok_and(|it| it.trim() == wanted)
            {
                return Err(limit.refusal("this session has not been given that cgroup controller"));
            }
        }
        Ok(())
    }

    /// Leaves a small process behind to remove our groups when `init` has ended.
    fn remove_after(mut self, init: Pid, guest: &Path) -> io::Result<()> {
        if !self.made.is_empty() {
            let mut janitor = Command::new(guest);
            janitor.arg(launchers::room::janitor::ROLE).arg(init.as_raw_nonzero().to_string());
            janitor.args(&self.made).env_clear().current_dir("/");
            janitor.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            launchers::sys::daemon::start_detached(&mut janitor);
            janitor.spawn()?;
            self.made.clear();
        }
        Ok(())
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        launchers::room::janitor::remove(&self.made);
    }
}

impl Limit {
    /// Also the name of the flag.
    fn controller(self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Memory(_) => "memory",
        }
    }

    /// The file that holds the limit, and its text.
    fn setting(self, version: Version) -> (&'static str, String) {
        let quota = |cpu: Cpu| u64::from(cpu.thousandths) * PERIOD_MICROSECONDS / 1000;
        match (self, version) {
            (Self::Cpu(cpu), Version::One) => ("cpu.cfs_quota_us", quota(cpu).to_string()),
            (Self::Cpu(cpu), Version::Two) => {
                ("cpu.max", format!("{} {PERIOD_MICROSECONDS}", quota(cpu)))
            }
            (Self::Memory(memory), Version::One) => {
                ("memory.limit_in_bytes", memory.bytes.to_string())
            }
            (Self::Memory(memory), Version::Two) => ("memory.max", memory.bytes.to_string()),
        }
    }

    fn refusal(self, why: impl ToString) -> Unenforceable {
        Unenforceable { controller: self.controller(), why: why.to_string() }
    }
}
