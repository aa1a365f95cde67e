//! The policy of an agent that runs on the host. No start fixes it, so every file is read live.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::{self, Format, locations};
use super::load::{Loader, or_broken};
use super::places::{Places, user_home};
use super::selection::{Scope, read_outside_links};
use super::{Decisions, Policy, Rule, RuleSet, RuleSpec, Selection, Source, pack};
use crate::config::Config;
use crate::home::Home;

const TAMPERING_RULE: &str = "tamper-with-hook-files";
/// Below Kiro's folder. Each may be a link, as into a repository of dotfiles.
const KIROS_FILES: [&str; 6] = [
    "agents",
    "agents/defenseclaw.json",
    "hooks",
    "hooks/defenseclaw.json",
    "settings",
    "settings/cli.json",
];

/// Where setup put the hooks, and what they run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub kiro: PathBuf,
    pub program: PathBuf,
}

impl Selection {
    /// For an agent working in `folder`. When it is managed, nothing of the user's lifts a rule.
    pub fn on_host(
        folder: Option<&Path>,
        home: Option<&Path>,
        is_managed: bool,
        installed: Option<Installed>,
    ) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let home = home.map_or_else(user_home, real);
        let project = folder.filter(|it| it.is_absolute()).map_or_else(|| home.clone(), real);
        let places =
            Places { sandbox_home: home.clone(), home, project, is_host: true, copy: None };
        Self { places, scope: Scope::Host { is_managed, installed } }
    }
}

impl Loader<'_> {
    pub(super) fn host(
        &mut self,
        policy: &mut Policy,
        home: &Home,
        is_managed: bool,
        installed: Option<&Installed>,
    ) {
        // A fault in this file is reported where its rules are loaded.
        let text = self.text(&home.config_file()).ok().flatten().unwrap_or_default();
        let chosen = Config::<RuleSpec>::parse("", &text).ok().and_then(|config| config.pack);
        let chosen = chosen.as_deref().unwrap_or(pack::DEFAULT);
        let reference = pack::locate(chosen, home.root(), &pack::user_folder(home));

        let mut project_rules = BTreeMap::new();
        let Places { project, home: user_home, .. } = policy.places.clone();
        if project != user_home {
            let file = project.join(locations::PROJECT_RULES);
            self.watch.add(&file);
            match read_outside_links(&file, &project) {
                Ok(text) => project_rules.extend(text.map(|text| (file, text))),
                Err(fault) => {
                    self.watch.distrust();
                    let file = file.display().to_string();
                    policy.sets.push(or_broken(Err(fault), Source::Project, &file));
                }
            }
        }
        self.everything(policy, home, &reference, &project_rules);
        policy.sets.push(protection(home, installed));
        let moved = installed.map(|it| it.kiro.join("settings/permissions.yaml"));
        if let Some(file) = moved.filter(|file| *file != user_home.join(locations::KIRO_RULES)) {
            policy.sets.extend(self.file(Format::Kiro, &file));
        }
        if is_managed {
            policy.is_managed = true;
            (policy.approvals, policy.decisions) = (None, Decisions::default());
        }
    }
}

/// The built-in rule against tampering, for where its files really are on this machine.
fn protection(home: &Home, installed: Option<&Installed>) -> Arc<RuleSet> {
    let mut paths =
        vec![home.root().join("hooks"), home.store(), home.config_file(), home.manifests()];
    if let Some(Installed { kiro, program }) = installed {
        paths.extend(KIROS_FILES.iter().map(|name| kiro.join(name)).chain([program.clone()]));
    }
    paths.extend(Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok())));
    let pattern = |path: &PathBuf| {
        with_slashes(path.to_string_lossy()).replace(['*', '[', '{', '}', '\\'], "?")
    };
    let patterns: Vec<_> =
        paths.iter().map(pattern).flat_map(|it| [format!("{it}/**"), it]).collect();

    let built_in = files::built_in();
    let rules = built_in.rules.iter().filter(|it| it.spec.id.as_deref() == Some(TAMPERING_RULE));
    let rules = rules.map(|Rule { line, spec }| Rule {
        line: *line,
        spec: RuleSpec { patterns: patterns.clone(), ..spec.clone() },
    });
    let (source, file) = (Source::BuiltIn, &built_in.file);
    or_broken(RuleSet::compile(source, file, rules), source, file)
}

/// A path of this system's, as the engine writes paths.
pub(super) fn with_slashes(path: Cow<str>) -> Cow<str> {
    if !cfg!(windows) {
        return path;
    }
    // Only the disk knows a name's case, its long form, and where a junction leads.
    let written = Path::new(&*path);
    let on_disk = written.ancestors().filter(|_| written.is_absolute()).find_map(|existing| {
        Some(existing.canonicalize().ok()?.join(written.strip_prefix(existing).ok()?))
    });
    from_windows(&on_disk.as_deref().unwrap_or(written).to_string_lossy()).into()
}

/// A drive becomes a folder at the root.
fn from_windows(path: &str) -> String {
    let path = path.replace('\\', "/");
    let path = path.strip_prefix("//?/").unwrap_or(&path);
    let path = path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path);
    match path.split_at_checked(2).filter(|(drive, _)| drive.ends_with(':')) {
        // `C:name` starts in the current folder.
        Some((_, rest)) if !rest.is_empty() && !rest.starts_with('/') => rest.into(),
        Some((drive, rest)) => format!("/{}{rest}", drive.to_uppercase()),
        None => path.into(),
    }
}

/// What Windows may open for one of the engine's absolute paths, when the agent works in `project`.
pub(super) fn on_windows(path: &str, project: &str) -> Vec<String> {
    let names: Vec<_> = path.split('/').skip(1).collect();
    // `C:`, Git Bash's `/c`, or the share `\\host\c$`.
    let named = names.iter().take(3).enumerate().find(|(place, name)| match name.as_bytes() {
        [letter, b':' | b'$'] => letter.is_ascii_alphabetic(),
        [letter] => letter.is_ascii_alphabetic() && *place == 0,
        _ => false,
    });
    let named = named.map(|(place, name)| (&name[..1], &names[place + 1..]));
    let has_drive = |path: &str| path.get(2..3) == Some(":");
    let current = project.get(1..2).filter(|_| has_drive(project) && !has_drive(path));
    let spell = |(letter, names): (&str, &[&str])| {
        // It ignores a stream's name, and dots and spaces at the end.
        let names = names.iter().filter_map(|name| name.split(':').next());
        let names: Vec<_> = names.map(|name| name.trim_end_matches(['.', ' '])).collect();
        format!("{letter}:/{}", names.join("/"))
    };
    named.into_iter().chain(current.map(|letter| (letter, &names[..]))).map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_windows_path_gets_one_name() {
        for path in [r"C:\Users\é\.ssh", r"\\?\C:\Users\é\.ssh\", "c:/Users/é/.ssh"] {
            assert_eq!(from_windows(path), "/C:/Users/é/.ssh");
        }
        assert_eq!(from_windows(r"~\.ssh\id_rsa"), "~/.ssh/id_rsa");
        assert_eq!(from_windows(r"..\a"), "../a");
        assert_eq!(from_windows(r"C:..\a"), "../a");
    }

    #[test]
    fn a_path_leads_to_the_file_that_windows_would_open() {
        for path in ["/D:/a/b", "/a/b", "/D/a/b", "/UNC/localhost/D$/a/b", "/D:/a. /b::$DATA"] {
            assert!(on_windows(path, "/D:/project").contains(&"D:/a/b".into()), "{path}");
        }
    }
}
