//! The gateway's host side, which judges Kiro's hooks and ACP frames from outside any sandbox.

pub mod client;
mod desk;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod transport;
mod twins;

use std::io;
use std::sync::Arc;

use launchers::wire::frame;
use launchers::wire::host::{HostCall, HostReply};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::task::block_in_place;

pub use self::desk::{Desk, Question, Weight};
pub use self::twins::Twins;
use super::framing;
use super::judging::{MAX_CALL_BYTES, SMALL_CALL_BYTES};
use crate::audit::{AuditError, Log};
use crate::connector::invocation::Invocation;
use crate::home::Home;
use crate::policy::Engine;

/// Whatever has the parts that a [`Desk`] needs.
pub trait Office: Send + Sync + 'static {
    fn desk(&self) -> Desk<'_>;
}

/// A host side with no sandboxes beside it.
pub struct Standalone {
    home: Home,
    log: Log,
    engine: Engine,
    twins: Twins,
}

impl Standalone {
    pub fn open(home: &Home) -> Result<Self, AuditError> {
        let (log, engine) = (Log::open(home)?, Engine::new(home));
        Ok(Self { home: home.clone(), log, engine, twins: Twins::default() })
    }
}

impl Office for Standalone {
    fn desk(&self) -> Desk<'_> {
        Desk { home: &self.home, log: &self.log, engine: &self.engine, twins: &self.twins }
    }
}

/// Answers one connection, whose peer is known to be this user.
async fn serve(
    office: Arc<impl Office>,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut stream = BufReader::with_capacity(4096, stream);
    let body = read(&mut stream).await?;
    if let HostCall::Hook { arguments, fail_mode, payload } = frame::decode(&body)? {
        let invocation = Invocation { arguments, fail_mode };
        let reply = work(&body, || office.desk().hook(&invocation, payload));
        return framing::write(&mut stream, &reply).await;
    }
    loop {
        let body = read(&mut stream).await?;
        let question = frame::decode(&body)?;
        framing::write(&mut stream, &work(&body, || office.desk().acp(question))).await?;
    }
}

async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = framing::read_length(stream, MAX_CALL_BYTES).await?;
    framing::read_body(stream, length).await
}

fn work(call: &[u8], judge: impl FnOnce() -> HostReply) -> HostReply {
    if call.len() <= SMALL_CALL_BYTES { judge() } else { block_in_place(judge) }
}

/// Runs once for each gateway, off the path of its first call.
fn mend_hooks(home: &Home) {
    let home = home.clone();
    tokio::task::spawn_blocking(move || {
        if let Err(error) = crate::connector::setup::mend(&home) {
            launchers::report(format_args!(
                "Kiro's hook entries were not brought up to date: {error}"
            ));
        }
    });
}
