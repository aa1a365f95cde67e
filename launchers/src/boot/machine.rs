//! The guest as a virtual machine's first process.
//!
//! It stays root, to put the disk away at the end. The sandbox's init is its child, in a process
//! namespace of its own, and has the agent's id and nothing more.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{chown, chroot, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::mount::{self, MountFlags};
use rustix::process::{self, Gid, Resource, Rlimit, Uid, WaitOptions};
use rustix::system::{self, RebootCommand};
use rustix::thread::{self, UnshareFlags};

use super::{Contact, During, Habits, give_up, write_files};
use crate::channel::Transport;
use crate::channel::greeting::Setup;
use crate::layout::{HOME, MODULES_DIR, USER_ID};
use crate::room::syscall_filter;
use crate::sys;
use crate::sys::process::FreshProcess;

/// In the order of QEMU's arguments.
const IMAGE_DISK: &str = "/dev/vda";
const HOME_DISK: &str = "/dev/vdb";
const PORT_PATIENCE: Duration = Duration::from_secs(30);
const MAX_OPEN_FILES: u64 = 1 << 20;

const SAFE: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
const SETTINGS: [(&str, &str); 4] = [
    // The agent has no capability, and this network is its own.
    ("net/ipv4/ip_unprivileged_port_start", "0"),
    // A machine that is killed loses about a second of what a running command wrote.
    ("vm/dirty_expire_centisecs", "50"),
    ("vm/dirty_writeback_centisecs", "50"),
    ("kernel/dmesg_restrict", "1"),
];
const LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

pub fn main() -> ! {
    // Anywhere else, it would mount over a real system and restart it.
    if !process::getpid().is_init() {
        give_up(&io::Error::other("it is not the first process"), || std::process::exit(2));
    }
    let reached = FreshProcess::claim().and_then(|process| {
        attach("devtmpfs", "devtmpfs", "/dev", MountFlags::NOSUID, "")?;
        let tuned = load_modules(tune_kernel)?;
        let ((contact, image), home) = side_by_side(|| (reach_host(), mount_image()), mount_home)?;
        Ok((process, contact?, tuned.and(image).and(home)))
    });
    let (process, contact, prepared) = reached.unwrap_or_else(|error| give_up(&error, power_off));
    let forked = prepared.and_then(|()| {
        enter_image(&contact.setup)?;
        system::sethostname(contact.setup.hostname.as_bytes())?;
        sys::clock::set(contact.setup.now).during("set the clock")?;
        process.unshare(UnshareFlags::NEWPID)?;
        process.fork()
    });
    if let Some(init) = contact.require(forked, power_off) {
        let _ = process::waitpid(Some(init), WaitOptions::empty());
        power_off();
    }
    let end = || std::process::exit(0);
    contact.require(become_agent(), end);
    contact.serve(Habits { returns: None, settle: rustix::fs::sync, end })
}

/// The kernel checks each module's signature, which takes long enough to be worth a second processor.
/// That one has the less to load, and does `meanwhile` too.
fn load_modules(meanwhile: fn() -> io::Result<()>) -> io::Result<io::Result<()>> {
    let load = |module: &PathBuf| {
        let loaded = system::finit_module(File::open(module)?, c"", 0);
        loaded.during(format_args!("load {}", module.display()))
    };
    let mut devices = entries(MODULES_DIR)?;
    devices.sort();
    let port = devices.iter().position(|it| it.to_string_lossy().ends_with("-virtio_console"));
    let mut others = devices.split_off(port.map_or(0, |index| index + 1));
    let try_all = |modules: &mut Vec<_>| modules.retain(|module| load(module).is_err());
    let beside = || {
        let done = meanwhile();
        try_all(&mut others);
        done
    };
    let ((), done) = side_by_side(|| try_all(&mut devices), beside)?;
    // One that is left needs one from the other list, or fails again.
    devices.iter().chain(&others).try_for_each(load).map(|()| done)
}

