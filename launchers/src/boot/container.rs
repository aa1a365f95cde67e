//! The guest as a container's command, under Docker and under OpenShell.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::thread;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};
use rustix::process::Signal;

use super::{Contact, During, Habits, give_up, listen_for_host, returns, write_files};
use crate::channel::Transport;
use crate::channel::greeting::Setup;
use crate::copy;
use crate::init::groups;
use crate::layout::{CHANNEL_PORT, GENERATED_DIR, HOME};
use crate::room::{covers, syscall_filter};
use crate::wire::{Cover, frame};

const WRITABLE_DIRS: [&str; 5] = [HOME, "/tmp", "/var/tmp", "/dev", "/proc"];

/// The host is on standard input and output.
pub fn docker() -> ! {
    let end = || std::process::exit(0);
    let contact = standard_streams().and_then(|(input, output)| {
        // A command must not inherit the channel.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Contact::await_on(Transport::pair(input, output))
    });
    let contact = contact.unwrap_or_else(|error| give_up(&error, end));
    let filtered = syscall_filter::install(contact.setup.refuse_setid);
    let prepared = filtered.during("filter system calls").and_then(|()| listen_for_host());
    let returns = Some(contact.require(prepared, end));
    contact.serve(Habits { returns, settle: || (), end })
}

/// The host comes to a loopback port. Nothing else runs yet, so the first to come is the host.
///
/// OpenShell filters system calls itself, and lets no process add a filter.
pub fn openshell() -> ! {
    let end = wait_to_be_stopped;
    let listener = listen_for_host().unwrap_or_else(|error| give_up(&error, end));
    let contact = loop {
        let (stream, _) = listener.accept().unwrap_or_else(|error| give_up(&error, end));
        if let Ok(contact) = returns::transport(stream).and_then(Contact::await_on) {
            break contact;
        }
    };
    contact.require(supply_files(&contact.setup), end);
    contact.serve(Habits { returns: Some(listener), settle: || (), end })
}

/// Reads covers from standard input, and mounts them in the container whose processes this one shares.
pub fn cover() -> ExitCode {
    let add = || {
        let wanted: Vec<Cover> = frame::read(io::stdin())?;
        let mounts = File::open("/proc/1/ns/mnt").during("find the sandbox")?;
        covers::add_within(&mounts.into(), &wanted, None).map_err(io::Error::other)
    };
    let outcome = add().map_err(|error| error.to_string());
    let answered = frame::write(io::stdout(), &outcome).and_then(|()| io::stdout().flush());
    ExitCode::from(u8::from(answered.is_err()))
}

/// Joins standard input and output to the running guest, for a host that can only start commands.
pub fn attach() -> ExitCode {
    let join = || {
        let guest = TcpStream::connect((Ipv4Addr::LOCALHOST, CHANNEL_PORT))?;
        guest.set_nodelay(true)?;
        let ((input, output), writer) = (standard_streams()?, guest.try_clone()?);
        thread::spawn(move || std::process::exit(copy(input, writer).is_err().into()));
        copy(guest, output)
    };
    ExitCode::from(u8::from(join().is_err()))
}

fn standard_streams() -> io::Result<(File, File)> {
    let (input, output) = (io::stdin(), io::stdout());
    Ok((input.as_fd().try_clone_to_owned()?.into(), output.as_fd().try_clone_to_owned()?.into()))
}

/// Some versions of OpenShell never start a sandbox again once its command has ended.
fn wait_to_be_stopped() -> ! {
    groups::signal_all(Signal::KILL);
    loop {
        thread::park();
    }
}

/// Writes the generated files. The agent has our id, so only Landlock can protect that.
fn supply_files(setup: &Setup) -> io::Result<()> {
    let (protected, in_home): (Vec<_>, Vec<_>) =
        setup.files.iter().cloned().partition(|(path, _)| path.starts_with(GENERATED_DIR));
    for earlier in fs::read_dir(GENERATED_DIR)? {
        crate::tree::remove(&earlier?.path())?;
    }
    write_files(&protected)?;
    let write = AccessFs::from_write(ABI::V3);
    let restrict = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(write)?
            .create()?
            .add_rules(path_beneath_rules(WRITABLE_DIRS, write))?
            .restrict_self()
    };
    restrict().during("protect the settings, which takes Landlock (Linux 6.2) there")?;
    // Only now, as the agent may have left links there. If it has wrecked the place, it goes without.
    let _ = write_files(&in_home);
    Ok(())
}
