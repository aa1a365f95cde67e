//! Finds the folders that toolchains are installed in, and the part of `PATH` that leads to them.

use std::path::{Path, PathBuf};

use launchers::layout::{HOME, SYSTEM_PATH};

use super::Toolchains;
use super::table::{Below, Install};
use crate::sandbox::context_folders::leads_through;
use crate::sandbox::project::user_home;

/// The `host` base shows this anyway.
const SYSTEM: &str = "/usr";

struct Finder<'a> {
    found: &'a mut Toolchains,
    project: &'a Path,
    state: &'a Path,
    home: Option<PathBuf>,
}

pub fn add<'a>(
    found: &mut Toolchains,
    installs: impl Iterator<Item = &'a Install>,
    project: &Path,
    state: &Path,
) {
    let mut finder = Finder { found, project, state, home: user_home() };
    let defaults: Vec<_> = installs.filter_map(|install| finder.share(install)).flatten().collect();

    // Each mount takes time, and one inside another adds nothing.
    let Toolchains { shared, links, hidden, .. } = &mut *finder.found;
    for paths in [&mut *shared, &mut *hidden] {
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
    }
    links.sort();
    links.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    links.retain(|(link, _)| !shared.iter().any(|folder| link.starts_with(folder)));

    let users = std::env::var_os("PATH").unwrap_or_default();
    let system = std::env::split_paths(SYSTEM_PATH).skip(1);
    for folder in std::env::split_paths(&users).chain(system).chain(defaults) {
        finder.add_to_path(&folder);
    }
}

impl Finder<'_> {
    /// Gives the install's own folders of programs, if it is there.
    fn share(&mut self, install: &Install) -> Option<Vec<PathBuf>> {
        let named = install.folder.expand()?;
        let folder = self.admit(&named).filter(|folder| folder.is_dir())?;
        let all = |patterns: &[Below]| -> Vec<_> {
            patterns.iter().flat_map(|pattern| pattern.find(&folder)).collect()
        };
        if !self.is_system(&folder) {
            let parts =
                if install.only.is_empty() { vec![folder.clone()] } else { all(&install.only) };
            for part in parts {
                // A link stays one, so that it shows nothing that is not shared in its own right.
                match part.read_link() {
                    Ok(target) if target.to_str().is_some() => {
                        self.found.links.push((part, target))
                    }
                    Ok(_) => {}
                    Err(_) if self.holds_too_much(&part) => return None,
                    Err(_) => self.found.shared.push(part),
                }
            }
        }
        // Scripts name their interpreter by the path that it was installed at.
        if named != folder && !self.is_system(&named) {
            self.found.links.push((named, folder.clone()));
        }
        // By their real paths, since several can lead to one file.
        let visible = |finder: &Self, pattern: &Below| -> Vec<_> {
            let real = pattern.find(&folder).into_iter().filter_map(|it| it.canonicalize().ok());
            real.filter(|it| it.to_str().is_some() && finder.shows(it)).collect()
        };
        for pattern in &install.hide {
            self.found.hidden.extend(visible(self, pattern));
        }
        for (pattern, shown) in &install.replace {
            let files = visible(self, pattern).into_iter();
            self.found.replaced.extend(files.map(|file| (file, shown.clone())));
        }
        if let Some(variable) = &install.variable {
            self.found.env.insert(variable.clone(), folder.to_str()?.into());
        }
        Some(all(&install.path))
    }

    /// The real path, unless the agent could have redirected it.
    fn admit(&self, named: &Path) -> Option<PathBuf> {
        let real = named.canonicalize().ok().filter(|real| real.to_str().is_some())?;
        let is_agents = |path: &Path| {
            [self.project, self.state, HOME.as_ref()].iter().any(|it| path.starts_with(it))
        };
        let leads_through_project = real != named && leads_through(named, self.project);
        (!is_agents(&real) && !leads_through_project).then_some(real)
    }

    fn holds_too_much(&self, folder: &Path) -> bool {
        let mut private = [self.project, self.state].into_iter().chain(self.home.as_deref());
        private.any(|private| private.starts_with(folder))
    }

    fn is_system(&self, path: &Path) -> bool {
        let is_in_home = |home: &PathBuf| home.starts_with(SYSTEM) && path.starts_with(home);
        path.starts_with(SYSTEM) && !self.home.as_ref().is_some_and(is_in_home)
    }

    fn shows(&self, path: &Path) -> bool {
        self.is_system(path) || self.found.shared.iter().any(|folder| path.starts_with(folder))
    }

    fn add_to_path(&mut self, named: &Path) {
        let is_standard = SYSTEM_PATH.split(':').any(|folder| named == Path::new(folder));
        let folder = match named {
            _ if is_standard => Some(named.to_owned()),
            _ if named.is_absolute() => self.admit(named).filter(|folder| {
                let Toolchains { shared, links, .. } = &*self.found;
                let mut parts = shared.iter().chain(links.iter().map(|(link, _)| link));
                self.shows(folder)
                    || parts.any(|part| part.parent() == Some(folder) && part.is_file())
            }),
            _ => None,
        };
        let text = folder.and_then(|folder| folder.into_os_string().into_string().ok());
        let is_new = |text: &String| !text.contains(':') && !self.found.path.contains(text);
        self.found.path.extend(text.filter(is_new));
    }
}
