//! What can go wrong in reaching the gateway.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum GatewayError {
    #[error("the gateway did not start: {cause}")]
    #[diagnostic(help("its log is {}", log.display()))]
    Start { cause: String, log: PathBuf },
    #[error("the gateway does not answer")]
    #[diagnostic(help("`defenseclaw gateway stop` ends it, and the next command starts another"))]
    Silent(#[from] io::Error),
    #[error("the running gateway is of a newer DefenseClaw")]
    #[diagnostic(help("use that one, or end its gateway with `defenseclaw gateway stop`"))]
    Newer,
    #[error("{0}")]
    Refused(String),
}
