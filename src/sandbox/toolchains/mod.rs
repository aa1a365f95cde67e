//! Brings the user's toolchains into a sandbox, by a table and without running any of them.

mod installs;
mod settings;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use launchers::layout::{BIN_DIR, SYSTEM_PATH};
use serde::{Deserialize, Serialize};

use self::table::Table;
use super::lifecycle::Context;
use crate::digest::Digest;
use crate::home::Home;
use crate::image::Base;
use crate::yaml::YamlError;

/// Where a sandbox sees its project's cache.
pub const CACHE_FOLDER: &str = "/sandbox/.cache";
/// Where the table's `env` sends the programs that the agent installs.
pub const INSTALLED_PROGRAMS: &str = "/sandbox/.local/bin";

/// What the table comes to on this machine. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Toolchains {
    /// Host files and folders to show read-only, at their own paths.
    pub shared: Vec<PathBuf>,
    /// Links to make, with their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// What must not be seen within `shared` or the system's folders.
    pub hidden: Vec<PathBuf>,
    /// The same, each with the one of `files` to show in its place.
    pub replaced: BTreeMap<PathBuf, PathBuf>,
    /// Read-only folders of programs, in the order that the user has them.
    pub path: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Settings files, by their path in the sandbox.
    pub files: BTreeMap<PathBuf, String>,
    /// The host folder for [`CACHE_FOLDER`].
    pub cache: Option<PathBuf>,
}

impl Toolchains {
    pub fn discover(context: Context, project: &Path, base: &Base) -> Result<Self, YamlError> {
        let table = Table::load(context.home)?;
        let mut found = Self {
            env: table.env.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            cache: Some(cache_folder(context.home, project, base)),
            ..Self::default()
        };
        if *base == Base::Host {
            let installs = table.installs.values().flatten();
            installs::add(&mut found, installs, project, context.home.root());
        }
        for wanted in table.settings.values().flatten() {
            settings::add(&mut found, wanted, context.note);
        }
        Ok(found)
    }

    /// The start of `PATH`, which the agent cannot write to.
    pub fn search_path(&self) -> String {
        if self.path.is_empty() {
            SYSTEM_PATH.into()
        } else {
            format!("{BIN_DIR}:{}", self.path.join(":"))
        }
    }
}

/// A cache holds code that later builds run, so projects share none. Nor do bases, whose compiled
/// packages differ.
fn cache_folder(home: &Home, project: &Path, base: &Base) -> PathBuf {
    let key = Digest::of(format!("{}\0{base}", project.display()).as_bytes()).hex();
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let name = &name[..name.floor_char_boundary(64)];
    home.store().join("caches").join(format!("{name}-{}", &key[..32]))
}