fn reach_host() -> io::Result<Contact> {
    // The driver makes the port once QEMU has told it of one, and gives no other sign.
    let is_port = |path: &PathBuf| path.to_string_lossy().starts_with("/dev/vport");
    let deadline = Instant::now() + PORT_PATIENCE;
    while Instant::now() < deadline {
        let port = entries("/dev")?.into_iter().find(is_port);
        if let Some(Ok(port)) = port.map(|port| File::options().read(true).write(true).open(port)) {
            return Contact::await_on(Transport::lifelong(port));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other("the kernel has no driver for virtio-serial"))
}

fn mount_home() -> io::Result<()> {
    attach("ext4", HOME_DISK, "/disk", SAFE | MountFlags::NOATIME, "commit=1,noinit_itable")?;
    fs::create_dir_all("/disk/home")?;
    chown("/disk/home", Some(USER_ID), Some(USER_ID))
}

fn mount_image() -> io::Result<()> {
    attach("erofs", IMAGE_DISK, "/image", SAFE | MountFlags::RDONLY, "")?;
    attach("tmpfs", "tmpfs", "/top", SAFE, "mode=755")?;
    ["/top/files", "/top/work"].iter().try_for_each(fs::create_dir_all)?;
    let layers = "lowerdir=/image,upperdir=/top/files,workdir=/top/work";
    attach("overlay", "overlay", "/new", SAFE, layers)
}

/// The root is the image, topped by the generated files, and read-only.
fn enter_image(setup: &Setup) -> io::Result<()> {
    // The image may have links in these places, which would lead out of it.
    for folder in ["/dev", "/proc", HOME].map(|folder| format!("/new{folder}")) {
        crate::tree::remove(folder.as_ref())?;
        fs::create_dir(folder)?;
    }
    mount::mount_bind("/disk/home", format!("/new{HOME}")).during("mount the home")?;
    mount::mount_move("/dev", "/new/dev").during("move /dev")?;
    std::env::set_current_dir("/new")?;
    mount::mount_move(".", "/").during("enter the image")?;
    chroot(".")?;

    write_files(&setup.files)?;
    attach("sysfs", "sysfs", "/sys", SAFE | MountFlags::RDONLY, "")?;
    attach("devpts", "devpts", "/dev/pts", MountFlags::NOSUID, "ptmxmode=666,mode=620")?;
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        attach("tmpfs", "tmpfs", folder, SAFE, "mode=1777")?;
    }
    LINKS.iter().try_for_each(|(link, target)| symlink(target, link))?;
    mount::mount_remount("/", SAFE | MountFlags::RDONLY, "").during("make the root read-only")
}

fn tune_kernel() -> io::Result<()> {
    attach("proc", "proc", "/proc", SAFE, "")?;
    sys::network::raise_loopback().during("set up the loopback network")?;
    for (name, value) in SETTINGS {
        fs::write(format!("/proc/sys/{name}"), value).during(format_args!("set {name}"))?;
    }
    let files = Rlimit { current: Some(MAX_OPEN_FILES), maximum: Some(MAX_OPEN_FILES) };
    Ok(process::setrlimit(Resource::Nofile, files)?)
}

fn become_agent() -> io::Result<()> {
    // Only now does it show the new namespace.
    attach("proc", "proc", "/proc", SAFE, "")?;
    let (user, group) = (Uid::from_raw(USER_ID), Gid::from_raw(USER_ID));
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    // Leaving root takes every capability with it.
    thread::set_thread_res_uid(user, user, user)?;
    thread::set_no_new_privs(true)?;
    syscall_filter::install(false).during("filter system calls")
}

/// QEMU is told to exit where the machine would restart.
fn power_off() -> ! {
    // This writes the journal out, so that the next start has none to replay.
    let _ = mount::mount_remount(HOME, MountFlags::RDONLY, "");
    rustix::fs::sync();
    let _ = system::reboot(RebootCommand::Restart);
    std::process::exit(1)
}

/// The second thread is gone when this returns, so the process can still fork.
fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> A,
    beside: impl FnOnce() -> B + Send,
) -> io::Result<(A, B)> {
    std::thread::scope(|scope| {
        let other = std::thread::Builder::new().spawn_scoped(scope, beside)?;
        Ok((here(), other.join().map_err(|_| io::Error::other("a thread failed"))?))
    })
}

fn attach(kind: &str, source: &str, target: &str, flags: MountFlags, data: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    let data = CString::new(data)?;
    let mounted = mount::mount(source, target, kind, flags, data.as_c_str());
    mounted.during(format_args!("mount {source} ({kind}) at {target}"))
}

fn entries(folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
