//! Makes the plan's files and mounts the only ones that this process can reach.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::covers;
use super::identity::Identity;
use super::plan::{Additions, During, Failure, Outcome, Plan, Source, Step};
use crate::sys;

const NO_SETUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(super) const WRITABLE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(super) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A device on a read-only mount can be written; only its node cannot be changed.
const DEVICE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// The plan's mounts, none of them attached yet.
pub struct Parts {
    sources: Vec<OwnedFd>,
    /// Holds the layer that tops the image, with the plan's files and mount points.
    scaffold: OwnedFd,
}

impl Parts {
    pub fn gather(plan: &Plan, identity: &Identity) -> Result<Self, Failure> {
        // Otherwise our mounts would appear on the host, and the host's later ones here.
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount::mount_change("/", private).during(Step::Namespaces)?;

        // Sources are host paths, so each is opened while the host is still in view.
        let sources = plan
            .mounts
            .iter()
            .map(|mount| open_source(&mount.source, &mount.target, identity))
            .collect::<Result<Vec<_>, _>>()?;
        let scaffold = make_scaffold(plan, &sources).during(Step::Root)?;
        Ok(Self { sources, scaffold })
    }

    pub fn assemble(self, plan: &Plan, additions: &Additions, identity: &Identity) -> Outcome {
        let cover_sources = covers::open_sources(&additions.covers, identity.project_map())?;
        enter_root(&self.scaffold, plan, additions).during(Step::Root)?;

        // Targets are resolved only now, so that no link in the image can lead back to the host.
        for (mount, source) in plan.mounts.iter().zip(self.sources) {
            let attached = match attach(&source, &mount.target) {
                // The target is inside an earlier mount, as a project under /tmp is.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    create_mount_point(&source, &mount.target)
                        .and_then(|()| attach(&source, &mount.target))
                }
                result => result,
            };
            attached.during(Step::Mount(mount.target.clone()))?;
        }
        for (path, target) in plan.links.iter().filter(|(path, _)| path.symlink_metadata().is_err())
        {
            // A mount has covered it. If that one is read-only, it stays so.
            let _ = with_parents(path, |path| std::os::unix::fs::symlink(target, path));
        }
        covers::attach_all(&additions.covers, cover_sources)
    }
}

/// A mount that is not attached anywhere yet.
fn open_source(source: &Source, target: &Path, identity: &Identity) -> Result<OwnedFd, Failure> {
    let opened = match source {
        Source::ReadOnly(path) => bind(path, READ_ONLY),
        Source::Lent(path) => lend(path, identity),
        Source::Device(path) => bind(path, DEVICE),
        Source::Home(path) | Source::Project(path) => bind(path, WRITABLE),
        Source::Merged(folders) => merge(folders),
        Source::Empty => create("tmpfs", &[("mode", "755")], READ_ONLY),
        Source::Scratch { bytes } => {
            // Empty files take memory too.
            let [size, files] = [*bytes, (bytes / 8192).max(1024)].map(|limit| limit.to_string());
            create("tmpfs", &[("mode", "1777"), ("size", &size), ("nr_inodes", &files)], WRITABLE)
        }
        Source::Processes => create("proc", &[], WRITABLE),
        Source::Terminals => create("devpts", &[("ptmxmode", "666"), ("mode", "620")], NO_SETUID),
    };
    let opened = opened.during(Step::Mount(target.into()))?;
    if let (Source::Project(path), Some(map)) = (source, identity.project_map()) {
        let mapped = sys::mounts::restrict(opened.as_fd(), WRITABLE, Some(map.as_fd()));
        mapped.during(Step::ProjectOwner(path.clone()))?;
    }
    Ok(opened)
}

fn make_scaffold(plan: &Plan, sources: &[OwnedFd]) -> io::Result<OwnedFd> {
    let (working_folder, scaffold) =
        (File::open(".")?, create("tmpfs", &[("mode", "755")], WRITABLE)?);
    rustix::process::fchdir(&scaffold)?;
    fs::create_dir("top")?;
    fs::create_dir("root")?;
    write_in_top(&plan.files)?;
    for (path, target) in &plan.links {
        create_in_top(path, |path| std::os::unix::fs::symlink(target, path))?;
    }
    for (mount, source) in plan.mounts.iter().zip(sources) {
        create_in_top(&mount.target, |path| create_mount_point(source, path))?;
    }
    rustix::process::fchdir(working_folder)?;
    Ok(scaffold)
}

/// Pivots into the image, topped by the scaffold's layer.
fn enter_root(scaffold: &OwnedFd, plan: &Plan, additions: &Additions) -> io::Result<()> {
    // Older kernels merge only attached folders. The working folder has served, so it is covered.
    attach(scaffold, Path::new("."))?;
    rustix::process::fchdir(scaffold)?;
    write_in_top(&additions.files)?;
    for folder in &additions.folders {
        create_in_top(folder, |path| fs::create_dir_all(path))?;
    }

    let layers: Vec<_> = [PathBuf::from("top")].into_iter().chain(plan.layers.clone()).collect();
    attach(&merge(&layers)?, Path::new("root"))?;
    std::env::set_current_dir("root")?;
    // This stacks the old root on the new one, from where it is detached: see pivot_root(2).
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

fn write_in_top(files: &[(PathBuf, String)]) -> io::Result<()> {
    files.iter().try_for_each(|(path, contents)| {
        // A skill's scripts are run as programs.
        let mode = if contents.starts_with("#!") { 0o755 } else { 0o644 };
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(mode);
        create_in_top(path, |path| options.open(path)?.write_all(contents.as_bytes()))
    })
}

fn create_in_top(path: &Path, create: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    with_parents(&Path::new("top").join(path.strip_prefix("/").unwrap_or(path)), create)
}

fn create_mount_point(source: &OwnedFd, path: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode).is_dir() {
        return fs::create_dir_all(path);
    }
    with_parents(path, |path| File::create(path).map(drop))
}

fn with_parents(path: &Path, create: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    match (create(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent)?;
            create(path)
        }
        (result, _) => result,
    }
}

fn bind(path: &Path, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let copy = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, path, copy)?;
    sys::mounts::restrict(tree.as_fd(), flags, None)?;
    Ok(tree)
}

fn lend(path: &Path, identity: &Identity) -> io::Result<OwnedFd> {
    let tree = bind(path, READ_ONLY)?;
    if let Some(map) = identity.project_map() {
        // Where the file system cannot map ids, the agent reads what every account can.
        let _ = sys::mounts::restrict(tree.as_fd(), READ_ONLY, Some(map.as_fd()));
    }
    Ok(tree)
}

fn merge(folders: &[PathBuf]) -> io::Result<OwnedFd> {
    // By descriptor, because the option's own syntax gives meaning to `:`, `,` and `\` in a path.
    let open = folders.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    let paths: Vec<_> = open.iter().map(|f| format!("/proc/self/fd/{}", f.as_raw_fd())).collect();
    create("overlay", &[("lowerdir", &paths.join(":"))], READ_ONLY)
}

fn create(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", kind)?;
    for (key, value) in options {
        mount::fsconfig_set_string(&context, *key, *value)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

fn attach(source: &OwnedFd, target: &Path) -> io::Result<()> {
    Ok(mount::move_mount(source, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
