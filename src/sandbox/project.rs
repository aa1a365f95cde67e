//! Decides whether a folder may be handed to an agent.

use std::io;
use std::path::{Component, Path, PathBuf};

use miette::Diagnostic;

/// Nothing in these is a project.
const SYSTEM_TREES: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix",
    "/proc",
    "/run",
    "/sandbox",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/lib",
    "/var/log",
    "/var/spool",
];
/// Except below these.
const SOURCE_TREES: &[&str] =
    &["/usr/src", "/usr/local/src", "/run/media", "/var/lib/jenkins/workspace"];
/// These hold projects, and everyone's.
const SHARED_FOLDERS: &[&str] = &[
    "/", "/Users", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/var", "/var/tmp",
];
/// Below the user's home: credentials, and what the user's session runs by itself.
const PRIVATE_FOLDERS: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo",
    ".claude",
    ".codex",
    ".config",
    ".defenseclaw",
    ".docker",
    ".gnupg",
    ".gradle",
    ".kiro",
    ".kube",
    ".local",
    ".m2",
    ".mozilla",
    ".password-store",
    ".ssh",
    "Library",
];

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ProjectError {
    #[error("cannot open the project folder {path}")]
    #[diagnostic(help("the project is the current folder: change to one that you can read"))]
    Missing { path: PathBuf, source: io::Error },
    #[error("the project folder {0} is now a link to {1}")]
    #[diagnostic(help("put the folder back, or make a new sandbox where it is now"))]
    Moved(PathBuf, PathBuf),
    #[error("the sandbox's project is no longer at {0}")]
    #[diagnostic(help(
        "move the folder back, or make a new sandbox where it is now with `defenseclaw sandbox run`"
    ))]
    Gone(PathBuf),
    #[error("refusing to share {path} with an agent: {why}")]
    #[diagnostic(help(
        "the project is the current folder: change to one that holds only the project"
    ))]
    Refused { path: PathBuf, why: &'static str },
}

/// The folder's real path, if it may be shared.
pub fn admit(folder: &Path, state: &Path) -> Result<PathBuf, ProjectError> {
    let missing = |source| ProjectError::Missing { path: folder.into(), source };
    let path = folder.canonicalize().map_err(missing)?;
    match objection(&path, user_home().as_deref(), state) {
        Some(why) => Err(ProjectError::Refused { path, why }),
        None => Ok(path),
    }
}

/// Checks a stored sandbox's project again. Another sandbox's agent may have put a link in its path.
pub fn readmit(project: &Path, state: &Path) -> Result<(), ProjectError> {
    if matches!(project.try_exists(), Ok(false)) {
        return Err(ProjectError::Gone(project.into()));
    }
    let path = admit(project, state)?;
    if path == project { Ok(()) } else { Err(ProjectError::Moved(project.into(), path)) }
}

/// Where an absolute path leads, unless a step on the way `is_barred`. Each link is followed by
/// hand, because one that leads into a project may be led out again by one of the agent's.
pub fn follow(path: &Path, is_barred: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    const AS_MANY_AS_LINUX_FOLLOWS: usize = 40;
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    while let Some(part) = rest.components().next() {
        let after: PathBuf = rest.components().skip(1).collect();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        if is_barred(&real) || links > AS_MANY_AS_LINUX_FOLLOWS {
            return None;
        }
        rest = match real.read_link() {
            Ok(target) => {
                links += 1;
                real.pop();
                target.join(after)
            }
            Err(_) => after,
        };
    }
    Some(real)
}

pub fn user_home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

fn objection(path: &Path, home: Option<&Path>, state: &Path) -> Option<&'static str> {
    let below_any = |trees: &[&str]| trees.iter().any(|tree| path.starts_with(tree));
    // A home may be in a system tree, as /usr/home is.
    let in_home =
        home.filter(|home| home.parent().is_some()).and_then(|h| path.strip_prefix(h).ok());
    if path.to_str().is_none() {
        Some("its path is not UTF-8, which agents cannot report in their hooks")
    } else if SHARED_FOLDERS.iter().any(|folder| path == Path::new(folder)) {
        Some("it holds much more than a project")
    } else if home.is_some_and(|home| home.starts_with(path)) {
        Some("it holds your whole home folder")
    } else if state.starts_with(path) || path.starts_with(state) {
        Some("it holds DefenseClaw's own state")
    } else if in_home.is_some_and(|rest| PRIVATE_FOLDERS.iter().any(|name| rest.starts_with(name)))
    {
        Some("it is a place for credentials and settings")
    } else if in_home.is_none() && below_any(SYSTEM_TREES) && !below_any(SOURCE_TREES) {
        Some("it is part of the system")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(path: &str) -> bool {
        objection(Path::new(path), Some(Path::new("/home/dev")), Path::new("/data/state")).is_some()
    }

    #[test]
    fn homes_system_trees_and_credential_folders_are_refused() {
        let paths = "/ /home /home/dev /home/dev/.ssh /home/dev/.config/gh /tmp /etc/ssh /usr/bin \
            /data /data/state/store /sandbox/x";
        for path in paths.split(' ') {
            assert!(is_refused(path), "{path}");
        }
    }

    #[test]
    fn projects_are_admitted() {
        for path in
            "/home/dev/app /home/dev/.dotfiles /tmp/x /app /usr/src/app /data/app".split(' ')
        {
            assert!(!is_refused(path), "{path}");
        }
    }
}
