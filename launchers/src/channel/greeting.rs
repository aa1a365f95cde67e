//! What the two ends say on a new transport, before it carries frames.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Transport;
use super::link::violation;
use crate::wire::frame;

/// The guest speaks first. Its first byte occurs only once, so no earlier text can hide it.
const MARKER: &[u8] = b"\0defenseclaw channel 1\n";
/// How much a transport may print ahead of the guest, as a login shell or a banner would.
const MAX_NOISE_BYTES: usize = 64 << 10;

/// The agent can reach the guest's port too, so a returning host proves that it is the first one.
pub type Secret = [u8; 32];

#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    Start { secret: Secret, setup: Setup },
    Resume { secret: Secret, received: u32 },
}

/// What the guest makes of its room before it runs anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub hostname: String,
    /// Those that the driver could not mount.
    pub files: Vec<(PathBuf, String)>,
    pub host_ports: Vec<u16>,
    pub umask: u32,
    /// A virtual machine may have no clock of its own.
    pub now: SystemTime,
    /// The agent's files are root's on the host.
    pub refuse_setid: bool,
    /// How long the sandbox goes on without its host.
    pub patience: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Started { services: u16 },
    Resumed { received: u32 },
    Refused(String),
}

/// The host's part. The greeting is made once the guest is there, so that its time is right.
pub fn greet(mut transport: &Transport, greeting: &dyn Fn() -> Greeting) -> io::Result<Answer> {
    let mut matched = 0;
    for _ in 0..MAX_NOISE_BYTES {
        let mut byte = [0];
        transport.read_exact(&mut byte)?;
        matched = if byte[0] == MARKER[matched] { matched + 1 } else { usize::from(byte[0] == 0) };
        if matched == MARKER.len() {
            frame::write(transport, &greeting())?;
            return frame::read(transport);
        }
    }
    Err(violation("it is not our guest"))
}

/// The guest's part, which goes on with an [`Answer`].
pub fn hear(mut transport: &Transport) -> io::Result<Greeting> {
    transport.write_all(MARKER)?;
    frame::read(transport)
}
