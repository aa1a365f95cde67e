//! Runs the agent, and carries frames between it and the editor on our standard streams.
//!
//! Each direction has a thread, which judges and writes one frame at a time, so order is kept and a
//! slow reader slows its writer.

use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use serde_json::Value;

use super::judge::{Judge, Side};
use super::{AcpError, frame};
use crate::connector::settings::{Mode, Stance};
use crate::gateway::host::client::Link;
use crate::home::Home;

const MAX_QUEUED_REPLIES: usize = 4096;

/// One side's input. It takes whole lines from either thread.
#[derive(Clone)]
struct Outlet {
    writer: Arc<Mutex<Option<Box<dyn Write + Send>>>>,
    /// A side that is busy writing may not be reading, so its replies wait on a thread of their own.
    replies: SyncSender<Queued>,
}

enum Queued {
    Reply(Value),
    /// Dropped when all that came before it has been written.
    Marker(SyncSender<()>),
}

/// Returns when the agent has closed its output and ended.
pub fn run(
    home: &Home,
    mode: Mode,
    program: &OsString,
    arguments: &[OsString],
) -> Result<ExitStatus, AcpError> {
    let stance = Stance::of(Some(home.root()), false);
    let mode = if stance.is_managed { mode.max(stance.mode) } else { mode };
    let failed = |source| AcpError::Program { path: program.into(), source };
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut agent = command.spawn().map_err(failed)?;
    let pipes = agent.stdin.take().zip(agent.stdout.take());
    let (input, output) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;

    let (to_agent, to_editor) = (Outlet::new(input), Outlet::new(io::stdout()));
    let sessions = Arc::default();
    let judge = |side| Judge::new(side, mode, Link::new(home), Arc::clone(&sessions));
    let (editor_judge, outlets) = (judge(Side::Editor), (to_editor.clone(), to_agent.clone()));
    thread::spawn(move || {
        let (to_editor, to_agent) = outlets;
        let _ = carry(io::stdin(), editor_judge, &to_editor, &to_agent);
        to_agent.close();
    });
    if carry(output, judge(Side::Agent), &to_agent, &to_editor).is_err() {
        // The editor has gone.
        let _ = agent.kill();
    }
    to_editor.close();
    agent.wait().map_err(failed)
}

/// For a login, in which the agent talks to the user and not to the editor.
pub fn run_in_terminal(program: &OsString, arguments: &[OsString]) -> Result<ExitStatus, AcpError> {
    let status = Command::new(program).args(arguments).status();
    status.map_err(|source| AcpError::Program { path: program.into(), source })
}

fn carry(input: impl Read, mut judge: Judge, sender: &Outlet, receiver: &Outlet) -> io::Result<()> {
    let (mut input, mut line) = (BufReader::with_capacity(64 << 10, input), Vec::new());
    while frame::read_line(&mut input, &mut line)? {
        let Some(veto) = judge.judge(&line) else {
            receiver.write(&line)?;
            continue;
        };
        veto.to_receiver.iter().try_for_each(|frame| receiver.write_frame(frame))?;
        for reply in veto.to_sender {
            let _ = sender.replies.send(Queued::Reply(reply));
        }
    }
    Ok(())
}

impl Outlet {
    fn new(writer: impl Write + Send + 'static) -> Self {
        let (replies, queue) = sync_channel(MAX_QUEUED_REPLIES);
        let outlet = Self { writer: Arc::new(Mutex::new(Some(Box::new(writer)))), replies };
        let own = outlet.clone();
        thread::spawn(move || {
            for queued in queue {
                match queued {
                    // A side that has stopped reading needs no replies.
                    Queued::Reply(reply) => drop(own.write_frame(&reply)),
                    Queued::Marker(marker) => drop(marker),
                }
            }
        });
        outlet
    }

    fn write_frame(&self, frame: &Value) -> io::Result<()> {
        self.write(format!("{frame}\n").as_bytes())
    }

    fn write(&self, line: &[u8]) -> io::Result<()> {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let writer = writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        writer.write_all(line).and_then(|()| writer.flush())
    }

    /// Writes the queued replies first.
    fn close(&self) {
        let (marker, written) = sync_channel(0);
        let _ = self.replies.send(Queued::Marker(marker));
        let _ = written.recv();
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
