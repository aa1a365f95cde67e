//! Why something could not be fetched. No message holds a password, a token or a query.

use std::path::PathBuf;

use miette::Diagnostic;
use reqwest::StatusCode;

use super::http::TIMEOUT_VARIABLE;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum FetchError {
    #[error("cannot reach {address}")]
    #[diagnostic(help(
        "a proxy is taken from HTTPS_PROXY, and private roots from SSL_CERT_FILE\nwithout a network, pass the files with --from, and a base with --base FILE"
    ))]
    Unreachable { address: String, source: Cause },
    #[error("{address} sent nothing for {seconds} s")]
    #[diagnostic(help("try again to resume, or allow more seconds with {TIMEOUT_VARIABLE}"))]
    Stalled { address: String, seconds: u64 },
    #[error("the download of {address} was cut short")]
    #[diagnostic(help("try again to resume it"))]
    Cut { address: String, source: Cause },
    #[error("{address} answered {status}{reason}")]
    Status { address: String, status: StatusCode, challenge: Option<String>, reason: String },
    #[error("{address} {problem}")]
    BadAnswer { address: String, problem: String },
    #[error("{address} is plain HTTP, which anyone on the way could read or change")]
    #[diagnostic(help("use an https address"))]
    Insecure { address: String },
    #[error("{TIMEOUT_VARIABLE} must be a number of seconds from 1 to 65535")]
    BadTimeout,

    #[error("{registry} refused access to {repository}")]
    #[diagnostic(help(
        "check the name, and sign in with `docker login {registry}` if it is private"
    ))]
    Denied { registry: String, repository: String },
    #[error("cannot read Docker's credentials in {file}")]
    #[diagnostic(help("repair that file, or point DOCKER_CONFIG at another folder"))]
    DockerConfig { file: PathBuf, source: Cause },
    #[error("no npm registry is configured for {package}: {problem}")]
    #[diagnostic(help(
        "install npm, set `registry=ADDRESS` in ~/.npmrc, or pass the package's archive with --from"
    ))]
    NoNpmRegistry { package: String, problem: &'static str },

    #[error("the {0} manifest names no release manifest to pin from")]
    #[diagnostic(help("override its `sources` in a manifest of your own"))]
    NoReleases(String),
    #[error("`{0}` is not a version such as 2.24.1")]
    BadVersion(String),
    #[error("no release manifest describes version {version}")]
    NoSuchRelease {
        version: String,
        #[help]
        newest: Option<String>,
    },
}

impl FetchError {
    /// Whether the same request may well succeed a moment later.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Stalled { .. } | Self::Cut { .. } => true,
            Self::Status { status, .. } => {
                status.is_server_error()
                    || matches!(
                        *status,
                        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
                    )
            }
            _ => false,
        }
    }
}
