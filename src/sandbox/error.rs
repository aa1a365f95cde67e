//! What can go wrong with a sandbox.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use super::Name;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum SandboxError {
    #[error("there is no sandbox named {0}")]
    #[diagnostic(help("`defenseclaw sandbox list` shows the names"))]
    Unknown(Name),

    #[error("a sandbox named {0} already exists")]
    #[diagnostic(help("choose another name, or remove it with `defenseclaw sandbox delete {0}`"))]
    Exists(Name),

    #[error("the sandbox {name} runs {harness} in {project}")]
    #[diagnostic(help(
        "choose another name, open it with `defenseclaw sandbox connect {name}`, or delete it"
    ))]
    Taken { name: Name, harness: String, project: PathBuf },

    #[error("the sandbox {0} is already running")]
    #[diagnostic(help(
        "return to it with `defenseclaw sandbox connect {0}`, or end it with `defenseclaw sandbox stop {0}`"
    ))]
    Running(Name),

    #[error("the sandbox {0} is stopped")]
    #[diagnostic(help("start it with `defenseclaw sandbox start {0}`"))]
    Stopped(Name),

    #[error("the record of the sandbox {name} is damaged")]
    #[diagnostic(help("remove the sandbox with `defenseclaw sandbox delete {name}`"))]
    Damaged { name: Name, source: io::Error },

    #[error("the sandbox {0} was made by a newer DefenseClaw")]
    #[diagnostic(help("upgrade DefenseClaw"))]
    Newer(Name),

    #[error("the sandbox {0} was started by another version of DefenseClaw")]
    #[diagnostic(help(
        "restart it: `defenseclaw sandbox stop {0}`, then `defenseclaw sandbox start {0}`"
    ))]
    OtherVersion(Name),

    #[error("the sandbox {name} does not answer")]
    #[diagnostic(help("`defenseclaw sandbox stop {name}` ends it"))]
    Silent { name: Name, source: io::Error },

    #[error("the sandbox {0} ended while the command was running")]
    Ended(Name),

    #[error("the session in {0} was taken over by another terminal")]
    #[diagnostic(help("take it back with `defenseclaw sandbox connect {0}`"))]
    TakenOver(Name),

    /// `status` is the one that we exit with.
    #[error("{reason}")]
    Refused { status: u8, reason: String },

    #[error("the {0} harness takes no prompt")]
    #[diagnostic(help("give a command: `defenseclaw sandbox run {0} -- COMMAND`"))]
    NoPrompt(String),

    #[error("the sandbox {0} works on the project itself, and not on a copy")]
    #[diagnostic(help("its changes are in the project already: see `defenseclaw sandbox review`"))]
    NoCopy(Name),

    #[error("{0} sandboxes work on a copy of this folder")]
    #[diagnostic(help("name one: `defenseclaw sandbox list` shows the names"))]
    WhichCopy(usize),

    #[error("the sandbox {0} holds work that has not been brought back")]
    #[diagnostic(help(
        "bring it with `defenseclaw sandbox pull {0}`, or drop it with `defenseclaw sandbox delete {0} --force`"
    ))]
    HoldsWork(Name),

    #[error("the sandbox {name} may hold work that has not been brought back")]
    #[diagnostic(help("`defenseclaw sandbox delete {name} --force` deletes it all the same"))]
    Unchecked {
        name: Name,
        #[source]
        cause: Box<dyn std::error::Error + Send + Sync>,
    },

    #[error("cannot write the command's output, so it was ended")]
    Output(#[source] io::Error),

    #[error("the terminal failed")]
    Terminal(#[source] io::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Driver(#[from] super::drivers::DriverError),

    /// The cause names the path.
    #[error("cannot update the state folder")]
    #[diagnostic(help("check that its disk has room and can be written"))]
    State(#[from] io::Error),
}
