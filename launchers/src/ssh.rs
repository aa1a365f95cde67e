//! What git runs in place of ssh. The gateway runs the real one on the host, with the user's keys.
//!
//! It asks through the proxy's port, so every driver carries it.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::ExitCode;

use crate::layout::PROXY_PORT;
use crate::report;
use crate::wire::{Reply, frame};

pub const ROLE: &str = "ssh";
/// On a CONNECT, these ask for a git command and not for a tunnel. [`Reply`] frames come back.
pub const COMMAND_HEADER: &str = "defenseclaw-git-command";
pub const USER_HEADER: &str = "defenseclaw-git-user";
pub const PROTOCOL_HEADER: &str = "defenseclaw-git-protocol";
/// As ssh does.
pub const FAILURE: u8 = 255;

pub fn main(args: &[OsString]) -> ExitCode {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
    ExitCode::from(run(&args).unwrap_or_else(|error| {
        report(error);
        FAILURE
    }))
}

fn run(args: &[&str]) -> io::Result<u8> {
    let [options @ .., target, command] = args else {
        return Err(io::Error::other("This stands in for ssh in git's own commands."));
    };
    let port = options.windows(2).find(|pair| pair[0] == "-p").map_or("22", |pair| pair[1]);
    let (user, host) = target.rsplit_once('@').unwrap_or(("", target));
    let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
    let protocol = std::env::var("GIT_PROTOCOL").unwrap_or_default();

    let mut gateway = TcpStream::connect((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
    gateway.set_nodelay(true)?;
    let request = format!(
        "CONNECT {host}:{port} HTTP/1.1\r\n{COMMAND_HEADER}: {command}\r\n{USER_HEADER}: {user}\r\n\
         {PROTOCOL_HEADER}: {protocol}\r\n\r\n"
    );
    gateway.write_all(request.as_bytes())?;
    let mut replies = BufReader::new(gateway.try_clone()?);
    let lines = replies.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    match head.first().and_then(|line| line.split_once(' ')?.1.split_once(' ')) {
        Some(("200", _)) => {}
        refusal => return Err(io::Error::other(refusal.map_or("No reply.", |(_, why)| why))),
    }

    std::thread::spawn(move || {
        let _ = crate::copy(io::stdin(), &gateway);
        gateway.shutdown(Shutdown::Write)
    });
    loop {
        match frame::read(&mut replies)? {
            Reply::Stdout(data) => {
                io::stdout().write_all(&data).and_then(|()| io::stdout().flush())?
            }
            Reply::Stderr(data) => io::stderr().write_all(&data)?,
            Reply::Exited(status) => return Ok(status),
            _ => {}
        }
    }
}
