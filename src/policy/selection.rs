//! What one sandbox fixes about its policy when it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, Format, locations};
use super::host::Installed;
use super::load::{Loader, Shared};
use super::places::{Places, user_home};
use super::{Fault, Pack, PolicyError, RuleSet, Source, pack};
use crate::config::Config;
use crate::home::Home;
use crate::yaml;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub(super) places: Places,
    pub(super) scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scope {
    Everything {
        /// A built-in pack's name, or an absolute path.
        pack: String,
        /// The policy files that the agent could write, as they were before it started.
        frozen: BTreeMap<PathBuf, String>,
    },
    OnlyDenying(String),
    Host {
        is_managed: bool,
        installed: Option<Installed>,
    },
}

pub struct Prepared {
    pub selection: Selection,
    pub pack: Pack,
    pub warnings: Vec<String>,
}

impl Selection {
    /// Reads and checks every policy file. A fault in one of our own files is an error; one in a
    /// file of Kiro's or the administrator's is a warning here, and a denial of every call later.
    pub fn prepare(
        home: &Home,
        pack: Option<&str>,
        project: &Path,
        sandbox_home: &Path,
    ) -> Result<Prepared, PolicyError> {
        let places = Places::new(project, sandbox_home);
        let (configured, user_rules) = read_config(home)?;
        let named = pack::user_folder(home);
        let reference = match pack {
            Some(chosen) => pack::locate(chosen, Path::new(""), &named),
            None => {
                pack::locate(configured.as_deref().unwrap_or(pack::DEFAULT), home.root(), &named)
            }
        };

        let mut frozen = BTreeMap::new();
        let mut read = |path: &Path| {
            let Some(text) = read_outside_links(path, project)? else { return Ok(None) };
            if path.starts_with(project)
                || path.canonicalize().is_ok_and(|it| it.starts_with(project))
            {
                frozen.insert(path.to_owned(), text.clone());
            }
            Ok::<_, Fault>(Some(text))
        };
        let mut pack = Pack::load(&reference, Source::Pack, &named, &mut read)?;
        let mut warnings = user_rules.warnings;
        let project_file = project.join(locations::PROJECT_RULES);
        if let Some(text) = read(&project_file)? {
            let file = project_file.display().to_string();
            warnings.extend(Format::Rules.parse(Source::Project, &file, &text)?.warnings);
        }

        let mut shared = Shared::default();
        let mut loader = Loader::new(&mut shared);
        let chosen = pack.name.clone();
        if loader.minimum_pack().is_some_and(|minimum| pack.raise_to(minimum)) {
            let file = locations::ADMIN_PACK;
            warnings.push(format!(
                "your organization requires a tighter pack than `{chosen}` ({file})"
            ));
        }
        for set in loader.kiro_sets(&places).iter().chain(&pack.rule_sets) {
            warnings.extend(set.notices());
        }
        let selection = Self { places, scope: Scope::Everything { pack: reference, frozen } };
        Ok(Prepared { selection, pack, warnings })
    }

    /// What a sandbox started in `project` would get, with the user's home in place of its own.
    pub fn preview(
        home: &Home,
        pack: Option<&str>,
        project: &Path,
    ) -> Result<Prepared, PolicyError> {
        Self::prepare(home, pack, project, &user_home())
    }

    /// Has the files of a copy at this path judged as the project's own.
    pub fn with_copy_at(mut self, copy: Option<PathBuf>) -> Self {
        self.places.copy = copy;
        self
    }

    /// One rule, which denies this shell command.
    pub fn denying_only(command: &str, project: &Path, sandbox_home: &Path) -> Self {
        Self {
            places: Places::new(project, sandbox_home),
            scope: Scope::OnlyDenying(command.into()),
        }
    }
}

impl RuleSet {
    /// What the user should be told about this file.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let denial = |fault| format!("every tool call will be denied until this is fixed: {fault}");
        self.warnings.iter().cloned().chain(self.fault.iter().map(denial))
    }
}

fn read_config(home: &Home) -> Result<(Option<String>, RuleSet), Fault> {
    let file = home.config_file().display().to_string();
    let config = Config::parse(&file, &yaml::read_text(&home.config_file())?.unwrap_or_default())?;
    Ok((config.pack, files::compile(Source::User, &file, config.rules)?))
}

/// In the project, an agent may have left a link or a pipe in a file's place.
pub(super) fn read_outside_links(path: &Path, project: &Path) -> Result<Option<String>, Fault> {
    for part in path.ancestors().take_while(|part| part.starts_with(project) && *part != project) {
        match part.symlink_metadata() {
            Ok(found) if !found.is_file() && !found.is_dir() => {
                let fault =
                    Fault::new(format_args!("{} is a link or a special file", part.display()));
                return Err(fault.with_help(Some("a project's policy must be in ordinary files")));
            }
            Ok(found) if found.is_file() && part != path => return Ok(None),
            _ => {}
        }
    }
    Ok(yaml::read_text(path)?)
}
