//! Finds a process's control group among the mounted hierarchies. See cgroups(7).

use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq)]
pub struct Place {
    pub version: Version,
    pub folder: PathBuf,
}

impl Place {
    /// The group in which `controller` governs `process`, a name in `/proc`.
    pub fn of(process: &str, controller: &str) -> io::Result<Self> {
        let memberships = fs_err::read_to_string(format!("/proc/{process}/cgroup"))?;
        let mounts = fs_err::read("/proc/self/mountinfo")?;
        let found = Self::find(&memberships, &String::from_utf8_lossy(&mounts), controller);
        found.ok_or_else(|| io::Error::other("no cgroup file system is mounted for it"))
    }

    fn find(memberships: &str, mounts: &str, controller: &str) -> Option<Self> {
        let lists_it = |list: &str| list.split(',').any(|name| name == controller);
        let groups = || memberships.lines().filter_map(|it| it.split_once(':')?.1.split_once(':'));
        // A controller that a version 1 hierarchy has is missing from the unified one.
        let (version, group) = match groups().find(|(controllers, _)| lists_it(controllers)) {
            Some((_, group)) => (Version::One, group),
            None => (Version::Two, groups().find(|(controllers, _)| controllers.is_empty())?.1),
        };
        mounts.lines().find_map(|line| {
            let (mount, file_system) = line.split_once(" - ")?;
            let is_it = match (version, file_system.split(' ').collect::<Vec<_>>().as_slice()) {
                (Version::One, ["cgroup", _, options]) => lists_it(options),
                (Version::Two, ["cgroup2", ..]) => true,
                _ => false,
            };
            // In a container, the mount shows only a part of the hierarchy.
            let mut fields = mount.split(' ').skip(3);
            let rest = Path::new(group).strip_prefix(fields.next()?).ok().filter(|_| is_it)?;
            Some(Self { version, folder: Path::new(fields.next()?).join(rest) })
        })
    }

    /// The group below which a new one would have `controller`.
    pub fn parent_for(&self, controller: &str) -> io::Result<&Path> {
        const CONTROL: &str = "cgroup.subtree_control";
        let hands_down = |group: &&Path| {
            let enabled = std::fs::read_to_string(group.join(CONTROL)).unwrap_or_default();
            enabled.split_whitespace().any(|name| name == controller)
        };
        if self.version == Version::One {
            return Ok(&self.folder);
        }
        // In version 2 only the root can have both processes and children, so elsewhere the new
        // group goes beside ours.
        if !self.folder.join("cgroup.type").exists() {
            fs_err::write(self.folder.join(CONTROL), format!("+{controller}"))?;
        }
        self.folder.ancestors().take(2).find(hands_down).ok_or_else(|| {
            let group = self.folder.display();
            io::Error::other(format!("the cgroup {group} has not been given that controller"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
        30 20 0:25 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw,nsdelegate\n\
        31 20 0:26 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
        32 20 0:27 /docker/a /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";

    #[test]
    fn each_controller_is_found_in_the_hierarchy_that_has_it() {
        let memberships = "3:cpuset:/\n2:cpu,cpuacct:/docker/a/b\n0::/user.slice/x:y.scope\n";
        let place = |version, folder: &str| Some(Place { version, folder: folder.into() });
        assert_eq!(
            Place::find(memberships, MOUNTS, "cpu"),
            place(Version::One, "/sys/fs/cgroup/cpu,cpuacct/b")
        );
        assert_eq!(
            Place::find(memberships, MOUNTS, "memory"),
            place(Version::Two, "/sys/fs/cgroup/unified/user.slice/x:y.scope")
        );
        assert_eq!(Place::find("4:memory:/\n", MOUNTS, "memory"), None);
    }
}
