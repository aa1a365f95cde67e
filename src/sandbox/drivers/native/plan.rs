//! Lists everything that a native sandbox contains.

use std::path::Path;

use launchers::layout::{HOME, OUTSIDE_GIT_DIR};
use launchers::room::plan::{Mount, Plan, Source};

use super::{NativeError, host_base, lent};
use crate::image::Base;
use crate::sandbox::door;
use crate::sandbox::drivers::{Room, generated};
use crate::sandbox::limits::{self, Memory};

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/etc/mtab", "/proc/self/mounts"),
];
/// Runtimes size their thread pools by it.
const CPU_TOPOLOGY: &str = "/sys/devices/system/cpu";
/// Lists the user's keys, whatever the namespace.
const KEY_LIST: &str = "/proc/keys";

pub fn make(room: &Room) -> Result<Plan, NativeError> {
    let record = room.record;
    let mut plan = Plan {
        layers: room.image.layers.clone(),
        files: generated::files(room)?,
        links: LINKS.iter().map(|&(link, target)| (link.into(), target.into())).collect(),
        mounts: Vec::new(),
        covers: room.shield.covers.clone(),
        door: door::FILE.into(),
        host_ports: record.options.host_ports.clone(),
        max_tasks: limits::MAX_TASKS,
    };
    if room.image.base == Base::Host {
        host_base::add(&mut plan, room.home.root())?;
        plan.links.extend(record.resolved.toolchains.links.clone());
    }

    let mut mount =
        |source, target: &Path| plan.mounts.push(Mount { source, target: target.into() });
    mount(Source::Processes, "/proc".as_ref());
    if Path::new(KEY_LIST).exists() {
        mount(Source::Device("/dev/null".into()), KEY_LIST.as_ref());
    }
    if Path::new(CPU_TOPOLOGY).exists() {
        mount(Source::ReadOnly(CPU_TOPOLOGY.into()), CPU_TOPOLOGY.as_ref());
    }
    DEVICES.iter().for_each(|device| mount(Source::Device(device.into()), device.as_ref()));
    mount(Source::Terminals, "/dev/pts".as_ref());
    let memory = usable_memory(record.options.memory);
    for (folder, share) in limits::SCRATCH {
        mount(Source::Scratch { bytes: memory / share }, folder.as_ref());
    }
    mount(Source::Home(room.folder.agent_home()), HOME.as_ref());
    for Mount { source, target } in lent::mounts(room)? {
        mount(source, &target);
    }
    if !record.resolved.is_copy {
        mount(Source::Project(record.project.clone()), &record.project);
    }
    if room.shield.covers.iter().any(|cover| cover.target == OUTSIDE_GIT_DIR) {
        mount(Source::Empty, OUTSIDE_GIT_DIR.as_ref());
    }
    Ok(plan)
}

fn usable_memory(limit: Option<Memory>) -> u64 {
    let machine = rustix::system::sysinfo();
    let installed = machine.totalram.saturating_mul(machine.mem_unit.into());
    limit.map_or(installed, |limit| limit.bytes.min(installed))
}
