//! `toolchains.yaml`: the built-in table, with the user's entries over it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use launchers::name_matches;
use serde::Deserialize;

use crate::harness::manifest::Format;
use crate::home::Home;
use crate::host_path::HostPath;
use crate::syntax::Syntax;
use crate::tables::TOOLCHAINS;
use crate::yaml::YamlError;

/// An entry set to `null` removes the built-in one of that name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    #[serde(rename = "format")]
    _format: Format,
    pub installs: BTreeMap<String, Option<Install>>,
    pub settings: BTreeMap<String, Option<Settings>>,
    pub env: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    pub folder: HostPath,
    /// Set to the folder, for a tool that would otherwise look for it in the sandbox's home.
    pub variable: Option<String>,
    /// Share these, and not the whole folder.
    #[serde(default)]
    pub only: Vec<Below>,
    #[serde(default)]
    pub hide: Vec<Below>,
    /// Files that the tool cannot do without, each shown as the `to` of one of the settings.
    #[serde(default)]
    pub replace: BTreeMap<Below, PathBuf>,
    /// Put on `PATH` even if the user's lacks them.
    #[serde(default)]
    pub path: Vec<Below>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub syntax: Syntax,
    /// What the files are laid over.
    pub start: serde_json::Value,
    pub from: Vec<HostPath>,
    pub to: Option<String>,
    /// Set to `to`, for a tool that would not find it by itself.
    pub variable: Option<String>,
    /// Keys, with `/` between the levels.
    pub keep: Vec<String>,
    /// Passed in from the user's environment.
    pub variables: Vec<String>,
}

impl Table {
    pub fn load(home: &Home) -> Result<Self, YamlError> {
        let mut table: Self = TOOLCHAINS.read()?;
        if let Some(users) = TOOLCHAINS.users::<Option<Self>>(home)?.flatten() {
            table.installs.extend(users.installs);
            table.settings.extend(users.settings);
            table.env.extend(users.env);
        }
        Ok(table)
    }
}

/// A relative path, in which a name's trailing `*` matches any ending.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Below(String);

impl Below {
    /// What exists of it in `folder`, in order.
    pub fn find(&self, folder: &Path) -> Vec<PathBuf> {
        let mut found = vec![folder.to_owned()];
        for name in self.0.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let within = |folder: &PathBuf| {
                if !name.ends_with('*') {
                    return vec![folder.join(name)];
                }
                let entries = folder.read_dir().into_iter().flatten().flatten();
                let entries =
                    entries.filter(|it| name_matches(name, it.file_name().as_encoded_bytes()));
                entries.map(|entry| entry.path()).collect()
            };
            found = found.iter().flat_map(within).collect();
        }
        found.retain(|path| path.to_str().is_some() && path.exists());
        found.sort();
        found
    }
}
