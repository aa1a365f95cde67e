//! Something that `doctor` or the guardian has noticed, under a code that scripts can rely on.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::discovery::{Found, IDE_FLOOR};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    AgentUnprotected,
    ConfigInvalid,
    EnrollmentFailed,
    FileDrift,
    HomeMissing,
    HomeUntrusted,
    HookContractDrift,
    HookContractUnverified,
    HookProbeFailed,
    HookProcessFailOpen,
    KiroCustomAgentHooked,
    KiroCustomAgentUnhooked,
    KiroHooksNotWorkspaceScoped,
    KiroIdeBelowGlobalHooksFloor,
    KiroIdeVersionUnknown,
    ServiceNotRunning,
    SurfaceUnverified,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// Otherwise it is a warning.
    pub is_failure: bool,
    pub detail: String,
}

impl Code {
    pub fn failure(self, detail: impl ToString) -> Finding {
        Finding { code: self, is_failure: true, detail: detail.to_string() }
    }

    pub fn warning(self, detail: impl ToString) -> Finding {
        Finding { is_failure: false, ..self.failure(detail) }
    }
}

impl Finding {
    pub fn about_ide(found: &Found) -> Option<Self> {
        let ide = found.ide.as_ref()?;
        match ide.version {
            None => Some(
                Code::KiroIdeVersionUnknown.warning(format!("{} has no version", ide.path.display())),
            ),
            Some(version) if version < IDE_FLOOR => {
                Some(Code::KiroIdeBelowGlobalHooksFloor.warning(format!(
                    "Kiro IDE {version} reads only a workspace's hooks; {IDE_FLOOR} reads the global file"
                )))
            }
            Some(_) => None,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let level = if self.is_failure { "failed" } else { "warning" };
        write!(formatter, "{level} {}: {}", self.code, self.detail)
    }
}

/// An error and its causes on one line.
pub fn described(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
