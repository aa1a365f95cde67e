//! Starts the sandbox through OpenShell, and carries the channel over its ssh transport.
//!
//! ssh forwards to the guest's port. A command would run under a login shell, whose profile the agent
//! can write.

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use launchers::layout::CHANNEL_PORT;
use serde::{Deserialize, Serialize};

use super::{COMING_UP, Place, READY, policy};
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::programs::last_lines_of;
use crate::sandbox::drivers::relay::Engine;

const SSH_CONFIG: &str = "ssh_config";
const SSH_LOG: &str = "ssh.log";
/// As often as OpenShell's own supervisor looks for a new policy.
const POLICY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub place: Place,
    pub ssh: PathBuf,
    /// The arguments of `openshell sandbox` that create or start it.
    pub start: Vec<String>,
}

pub struct Tunnel {
    launch: Launch,
    /// The name that OpenShell's configuration gives the sandbox.
    host: String,
    ssh: Option<Child>,
    /// Dropping it ends the watch on the policy.
    watching: Option<Sender<()>>,
}

impl Launch {
    pub fn into_engine(self) -> Tunnel {
        Tunnel { launch: self, host: String::new(), ssh: None, watching: None }
    }
}

impl Engine for Tunnel {
    fn start(&mut self) -> Result<UnixStream> {
        let Place { cli, name } = &self.launch.place;
        cli.sandbox(&self.launch.start)?;
        let config = cli.sandbox(&["ssh-config", name])?;
        fs_err::write(SSH_CONFIG, &config)?;
        let config = String::from_utf8_lossy(&config);
        let host = config.lines().find_map(|line| line.strip_prefix("Host "));
        self.host =
            host.ok_or_else(|| io::Error::other("`ssh-config` names no host"))?.trim().into();
        self.open()
    }

    fn dial(&mut self) -> Result<Option<UnixStream>> {
        match self.launch.place.phase()?.as_deref() {
            Some(phase) if phase == READY || COMING_UP.contains(&phase) => self.open().map(Some),
            _ => Ok(None),
        }
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn explain(&mut self, failure: &io::Error) -> DriverError {
        DriverError::NoAnswer(last_lines_of(SSH_LOG).unwrap_or_else(|| failure.to_string()))
    }
}

impl Tunnel {
    /// The guest runs nothing until it has been greeted, which comes after this check.
    fn open(&mut self) -> Result<UnixStream> {
        let place = self.launch.place.clone();
        check_policy(&place)?;

        let _ = self.ssh.take().map(|mut earlier| earlier.kill().and_then(|()| earlier.wait()));
        let (ours, theirs) = UnixStream::pair()?;
        let mut ssh = Command::new(&self.launch.ssh);
        place.cli.tie(&mut ssh).args(["-F", SSH_CONFIG, "-o", "BatchMode=yes", "-W"]);
        ssh.args([&format!("127.0.0.1:{CHANNEL_PORT}"), "--", &self.host]);
        ssh.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        self.ssh = Some(ssh.stderr(std::fs::File::create(SSH_LOG)?).spawn()?);

        let (watching, replaced) = mpsc::channel();
        self.watching = Some(watching);
        let stream = ours.try_clone()?;
        thread::Builder::new().spawn(move || watch_policy(&place, &stream, &replaced))?;
        Ok(ours)
    }
}

fn check_policy(Place { cli, name }: &Place) -> Result<()> {
    policy::ensure_no_network(&cli.sandbox(&["get", name, "--policy-only"])?)?;
    match cli.is_early {
        true => policy::ensure_no_inference(&cli.run(&["inference", "get"])?),
        false => Ok(()),
    }
}

/// Network rules can be added to a running sandbox. Cutting the stream has the relay find that out
/// for itself, and stop the sandbox.
fn watch_policy(place: &Place, stream: &UnixStream, replaced: &Receiver<()>) {
    while replaced.recv_timeout(POLICY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if matches!(check_policy(place), Err(DriverError::HasNetwork(_))) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
