//! Turns a path as the agent writes it into the name that the host has for it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use launchers::layout;
use serde::{Deserialize, Serialize};

use super::Capability;
use super::access::{Access, Condition, Conditions, HOLE, Position};
use super::host::{on_windows, with_slashes};

/// The kernel's own limits on one lookup.
const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;
/// Each folder and file on each of one action's paths counts.
const MAX_LOOKUPS: usize = 100_000;
/// Their usual file systems take a name in any case.
const IGNORES_CASE: bool = cfg!(any(windows, target_os = "macos"));
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// The host's paths of the folders that a sandbox's paths are relative to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub home: PathBuf,
    pub project: PathBuf,
    /// What the sandbox sees as its home folder.
    pub sandbox_home: PathBuf,
    /// Where the sandbox has its copy of the project, if it works on one.
    pub copy: Option<PathBuf>,
    /// The agent is in no sandbox, so every link on the host is one that it can follow.
    pub is_host: bool,
}

impl Places {
    pub fn new(project: &Path, sandbox_home: &Path) -> Self {
        let (project, sandbox_home) = (project.into(), sandbox_home.into());
        Self { home: user_home(), project, sandbox_home, is_host: false, copy: None }
    }
}

/// A user with no home folder has only the sandbox's.
pub fn user_home() -> PathBuf {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let home = home.unwrap_or_else(|| layout::HOME.into());
    home.canonicalize().unwrap_or(home)
}

/// Names the paths of one action.
pub struct Namer<'a> {
    home: Cow<'a, str>,
    project: Cow<'a, str>,
    places: &'a Places,
    /// How many more links it may look for.
    lookups: usize,
    /// The last path that was found to have no link in it. The next usually starts the same way.
    plain: String,
}

impl<'a> Namer<'a> {
    pub fn new(places: &'a Places) -> Self {
        let [home, project] =
            [&places.home, &places.project].map(|it| with_slashes(it.to_string_lossy()));
        Self { home, project, places, lookups: MAX_LOOKUPS, plain: String::new() }
    }

    /// The home folder and the project, as rules name them.
    pub fn anchors(&self) -> [&str; 2] {
        [&self.home, &self.project]
    }

    pub fn is_half_spent(&self) -> bool {
        self.lookups < MAX_LOOKUPS / 2
    }

    /// The accesses that opening `path` from `folder` makes: by the name given, and by the name
    /// that its links lead to.
    pub fn accesses(
        &mut self,
        capability: Capability,
        path: &str,
        folder: &str,
        conditions: Conditions,
    ) -> Vec<Access> {
        let absolute = absolute(path, folder);
        let follows_last = !conditions.has(Condition::Removes) || path.ends_with('/');
        let Some(resolved) = self.resolve(&absolute, folder, follows_last) else {
            let shown = match self.lookups {
                0 => "more paths than can be judged in one call",
                _ => "a path that is too long, or has too many links",
            };
            return vec![Access::unknown(capability, shown).when(Condition::Unparsable)];
        };
        let written = normalised(&absolute);
        let mut files = vec![written, resolved];
        if cfg!(windows) && !is_stream(&files[1]) && !is_adrift(&files[1]) {
            let opened = on_windows(&files[1], &self.project).into_iter();
            files.extend(opened.map(|path| normalised(&with_slashes(path.into()))));
        }
        files.dedup();
        let files = files.into_iter().filter(|path| !is_stream(path));
        files.map(|path| self.access(capability, &path).when(conditions)).collect()
    }

    fn access(&self, capability: Capability, path: &str) -> Access {
        let in_copy = self.places.copy.as_ref().and_then(|copy| below(path, copy.to_str()?));
        let name = match (in_copy, below(path, layout::HOME)) {
            (Some(rest), _) => normalised(&format!("{}/{rest}", self.project)),
            (_, Some(rest)) if below(path, &self.project).is_none() => {
                normalised(&format!("{}/{rest}", self.home))
            }
            _ => path.to_owned(),
        };
        let (to_home, to_project) = (position(&name, &self.home), position(&name, &self.project));
        let is_temporary = (to_home, to_project) == (Position::Apart, Position::Apart)
            && TEMPORARY.iter().any(|folder| below(&name, folder).is_some());
        // A folder that holds the whole home is no project.
        let is_in_project =
            matches!(to_project, Position::Inside(_)) && below(&self.home, &self.project).is_none();
        let is_outside = !is_in_project && !is_temporary && !is_adrift(&name);
        let access = Access {
            to_home,
            to_project,
            ignores_case: IGNORES_CASE,
            ..Access::new(capability, name)
        };
        access.when(Conditions::NONE.with_if(is_outside, Condition::Outside))
    }

