//! What can go wrong while policy is read or changed.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use crate::yaml::{MAX_FILE_BYTES, YamlError};

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum PolicyError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    File(#[from] Fault),
    #[error("unknown capability `{name}`")]
    UnknownCapability {
        name: String,
        #[help]
        help: String,
    },
    #[error("unknown effect `{0}`")]
    #[diagnostic(help("use allow, ask or deny"))]
    UnknownEffect(String),
    #[error("no built-in rule `{0}` can be switched off")]
    #[diagnostic(help("`defenseclaw sandbox policy show` lists the rules, and marks locked ones"))]
    NotWaivable(String),
    #[error("this answer cannot be remembered")]
    #[diagnostic(help("{0}"))]
    NotRememberable(String),
    #[error("your decisions would take more than {} MiB", MAX_FILE_BYTES >> 20)]
    #[diagnostic(help(
        "write the rule in config.yaml, or forget them with `defenseclaw sandbox policy reset`"
    ))]
    TooManyDecisions,
    #[error("cannot save {path}")]
    Save { path: PathBuf, source: io::Error },
}

/// Why a policy file cannot be used.
#[derive(Clone, Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct Fault {
    message: String,
    #[help]
    help: Option<String>,
}

impl Fault {
    pub(super) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), help: None }
    }

    pub(super) fn at(file: &str, line: usize, cause: impl Display) -> Self {
        Self::new(format_args!("{file}: line {line}: {cause}"))
    }

    pub(super) fn with_help(self, help: Option<impl Display>) -> Self {
        Self { help: help.map(|help| help.to_string()), ..self }
    }

    /// The message and its remedy on one line.
    pub fn in_full(&self) -> String {
        match &self.help {
            Some(help) => format!("{} ({help})", self.message),
            None => self.message.clone(),
        }
    }
}

impl From<YamlError> for Fault {
    fn from(error: YamlError) -> Self {
        let fault = match error.source() {
            Some(cause) => Self::new(format_args!("{error}: {cause}")),
            None => Self::new(&error),
        };
        fault.with_help(error.help())
    }
}
