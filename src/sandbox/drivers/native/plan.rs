//! Lists everything that a native sandbox contains.

use std::path::Path;

use launchers::layout::{HOME, OUTSIDE_GIT_DIR};
use launchers::room::plan::{Additions, Mount, Plan, Source};

use super::{NativeError, host_base, host_id, lent};
use crate::image::{Base, Image};
use crate::sandbox::drivers::generated;
use crate::sandbox::limits::{self, Memory};
use crate::sandbox::{Folder, Record, door};
use crate::workspace::shield::Shield;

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

pub fn make(folder: &Folder, record: &Record, image: &Image) -> Result<Plan, NativeError> {
    let mut plan = Plan {
        hostname: record.name.to_string(),
        host_id: host_id(),
        project: (!record.resolved.is_copy).then(|| record.project.clone()),
        layers: image.layers.clone(),
        files: generated::of_record(&folder.home, record)?,
        links: LINKS.iter().map(|&(link, target)| (link.into(), target.into())).collect(),
        mounts: Vec::new(),
        door: door::FILE.into(),
        host_ports: record.options.host_ports.clone(),
        max_tasks: limits::MAX_TASKS,
    };
    if image.base == Base::Host {
        host_base::add(&mut plan, folder.home.root())?;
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
    mount(Source::Home(folder.agent_home()), HOME.as_ref());
    for Mount { source, target } in lent::mounts(folder, record)? {
        mount(source, &target);
    }
    if !record.resolved.is_copy {
        mount(Source::Project(record.project.clone()), &record.project);
    }
    Ok(plan)
}

pub fn additions(Shield { files, covers, .. }: &Shield) -> Additions {
    let outside = covers.iter().filter(|cover| cover.target == OUTSIDE_GIT_DIR);
    let folders = outside.map(|cover| cover.target.clone().into()).collect();
    Additions { files: files.clone(), folders, covers: covers.clone() }
}

fn usable_memory(limit: Option<Memory>) -> u64 {
    let machine = rustix::system::sysinfo();
    let installed = machine.totalram.saturating_mul(machine.mem_unit.into());
    limit.map_or(installed, |limit| limit.bytes.min(installed))
}
