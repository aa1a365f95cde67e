//! Who the agent is, inside and on the host.
//!
//! An ordinary user has one id, so the agent has it too, and the user namespace comes first: it
//! grants the right to build the rest. Root builds the sandbox as itself, and only then enters a
//! user namespace in which the agent is an unprivileged host id.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Uid, WaitOptions, getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, LinkNameSpaceType, UnshareFlags};

use super::plan::{During, Failure, Plan, Step};
use crate::layout::USER_ID;
use crate::sys::process::FreshProcess;

pub enum Identity {
    Caller,
    Unprivileged { agent_namespace: OwnedFd, project_map: Option<OwnedFd> },
}

impl Identity {
    pub fn prepare(process: &FreshProcess, plan: &Plan) -> Result<Self, Failure> {
        let Some(host_id) = plan.host_id else {
            let (user, group) = (geteuid().as_raw(), getegid().as_raw());
            process.unshare(UnshareFlags::NEWUSER).during(Step::Namespaces)?;
            fs::write("/proc/self/setgroups", "deny").during(Step::UserMap)?;
            let (users, groups) = (format!("{USER_ID} {user} 1"), format!("{USER_ID} {group} 1"));
            write_maps("self", &users, &groups).during(Step::UserMap)?;
            return Ok(Self::Caller);
        };

        let project = plan.project.as_ref();
        // Root is mapped so that its files show as root's. Nothing inside can become it.
        let agent = format!("0 0 1\n{USER_ID} {host_id} 1");
        Ok(Self::Unprivileged {
            agent_namespace: user_namespace(process, &agent, &agent)?,
            project_map: project.map(|path| owner_map(process, path, host_id)).transpose()?,
        })
    }

    /// The namespace that translates the project's owner to the agent, if they differ.
    pub fn project_map(&self) -> Option<&OwnedFd> {
        match self {
            Self::Caller => None,
            Self::Unprivileged { project_map, .. } => project_map.as_ref(),
        }
    }

    /// Gives up every privilege, for good.
    pub fn become_agent(self) -> io::Result<()> {
        if let Self::Unprivileged { agent_namespace, .. } = &self {
            let kind = Some(LinkNameSpaceType::User);
            thread::move_into_link_name_space(agent_namespace.as_fd(), kind)?;
        }
        // After entering the namespace, which fills this set again.
        for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
            match thread::remove_capability_from_bounding_set(capability) {
                // Past the last one that this kernel knows.
                Err(Errno::INVAL) => break,
                result => result?,
            }
        }
        if matches!(self, Self::Unprivileged { .. }) {
            let (user, group) = (Uid::from_raw(USER_ID), Gid::from_raw(USER_ID));
            thread::set_thread_groups(&[])?;
            thread::set_thread_res_gid(group, group, group)?;
            thread::set_thread_res_uid(user, user, user)?;
        }
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, sets)?;
        thread::set_no_new_privs(true)?;
        // The agent shares init's id. This keeps it out of init's memory and open files.
        Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
    }
}

/// A namespace through which the files of `project`'s owner are `host_id`'s.
pub fn owner_map(process: &FreshProcess, project: &Path, host_id: u32) -> Result<OwnedFd, Failure> {
    let owner = fs::metadata(project).during(Step::Mount(project.into()))?;
    let [users, groups] = [owner.uid(), owner.gid()].map(|id| format!("{id} {host_id} 1"));
    user_namespace(process, &users, &groups)
}

fn write_maps(process: &str, users: &str, groups: &str) -> io::Result<()> {
    fs::write(format!("/proc/{process}/uid_map"), users)?;
    fs::write(format!("/proc/{process}/gid_map"), groups)
}

/// A new user namespace with these maps. Only a process can make one, so a child lives in it until
/// we hold it open.
fn user_namespace(process: &FreshProcess, users: &str, groups: &str) -> Result<OwnedFd, Failure> {
    let (mut ours, mut theirs) = UnixStream::pair().during(Step::Start)?;
    let Some(child) = process.fork().during(Step::Start)? else {
        drop(ours);
        let entered = process.unshare(UnshareFlags::NEWUSER);
        let errno = entered.err().and_then(|error| error.raw_os_error()).unwrap_or(0);
        let _ = theirs.write_all(&errno.to_ne_bytes()).and_then(|()| theirs.read(&mut [0]));
        std::process::exit(0);
    };
    drop(theirs);

    let mut errno = [0; 4];
    ours.read_exact(&mut errno).during(Step::Namespaces)?;
    if errno != [0; 4] {
        let refusal = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        return Err(refusal).during(Step::Namespaces);
    }
    let id = child.as_raw_nonzero().to_string();
    write_maps(&id, users, groups).during(Step::UserMap)?;
    let namespace = File::open(format!("/proc/{id}/ns/user")).during(Step::UserMap)?;
    drop(ours);
    rustix::process::waitpid(Some(child), WaitOptions::empty()).during(Step::Start)?;
    Ok(namespace.into())
}
