//! The administrator's `enterprise.yaml`.

use std::io;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Account, EnterpriseError};
use crate::connector::settings::Mode;
use crate::policy::files::locations::ADMIN_PACK;
use crate::yaml::{self, YamlError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// False takes the hooks out of every home, and leaves the guardian installed.
    pub enabled: bool,
    pub mode: Mode,
    pub enrollment: Enrollment,
    pub claw: Claw,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Enrollment {
    pub uid_min: u32,
    pub uid_max: u32,
    /// Enrolled whatever their id and shell.
    pub include_users: Vec<String>,
    pub exclude_users: Vec<String>,
    /// Further places where kiro-cli may be, in their `bin`.
    pub agent_prefixes: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Claw {
    /// Never written to. Teardown removes a copy of the hooks file that an earlier release put there.
    pub workspace_dir: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        let (enrollment, claw) = Default::default();
        Self { enabled: true, mode: Mode::Action, enrollment, claw }
    }
}

impl Default for Enrollment {
    fn default() -> Self {
        let uid_min = if cfg!(target_os = "macos") { 501 } else { 1000 };
        let (include_users, exclude_users, agent_prefixes) = Default::default();
        Self { uid_min, uid_max: 60_000, include_users, exclude_users, agent_prefixes }
    }
}

impl Config {
    pub fn path() -> PathBuf {
        Path::new(ADMIN_PACK).with_file_name("enterprise.yaml")
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, YamlError> {
        Ok(yaml::read::<Option<Self>>(path)?.map(Option::unwrap_or_default))
    }

    /// The file's text with `mode` in it and its comments kept, or the defaults if there is no file.
    pub fn text_with_mode(path: &Path, mode: Option<Mode>) -> Result<String, EnterpriseError> {
        let config = Self::read(path)?.unwrap_or_default();
        let config = Self { mode: mode.unwrap_or(config.mode), ..config };
        let line = Regex::new(r"(?m)^mode *:[ \t]*[^\s#]+").map_err(io::Error::other)?;
        let setting = format!("mode: {}", config.mode);
        let edited = yaml::read_text(path)?.map(|text| match line.is_match(&text) {
            true => line.replace(&text, &setting).into_owned(),
            false => format!("{}\n{setting}\n", text.trim_end()),
        });
        // One in YAML's flow style has no such line.
        match edited.filter(|text| yaml::parse::<Self>("", text).is_ok_and(|it| it == config)) {
            Some(text) => Ok(text),
            None => Ok(serde_saphyr::to_string(&config).map_err(io::Error::other)?),
        }
    }
}

impl Enrollment {
    pub fn covers(&self, account: &Account, can_log_in: bool) -> bool {
        let is_person =
            account.ids.is_none_or(|(id, _)| (self.uid_min..=self.uid_max).contains(&id));
        let is_named = |name: &String| {
            *name == account.name || cfg!(windows) && name.to_lowercase() == account.key()
        };
        !self.exclude_users.iter().any(is_named)
            && (self.include_users.iter().any(is_named) || (is_person && can_log_in))
    }
}
