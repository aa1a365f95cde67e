//! `defenseclaw-hook`: carries one hook's payload to the gateway, and exits with the verdict.
//!
//! Agents run the tool after any exit status but 2, and after their own timeout. So every way to
//! fail ends in status 2, in time. Nothing here reads the environment, which the agent controls.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::ExitCode;
use std::time::Duration;

use crate::layout::{DEADLINE_SECONDS, HAN_MCP, HOOK_SOCKET};
use crate::wire::{HookCall, HookReply, MAX_PAYLOAD_BYTES, frame};
use crate::{report, sys};

pub const BLOCK: u8 = 2;
/// Long enough for a gateway to restart.
const FIRST_REPLY: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("usage: defenseclaw-hook --connector NAME")]
    Usage,
    #[error("its input could not be read: {0}")]
    Input(io::Error),
    #[error(
        "the gateway did not answer: {0}. Any `defenseclaw sandbox` command on the host, such as \
         `defenseclaw sandbox list`, restarts it"
    )]
    Gateway(#[from] io::Error),
}

pub fn main(args: &[OsString]) -> ExitCode {
    sys::signals::block_call_on_any_signal(DEADLINE_SECONDS);
    let status = ask_gateway(args).unwrap_or_else(|failure| {
        report(format_args!("DefenseClaw blocked this call unjudged: {failure}."));
        BLOCK
    });
    ExitCode::from(status)
}

/// Carries each line of an MCP client to the gateway, which serves Han's skills.
pub fn relay_han_mcp() -> ExitCode {
    for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
        match exchange(&HookCall { connector: HAN_MCP, payload: Some(&line) }) {
            Ok(0) => {}
            Ok(status) => return status.into(),
            Err(cause) => {
                report(Failure::Gateway(cause));
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

fn ask_gateway(args: &[OsString]) -> Result<u8, Failure> {
    let connector = match args {
        [flag, name] if flag == "--connector" => name.to_str(),
        [joined] => joined.to_str().and_then(|text| text.strip_prefix("--connector=")),
        _ => None,
    };
    let connector = connector.ok_or(Failure::Usage)?;

    let mut payload = Vec::with_capacity(4096);
    let mut input = io::stdin().take(MAX_PAYLOAD_BYTES as u64 + 1);
    input.read_to_end(&mut payload).map_err(Failure::Input)?;
    let payload = (payload.len() <= MAX_PAYLOAD_BYTES).then_some(&payload[..]);
    Ok(exchange(&HookCall { connector, payload })?)
}

/// Prints what the gateway has to say, and gives the exit status.
fn exchange(call: &HookCall) -> io::Result<u8> {
    match call_gateway(call)? {
        HookReply::Allow => Ok(0),
        HookReply::Block(reason) => {
            report(reason);
            Ok(BLOCK)
        }
        HookReply::Answer { status, stdout, stderr } => {
            let _ = io::stdout().write_all(stdout.as_bytes());
            let _ = io::stderr().write_all(stderr.as_bytes());
            Ok(status)
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// The gateway's last word.
pub fn call_gateway(call: &HookCall) -> io::Result<HookReply> {
    let gateway = UnixStream::connect_addr(&SocketAddr::from_abstract_name(HOOK_SOCKET)?)?;
    gateway.set_write_timeout(Some(FIRST_REPLY))?;
    gateway.set_read_timeout(Some(FIRST_REPLY))?;
    frame::write(&gateway, call)?;
    loop {
        match frame::read(&gateway)? {
            HookReply::Pending => {}
            HookReply::Wait(seconds) => sys::signals::set_deadline(seconds),
            reply => return Ok(reply),
        }
        gateway.set_read_timeout(None)?;
    }
}