    /// Follows links as the sandbox's kernel would. Each step is taken from a path that is already
    /// free of links, so the host itself follows none.
    fn resolve(&mut self, path: &str, folder: &str, follows_last: bool) -> Option<String> {
        if path.len() > 2 * MAX_PATH_BYTES {
            return None;
        }
        let mut pending = path.to_owned();
        let mut done = String::new();
        for _ in 0..=MAX_LINKS {
            let mut rest = pending.as_str();
            let target = loop {
                if rest.is_empty() {
                    return Some(if done.is_empty() { "/".into() } else { done });
                }
                let name;
                (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
                if step(&mut done, name) && (follows_last || !rest.is_empty()) {
                    self.lookups = self.lookups.checked_sub(1)?;
                    if below(&self.plain, &done).is_none() {
                        match self.link_target(&done, folder) {
                            Some(target) => break target,
                            None => self.plain.clone_from(&done),
                        }
                    }
                }
            };
            step(&mut done, "..");
            if target.starts_with('/') {
                done.clear();
            }
            pending = format!("{target}/{rest}");
        }
        None
    }

    fn link_target(&self, path: &str, folder: &str) -> Option<String> {
        if let Some((_process, name)) = below(path, "/proc").and_then(|rest| rest.split_once('/')) {
            return match name {
                "root" => Some("/".into()),
                "cwd" => Some(folder.into()),
                _ => None,
            };
        }
        let on_host = match below(path, &self.project) {
            // It stands for `~`, whose parent on the host is not the root.
            _ if self.places.is_host && path == layout::HOME && self.home != path => {
                return Some(self.home.to_string());
            }
            _ if self.places.is_host => path.into(),
            Some(rest) => self.places.project.join(non_empty(rest)?),
            None => self.places.sandbox_home.join(non_empty(below(path, layout::HOME)?)?),
        };
        Some(on_host.read_link().ok()?.to_string_lossy().into_owned())
    }

    /// The folder that an action starts in.
    pub fn start(&self, cwd: Option<&Path>) -> String {
        absolute(
            &cwd.or(self.places.copy.as_deref()).unwrap_or(&self.places.project).to_string_lossy(),
            &self.project,
        )
    }
}

/// `path` from the sandbox's root. One that starts with a hole is put in a folder of that name.
pub fn absolute(path: &str, folder: &str) -> String {
    let path = &*with_slashes(path.into());
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    match first.strip_prefix('~') {
        Some("" | layout::USER) => format!("{}/{rest}", layout::HOME),
        Some("+") => format!("{folder}/{rest}"),
        Some("root") => format!("/root/{rest}"),
        Some(user) if user.chars().all(char::is_alphanumeric) => format!("/home/{user}/{rest}"),
        _ if path.starts_with('/') => path.to_owned(),
        _ if path.starts_with(HOLE) => format!("/{path}"),
        _ => format!("{folder}/{path}"),
    }
}

/// An absolute path without `.`, `..` or empty components.
pub fn normalised(path: &str) -> String {
    let mut done = String::with_capacity(path.len());
    for name in path.split('/') {
        step(&mut done, name);
    }
    if done.is_empty() { "/".into() } else { done }
}

/// Moves `path` by one component, and says whether that went down.
fn step(path: &mut String, name: &str) -> bool {
    match name {
        "" | "." => return false,
        // The parent of an unknown folder is just as unknown.
        ".." if path.ends_with(HOLE) => return false,
        ".." => {
            path.truncate(path.rfind('/').unwrap_or(0));
            return false;
        }
        _ => path.extend(["/", name]),
    }
    true
}

/// The part of `path` below `folder`, which is empty for the folder itself.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let folder = folder.trim_end_matches('/');
    let rest = path.strip_prefix(folder)?;
    rest.strip_prefix('/').or((rest.is_empty() || folder.is_empty()).then_some(rest))
}

fn position(path: &str, folder: &str) -> Position {
    let lowered = IGNORES_CASE.then(|| [path, folder].map(str::to_ascii_lowercase));
    let [path, folder] = lowered.as_ref().map_or([path, folder], |[path, folder]| [path, folder]);
    match below(path, folder) {
        Some(rest) => Position::Inside(path.len() - rest.len()),
        None if below(folder, path).is_some() => Position::Above,
        None => Position::Apart,
    }
}

fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// Whether even the path's first folder is known only at run time.
fn is_adrift(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|rest| rest.starts_with(HOLE))
}

/// Names of open descriptors and of nothing, which are not files to protect.
fn is_stream(path: &str) -> bool {
    below(path, "/dev").is_some_and(|name| {
        matches!(name, "null" | "zero" | "stdin" | "stdout" | "stderr" | "tty" | "urandom")
            || name.starts_with("fd/")
    })
}
