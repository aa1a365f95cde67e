//! Builds a native sandbox around this process, and then becomes its init.
//!
//! The host starts it in the sandbox's state folder, with a socket on standard input that carries
//! the [`Plan`] and [`Additions`] in and the [`Outcome`] out, and then serves as the first request's stream.

pub mod covers;
mod filesystem;
mod identity;
pub mod janitor;
mod landlock_rules;
pub mod plan;
mod restraints;
pub(crate) mod syscall_filter;

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;

use rustix::fs::Mode;
use rustix::process::umask;
use rustix::thread::UnshareFlags;

use self::filesystem::Parts;
use self::identity::Identity;
use self::plan::{Additions, During, Failure, Outcome, Plan, Step};
use crate::init::{self, Sockets};
use crate::sys::process::FreshProcess;
use crate::wire::frame;
use crate::{report, sys};

pub const ROLE: &str = "room";

pub fn main() -> ExitCode {
    let opened = FreshProcess::claim().and_then(|process| {
        let starter = UnixStream::from(rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?);
        // The host must see the stream end when we drop it.
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        Ok((process, starter))
    });
    let (process, starter) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            report(format_args!("cannot start the guest: {error}"));
            return ExitCode::FAILURE;
        }
    };
    match build(process, &starter) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(sockets)) => match frame::write(&starter, &Outcome::Ok(())) {
            Ok(()) => init::serve(sockets, starter),
            Err(_) => ExitCode::FAILURE,
        },
        Err(failure) => {
            let _ = frame::write(&starter, &Outcome::Err(failure));
            ExitCode::FAILURE
        }
    }
}

/// Returns twice: with the sockets in the sandbox's first process, and without in its parent.
fn build(process: FreshProcess, starter: &UnixStream) -> Result<Option<Sockets>, Failure> {
    let plan: &Plan = &frame::read(starter).during(Step::Start)?;
    sys::signals::reset();
    // The user's terminal must not reach the sandbox, nor the sandbox it.
    rustix::process::setsid().during(Step::Start)?;
    let user_umask = umask(Mode::from_raw_mode(0o022));

    restraints::volunteer_for_oom();
    let identity = Identity::prepare(&process, plan)?;
    let namespaces = UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    process.unshare(namespaces).during(Step::Namespaces)?;
    // Only a child enters the new PID namespace.
    if process.fork().during(Step::Start)?.is_some() {
        return Ok(None);
    }

    rustix::system::sethostname(plan.hostname.as_bytes()).during(Step::Namespaces)?;
    sys::network::raise_loopback().during(Step::Network)?;

    let parts = Parts::gather(plan, &identity)?;

    let additions: &Additions = &frame::read(starter).during(Step::Start)?;
    // Whoever listens is the peer that the host sees, which is how it finds init to kill it.
    let door = UnixListener::bind(&plan.door).during(Step::Start)?;
    // Until now, standard error was the lock that kept others from taking us for stopped.
    rustix::stdio::dup2_stderr(io::stdout()).during(Step::Start)?;
    parts.assemble(plan, additions, &identity)?;
    // The agent has no capability, and this network is its own.
    std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").during(Step::Network)?;

    identity.become_agent().during(Step::Privileges)?;
    restraints::limit_tasks(plan.max_tasks).during(Step::Privileges)?;
    landlock_rules::apply(plan, &additions.covers).during(Step::Landlock)?;
    syscall_filter::install(plan.host_id.is_some()).during(Step::Seccomp)?;
    umask(user_umask);
    Sockets::listen(door, &plan.host_ports).during(Step::Network).map(Some)
}
