//! What the user and the administrator have chosen, and what follows from both for one hook.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::edit::{EditError, Editor, stored};
use crate::home::Home;
use crate::policy::Installed;
use crate::policy::files::locations::ADMIN_PACK;

/// What an enrolled user's hooks run. It is in no record, because on Windows any user can make the
/// records' folder while no guardian is installed.
pub const MANAGED_PROGRAM: &str = if cfg!(windows) {
    r"C:\Program Files\DefenseClaw\defenseclaw-hook.exe"
} else {
    "/opt/defenseclaw/bin/defenseclaw"
};
const SIDECAR: &str = "hooks/kiro-hook.json";

/// Ordered by strength.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// Record what would be blocked, and block nothing
    #[default]
    Observe,
    /// Block wherever a veto is honoured
    Action,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailMode {
    /// Exit with 1, so that Kiro warns and goes ahead
    Open,
    /// Exit with 2, so that Kiro blocks the call
    Closed,
}

/// The hook's sidecar.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub version: u32,
    pub enabled: bool,
    pub mode: Mode,
    /// `None` follows the mode.
    pub fail_mode: Option<FailMode>,
    pub program: PathBuf,
    /// Kiro's folder, which `KIRO_HOME` may have moved when setup ran.
    pub kiro: PathBuf,
    /// Those with a copy of the hooks file.
    pub workspaces: Vec<PathBuf>,
}

/// The guardian's record of one user, which only an administrator can write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    pub version: u32,
    pub user: String,
    pub home: PathBuf,
    pub mode: Mode,
    pub agent_version: String,
    pub contract: Option<String>,
}

/// How one event is to be treated.
#[derive(Clone, Debug)]
pub struct Stance {
    pub is_enabled: bool,
    pub mode: Mode,
    pub fail_mode: FailMode,
    pub is_managed: bool,
    /// The user's home as the guardian knows it, whatever `HOME` says.
    pub managed_home: Option<PathBuf>,
    pub installed: Option<Installed>,
}

impl Mode {
    pub fn usual_fail_mode(self) -> FailMode {
        if self == Self::Action { FailMode::Closed } else { FailMode::Open }
    }
}

impl FailMode {
    /// For a hook whose program cannot be started. Not 1, which from a Stop hook starts another turn.
    pub fn status_without_program(self) -> u8 {
        if self == Self::Closed { 2 } else { 3 }
    }
}

impl Settings {
    pub fn path(home: &Home) -> PathBuf {
        home.root().join(SIDECAR)
    }

    pub fn read(home: &Home) -> Result<Option<Self>, EditError> {
        Self::read_in(home.root())
    }

    fn read_in(state: &Path) -> Result<Option<Self>, EditError> {
        stored::read(&state.join(SIDECAR))
    }

    pub fn stage(&self, editor: &mut Editor, home: &Home) -> Result<(), EditError> {
        let path = Self::path(home);
        editor.write(&path, Some(stored::text(&path, self)?))
    }

    pub fn fail_mode(&self) -> FailMode {
        self.fail_mode.unwrap_or(self.mode.usual_fail_mode())
    }
}

impl Enrolment {
    /// Beside the administrator's other files, where no setting can move it.
    pub fn folder() -> PathBuf {
        Path::new(ADMIN_PACK).with_file_name("hook-guardian").join("users")
    }

    /// `account` is a user id, or on Windows a user's name.
    pub fn path(account: &str) -> PathBuf {
        Self::folder().join(format!("{account}.json"))
    }

    pub fn read(account: &str) -> Result<Option<Self>, EditError> {
        stored::read(&Self::path(account))
    }

    pub fn of_this_user() -> Result<Option<Self>, EditError> {
        #[cfg(unix)]
        let account = rustix::process::geteuid().as_raw().to_string();
        #[cfg(windows)]
        let account = std::env::var("USERNAME").unwrap_or_default().to_lowercase();
        Self::read(&account)
    }
}

impl Stance {
    /// A file that cannot be read counts as the strictest that it could have been.
    pub fn of(state: Option<&Path>, claims_managed: bool) -> Self {
        let settings = state.map(Settings::read_in);
        let (is_enabled, mode, fail_mode) = match &settings {
            Some(Ok(Some(settings))) => (settings.enabled, settings.mode, settings.fail_mode()),
            Some(Ok(None)) => (true, Mode::Observe, FailMode::Open),
            Some(Err(_)) | None => (true, Mode::Action, FailMode::Closed),
        };
        let (required, managed_home) = match Enrolment::of_this_user() {
            Ok(None) if !claims_managed => {
                let settings = settings.and_then(Result::ok).flatten();
                let installed = settings.map(|it| Installed { kiro: it.kiro, program: it.program });
                return Self {
                    is_enabled,
                    mode,
                    fail_mode,
                    is_managed: false,
                    managed_home: None,
                    installed,
                };
            }
            Ok(Some(enrolment)) => (enrolment.mode, Some(enrolment.home)),
            Ok(None) | Err(_) => (Mode::Action, None),
        };
        Self {
            is_enabled: true,
            mode: if is_enabled { mode.max(required) } else { required },
            fail_mode: FailMode::Closed,
            is_managed: true,
            installed: managed_home.as_ref().map(|home| Installed {
                kiro: home.join(".kiro"),
                program: MANAGED_PROGRAM.into(),
            }),
            managed_home,
        }
    }
}
