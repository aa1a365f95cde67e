//! Describes a sandbox's container.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::models::{Mount, MountBindOptions, MountType};
use launchers::layout::{self, HOME, USER_ID};
use launchers::wire::Cover;
use rustix::process::{getegid, geteuid};

use super::Place;
use super::covers::is_for_engine;
use super::engine::Traits;
use crate::home::create_private_dir;
use crate::sandbox::drivers::error::Result;
use crate::sandbox::drivers::{Room, UNPRIVILEGED_ID, generated, guest_command};
use crate::sandbox::toolchains::CACHE_FOLDER;
use crate::sandbox::{Options, limits};

const CPU_PERIOD_MICROSECONDS: i64 = 100_000;
const SCRATCH: &str = "rw,exec,nosuid,nodev,mode=1777";

/// The agent's user and group in the container.
pub fn agent_ids(room: &Room, traits: &Traits) -> io::Result<(u32, u32)> {
    Ok(if !traits.shares_files {
        (USER_ID, USER_ID)
    } else if traits.maps_root_to_user {
        (0, 0)
    } else if !geteuid().is_root() {
        (geteuid().as_raw(), getegid().as_raw())
    } else if room.record.resolved.is_copy {
        (UNPRIVILEGED_ID, UNPRIVILEGED_ID)
    } else {
        let project = fs_err::metadata(&room.record.project)?;
        (project.uid(), project.gid())
    })
}

pub fn describe(
    room: &Room,
    place: &Place,
    traits: &Traits,
    image: String,
    (user, group): (u32, u32),
) -> Result<ContainerCreateBody> {
    let Options { cpu, memory, .. } = room.record.options;
    let usable = memory.map_or(traits.memory_bytes, |limit| limit.bytes.min(traits.memory_bytes));
    let sized = |(folder, share): (&str, u64)| {
        (folder.into(), format!("{SCRATCH},size={}", usable / share))
    };
    let scratch = HashMap::from(limits::SCRATCH.map(sized));
    let memory = memory.map(|limit| limit.bytes.cast_signed());
    let mounts = match &place.volume {
        None => shared_folders(room, (user, group))?,
        Some(volume) => {
            vec![Mount {
                typ: Some(MountType::VOLUME),
                ..bind(volume.as_ref(), HOME.as_ref(), true)
            }]
        }
    };
    let mut security = vec!["no-new-privileges".to_owned()];
    // The alternative is to relabel the user's project.
    security.extend((traits.has_selinux && traits.shares_files).then(|| "label=disable".into()));
    let host_config = HostConfig {
        security_opt: Some(security),
        pids_limit: traits.can_limit_processes.then_some(limits::MAX_TASKS.cast_signed()),
        memory,
        // It counts memory and swap together.
        memory_swap: memory,
        cpu_period: cpu.map(|_| CPU_PERIOD_MICROSECONDS),
        cpu_quota: cpu.map(|cpu| i64::from(cpu.thousandths) * CPU_PERIOD_MICROSECONDS / 1000),
        mounts: Some(mounts),
        tmpfs: Some(scratch),
        sysctls: Some(pairs([("net.ipv4.ip_unprivileged_port_start", "0")])),
        extra_hosts: place.volume.as_ref().map(|_| vec![format!("{}:127.0.0.1", room.record.name)]),
        ..confined()
    };
    Ok(ContainerCreateBody {
        image: Some(image),
        entrypoint: Some(guest_command(layout::DOCKER_ROLE)),
        hostname: Some(room.record.name.to_string()),
        user: Some(format!("{user}:{group}")),
        labels: Some(pairs([("defenseclaw.sandbox", room.record.name.as_str())])),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        open_stdin: Some(true),
        // So that the guest sees the end of a host that has gone.
        stdin_once: Some(true),
        host_config: Some(host_config),
        ..ContainerCreateBody::default()
    })
}

/// What every container of ours has.
pub fn confined() -> HostConfig {
    HostConfig {
        network_mode: Some("none".into()),
        cap_drop: Some(vec!["ALL".into()]),
        readonly_rootfs: Some(true),
        // The guest is the first process, whatever the engine's default.
        init: Some(false),
        // Its output is for us alone.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        auto_remove: Some(true),
        ..HostConfig::default()
    }
}

/// Only files and folders are mounted, so an engine in a virtual machine does as well as any.
fn shared_folders(room: &Room, (user, group): (u32, u32)) -> Result<Vec<Mount>> {
    let (home, record) = (room.folder.agent_home(), room.record);
    if geteuid().is_root() {
        fs_err::os::unix::fs::lchown(&home, Some(user), Some(group))?;
    }
    let mut mounts = vec![bind(&home, HOME.as_ref(), true)];
    // Root's agents have different ids under different drivers, so they could not share one.
    if let Some(cache) = record.resolved.toolchains.cache.as_ref().filter(|_| !geteuid().is_root())
    {
        create_private_dir(cache)?;
        // The engine would make it root's.
        create_private_dir(&home.join(Path::new(CACHE_FOLDER).file_name().unwrap_or_default()))?;
        mounts.push(bind(cache, CACHE_FOLDER.as_ref(), true));
    }
    mounts.extend(record.options.context.iter().map(|folder| bind(folder, folder, false)));
    if !record.resolved.is_copy {
        mounts.push(bind(&record.project, &record.project, true));
    }

    mounts.extend(covers(&room.shield.covers));

    let mut files: BTreeMap<PathBuf, String> = generated::files(room)?.into_iter().collect();
    files.extend(layout::system_files(user, group).map(|(path, text)| (path.into(), text)));
    let folder = room.folder.path().join("generated");
    launchers::tree::remove(&folder)?;
    create_private_dir(&folder)?;
    for (index, (path, text)) in
        files.iter().filter(|file| !generated::is_in_image(file.0, file.1)).enumerate()
    {
        let source = folder.join(index.to_string());
        fs_err::write(&source, text)?;
        fs_err::set_permissions(&source, std::fs::Permissions::from_mode(0o644))?;
        mounts.push(bind(&source, path, false));
    }
    Ok(mounts)
}

/// An engine takes one mount for each place, and orders them by depth itself.
fn covers(covers: &[Cover]) -> Vec<Mount> {
    let covers = covers.iter().filter(|cover| is_for_engine(cover));
    let last: BTreeMap<_, _> = covers.map(|cover| (Path::new(&cover.target), cover)).collect();
    let mount = |(target, cover): (&Path, &Cover)| {
        bind(cover.source.as_ref().map_or(target, Path::new), target, cover.writable)
    };
    last.into_iter().map(mount).collect()
}

pub fn bind(source: &Path, target: &Path, writable: bool) -> Mount {
    // Before version 25, Docker leaves what is mounted beneath a read-only folder writable.
    let alone = || MountBindOptions { non_recursive: Some(true), ..MountBindOptions::default() };
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into()),
        target: Some(target.to_string_lossy().into()),
        read_only: Some(!writable),
        bind_options: (!writable).then(alone),
        ..Mount::default()
    }
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> HashMap<String, String> {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}
