//! What host and guest say to each other.
//!
//! Each conversation has a stream of its own. The host opens one with [`VERSION`] and a
//! [`Request`]; a hook opens one with a [`HookCall`].

pub mod frame;
#[cfg(unix)]
pub mod handover;
pub mod host;

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Raise it with any change to these types. A guest may outlive the binary that started it.
pub const VERSION: u32 = 2;

/// How much terminal or pipe data is read at a time.
pub const CHUNK_BYTES: usize = 64 << 10;
/// How many [`Input::Data`] frames may await their [`Reply::InputTaken`]. The bound keeps a command
/// that reads nothing from holding up the signals behind its input.
pub const INPUT_WINDOW: usize = 8;

/// A hook's payload may be a whole file that the agent is writing.
pub const MAX_PAYLOAD_BYTES: usize = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Starts a command, and continues with [`Input`] frames.
    Run(Run),
    /// Takes over the main session, and continues with [`Input`] frames.
    Attach(WindowSize),
    Status,
    /// Keeps the sandbox running when no command is.
    Stay,
    /// The same, until the host ends its side of the stream.
    Hold,
    Stop,
    /// Hands the listening sockets to the gateway. The stream then stays open until the guest ends.
    Listen,
    /// Hands over the user and mount namespaces, for adding [`Cover`]s from outside.
    Namespaces,
    /// After [`Reply::Done`], the stream is a connection to this port of the sandbox's loopback.
    Connect(u16),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    /// Empty for a shell.
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    pub terminal: Option<Terminal>,
    /// Without a terminal: its output and its errors share a pipe, which keeps their order.
    pub joins_output: bool,
    /// The harness itself. Its output is logged, and on a terminal it outlives its viewer.
    pub main: bool,
    /// Nobody watches it at first.
    pub detached: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terminal {
    pub size: WindowSize,
    /// Standard error is on the terminal too, and not on a pipe.
    pub with_stderr: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    Resize(WindowSize),
    Signal(Signal),
    /// Continues a command that [`Reply::Suspended`] reported.
    Resume,
}

/// By name, because host and guest may number them differently.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Signal {
    Interrupt,
    Quit,
    Terminate,
    Suspend,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The first variant in every version, so that any host can read it.
    OtherVersion,
    Refused {
        status: u8,
        reason: String,
    },
    Done,
    Started {
        terminal: bool,
    },
    Status {
        main_session: bool,
        sessions: usize,
    },
    Stdout(#[serde(with = "serde_bytes")] Vec<u8>),
    Stderr(#[serde(with = "serde_bytes")] Vec<u8>),
    InputTaken,
    Suspended,
    /// As a shell reports it: 128 plus the signal, for a command that was killed.
    Exited(u8),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HookCall<'a> {
    pub connector: &'a str,
    /// `None` for one that is past [`MAX_PAYLOAD_BYTES`].
    #[serde(borrow, with = "serde_bytes")]
    pub payload: Option<&'a [u8]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HookReply {
    /// The gateway is there, and the verdict will take a while.
    Pending,
    Allow,
    Block(String),
    /// The call is allowed, and Han's validators may take this many seconds.
    Wait(u32),
    /// What the hook is to print, and its exit status.
    Answer {
        status: u8,
        stdout: String,
        stderr: String,
    },
    /// To a [`Claim`] for a folder: the gateway has made it.
    Done,
}

/// The connector of a [`HookCall`] whose payload is a [`Claim`].
pub const WITNESS: &str = "witness";

/// What the agent is about to create.
#[derive(Debug, Serialize, Deserialize)]
pub enum Claim {
    /// `folder` is relative to the project, and `None` if it is not known.
    Name { making: Making, name: OsString, folder: Option<OsString> },
    /// The witness cannot see.
    Anything,
    /// Git's index, after a folder has moved. Git must first learn where the hidden files now are.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Making {
    File,
    Folder,
    Socket,
    /// A rename or a link, which may bring a whole tree.
    Move,
    /// A link to that name, through which it can be created at any later time.
    LinkTarget,
    /// Nothing new: a file that is there is opened to be written.
    Change,
}

/// A mount over a part of the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// On the host, and owned as the project is. `None` for the target itself, read-only.
    pub source: Option<OsString>,
    /// Inside the sandbox.
    pub target: OsString,
    pub writable: bool,
}
