//! What can go wrong with the drivers that use another program.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use super::{Driver, microvm};
use crate::image::ImageError;
use crate::sandbox::Name;

pub type Result<T> = std::result::Result<T, DriverError>;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum DriverError {
    #[error("{program} is not installed")]
    #[diagnostic(help("{remedy}"))]
    Missing { program: &'static str, remedy: &'static str },
    #[error("`{command}` failed: {complaint}")]
    Program { command: String, complaint: String },
    #[error("the sandbox could not be isolated, so nothing was run: {0}")]
    Isolation(String),
    #[error("the sandbox's guest did not answer: {0}")]
    NoAnswer(String),
    #[error("the sandbox {name} uses the {driver} driver, and its home is there")]
    #[diagnostic(help("leave --driver out, or choose another name"))]
    OtherDriver { name: Name, driver: Driver },
    #[error("--context needs a driver that can mount this machine's folders")]
    #[diagnostic(help("use the native driver, or a Docker engine on this machine"))]
    NoContext,
    #[error("what the sandbox has in its engine cannot be cleared")]
    #[diagnostic(help(
        "try again when the engine is back. If it is gone for good, remove {} first",
        placement.display()
    ))]
    Remains { placement: PathBuf, source: Box<DriverError> },

    #[error("cannot reach the Docker engine at {endpoint}")]
    #[diagnostic(help("{remedy}"))]
    NoEngine { endpoint: String, remedy: &'static str, source: Box<bollard::errors::Error> },
    #[error("the Docker engine runs on {0}, and images are built for this machine's processor")]
    #[diagnostic(help("use an engine on {}", std::env::consts::ARCH))]
    OtherProcessor(String),
    #[error("the Docker engine failed")]
    Docker(#[source] Box<bollard::errors::Error>),
    #[error("the Docker engine at {0} cannot mount this machine's folders")]
    #[diagnostic(help("work on a copy of the project, with --copy"))]
    CannotMount(String),

    #[error("a file cannot be hidden or protected in the container: {0}")]
    #[diagnostic(help("work on a copy of the project, with --copy, or use the native driver"))]
    CannotCover(String),
    #[error("the Docker engine cannot enforce {0}")]
    #[diagnostic(help("give it that cgroup controller, or leave the limit out"))]
    NoLimit(&'static str),

    #[error("there is no kernel for a MicroVM: {0}")]
    #[diagnostic(help(
        "set {} to the address of a mirror of Debian, which has the pinned kernel, or {} to a \
         vmlinuz that you may read, unpacked together with its modules",
        crate::image::kernel::MIRROR_VARIABLE,
        microvm::KERNEL_VARIABLE
    ))]
    NoKernel(String),
    #[error("cannot use KVM")]
    #[diagnostic(help(
        "turn virtualisation on, and run `sudo usermod -aG kvm $USER`. For software emulation, which \
         is much slower, set {}=tcg",
        microvm::ACCELERATOR_VARIABLE
    ))]
    NoKvm(#[source] io::Error),
    #[error("the MicroVM did not come up under {accelerator}: {cause}")]
    #[diagnostic(help(
        "hardware virtualisation can be present and still not work, as in many cloud machines. \
         {}=tcg selects software emulation, which is much slower, and {} allows more seconds",
        microvm::ACCELERATOR_VARIABLE,
        microvm::TIMEOUT_VARIABLE
    ))]
    NoBoot { accelerator: String, cause: String },
    #[error("{variable} must be {expected}")]
    Setting { variable: &'static str, expected: &'static str },

    #[error("this is OpenShell {0}, and the driver is for 0.1")]
    #[diagnostic(help("install a 0.1 release of OpenShell"))]
    OpenshellVersion(String),
    #[error(
        "the command of OpenShell's sandbox {0} was killed, and before 0.1 it starts none such again"
    )]
    #[diagnostic(help(
        "the work is still in that container's /sandbox/work, from where the gateway's operator can \
         copy it, as with `docker cp`"
    ))]
    Unstartable(String),
    #[error("OpenShell has not finished deleting its sandbox {0}")]
    StillThere(String),
    #[error("OpenShell has no active gateway")]
    #[diagnostic(help("`openshell gateway add ADDRESS`, or `openshell gateway select NAME`"))]
    NoGateway,
    #[error("the OpenShell gateway {gateway} cannot get the image")]
    #[diagnostic(help(
        "send it to a registry that the gateway pulls from, and run this again:\n\
         defenseclaw sandbox image push {digest} REGISTRY/NAME:TAG"
    ))]
    NotPushed { gateway: String, digest: String },
    #[error(
        "OpenShell's effective policy lets the sandbox reach the network, so it may not run: {0}"
    )]
    #[diagnostic(help(
        "a global policy, a provider or an update has added to ours. Ask the gateway's operator, or use \
         another gateway"
    ))]
    HasNetwork(String),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Relayed(Relayed),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Image(Box<ImageError>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An error of the relay's, on its way to the command that started it.
#[derive(Debug, thiserror::Error, Diagnostic, Serialize, Deserialize)]
#[error("{message}")]
pub struct Relayed {
    message: String,
    #[help]
    remedy: Option<String>,
}

impl From<&DriverError> for Relayed {
    fn from(error: &DriverError) -> Self {
        let chain = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
        let message = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        Self { message, remedy: error.help().map(|remedy| remedy.to_string()) }
    }
}

impl From<bollard::errors::Error> for DriverError {
    fn from(error: bollard::errors::Error) -> Self {
        Self::Docker(error.into())
    }
}

impl From<ImageError> for DriverError {
    fn from(error: ImageError) -> Self {
        Self::Image(error.into())
    }
}

impl From<serde_json::Error> for DriverError {
    fn from(error: serde_json::Error) -> Self {
        Self::Io(error.into())
    }
}
