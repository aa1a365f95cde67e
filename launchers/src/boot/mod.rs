//! Starts the guest in a room that something else has made, with only a byte stream to the host.

pub mod container;
mod door;
pub mod machine;
mod returns;

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use rustix::fs::Mode;
use rustix::process::{self, DumpableBehavior};

use self::door::ChannelDoor;
use crate::channel::greeting::{self, Answer, Greeting, Secret, Setup};
use crate::channel::{Channel, Side, Target, Transport};
use crate::init::{self, Sockets};
use crate::layout::CHANNEL_PORT;
use crate::wire::frame;
use crate::{report, sys};

/// A host that has asked for a start, and awaits the answer.
struct Contact {
    transport: Transport,
    secret: Secret,
    setup: Setup,
}

/// How one kind of room differs from the others once it runs.
struct Habits {
    /// Where the host returns after losing its transport.
    returns: Option<TcpListener>,
    /// Called when a command has ended, before the host hears of that.
    settle: fn(),
    end: fn() -> !,
}

impl Contact {
    fn await_on(transport: Transport) -> io::Result<Self> {
        match greeting::hear(&transport)? {
            Greeting::Start { secret, setup } => Ok(Self { transport, secret, setup }),
            Greeting::Resume { .. } => {
                // Or the host would keep trying.
                let reason = "the sandbox has been restarted";
                frame::write(&transport, &Answer::Refused(reason.into()))?;
                Err(io::Error::other(reason))
            }
        }
    }

    /// A failure of the set-up is the host's to report.
    fn require<T>(&self, result: io::Result<T>, end: fn() -> !) -> T {
        result.unwrap_or_else(|error| {
            let _ = frame::write(&self.transport, &Answer::Refused(error.to_string()));
            end()
        })
    }

    /// Becomes init, in a process that has given up its privileges.
    fn serve(self, habits: Habits) -> ! {
        let end = habits.end;
        let channel = &*Box::leak(Box::new(std::sync::OnceLock::new()));
        let (arrivals, streams) = mpsc::channel();
        let door = ChannelDoor::new(channel, streams, habits.settle);
        let sockets = Sockets::listen(door, &self.setup.host_ports).during("listen on loopback");
        let sockets =
            self.require(sockets.and_then(|sockets| self.settle_in().and(Ok(sockets))), end);

        let start = || {
            let services = sockets.services()?;
            frame::write(&self.transport, &Answer::Started { services: services.len() as u16 })?;
            let made = Channel::new(Side::Guest, self.transport)?;
            let channel = channel.get_or_init(|| made);

            let (log, carried) = UnixStream::pair()?;
            rustix::stdio::dup2_stdout(log)?;
            channel.open(Target::Log, carried)?;
            for (index, listener) in (0..).zip(services) {
                channel.admit(Target::Service(index), listener, door::take_connection)?;
            }
            if let Some(listener) = habits.returns {
                thread::spawn(move || returns::admit(&listener, self.secret, channel));
            }
            thread::spawn(move || door::carry(channel, &arrivals, self.setup.patience, end));
            sockets.next_request()
        };
        match start() {
            Ok(starter) => init::serve(sockets, starter),
            Err(error) => give_up(&error, end),
        }
    }

    fn settle_in(&self) -> io::Result<()> {
        sys::signals::reset();
        if !process::getpid().is_init() {
            // Or the agent's `pkill -u $USER` would end the sandbox.
            sys::signals::heed_only_superiors();
        }
        process::umask(Mode::from_raw_mode(self.setup.umask));
        crate::raise_open_files_limit();
        // Where something else is the first process, orphans still have to come to us.
        process::set_child_subreaper(Some(process::getpid())).during("adopt orphans")?;
        // The agent shares our id. This keeps it out of our memory and open files.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable).during("hide from the agent")
    }
}

fn listen_for_host() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, CHANNEL_PORT)).during("listen for the host")
}

fn write_files(files: &[(PathBuf, String)]) -> io::Result<()> {
    for (path, contents) in files {
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))?;
            crate::tree::remove(path)?;
            fs::write(path, contents)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o644))
        };
        write().during(format_args!("write {}", path.display()))?;
    }
    Ok(())
}

fn give_up(error: &io::Error, end: fn() -> !) -> ! {
    report(format_args!("the guest gave up: {error}"));
    end()
}

trait During<T> {
    /// Names the step in the error.
    fn during(self, step: impl std::fmt::Display) -> io::Result<T>;
}

impl<T, E: std::fmt::Display> During<T> for Result<T, E> {
    fn during(self, step: impl std::fmt::Display) -> io::Result<T> {
        self.map_err(|cause| io::Error::other(format!("cannot {step}: {cause}")))
    }
}
