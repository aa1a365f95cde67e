//! Tries one thing that a shell cannot, and prints `ok` or the error.

#![allow(unsafe_code, clippy::unwrap_used, clippy::panic, clippy::print_stdout)]

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let named = |name| SocketAddr::from_abstract_name(name).unwrap();
    let result = match args[..] {
        ["tcp", address] => std::net::TcpStream::connect(address).map(drop),
        ["unix", path] => UnixStream::connect(path).map(drop),
        ["abstract", name] => UnixStream::connect_addr(&named(name)).map(drop),
        ["listen-abstract", name] => UnixListener::bind_addr(&named(name)).map(drop),
        ["own-socket", path] => {
            UnixListener::bind(path).and_then(|_listener| UnixStream::connect(path).map(drop))
        }
        ["create-setuid", path] => {
            std::fs::File::options().write(true).create_new(true).mode(0o4755).open(path).map(drop)
        }
        ["openat2-setuid", path] => {
            let (flags, mode) = (OFlags::CREATE | OFlags::WRONLY, Mode::from_raw_mode(0o4755));
            rustix::fs::openat2(CWD, path, flags, mode, ResolveFlags::empty())
                .map(drop)
                .map_err(Into::into)
        }
        // SAFETY: this asks for the id of a keyring, and passes no pointer.
        ["keyring"] => checked(unsafe { libc::syscall(libc::SYS_keyctl, 0, -4, 1) }),
        // SAFETY: it passes no pointer, and this program has one thread.
        ["user-namespace"] => checked(unsafe { libc::unshare(libc::CLONE_NEWUSER) }.into()),
        ["other-socket-family"] => {
            // SAFETY: it passes no pointer.
            checked(unsafe { libc::socket(200, libc::SOCK_STREAM, 0) }.into())
        }
        ["type-into-terminal"] => {
            // SAFETY: the request reads one byte, which the string has.
            checked(unsafe { libc::ioctl(0, libc::TIOCSTI, c" ".as_ptr()) }.into())
        }
        ["abuse", hook_socket, proxy] => abuse(&named(hook_socket), proxy),
        _ => panic!("unknown probe {args:?}"),
    };
    println!("{}", result.map_or_else(|error| error.to_string(), |()| "ok".into()));
}

fn checked(result: i64) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Stalls many connections, says so, and then floods others with nonsense until it is killed.
fn abuse(hook_socket: &SocketAddr, proxy: &str) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let connect = |to_proxy: bool| -> io::Result<Box<dyn Write>> {
        Ok(match to_proxy {
            true => Box::new(std::net::TcpStream::connect(proxy)?),
            false => Box::new(UnixStream::connect_addr(hook_socket)?),
        })
    };
    let mut stalled = Vec::new();
    for index in 0..200 {
        stalled.push(connect(index % 2 == 0)?);
        // The length of the largest call, and no call.
        stalled[index].write_all(&(32_u32 << 20).to_le_bytes())?;
    }
    println!("stalling");
    loop {
        let body: Vec<u8> = (0..random.usize(..3000)).map(|_| random.u8(..)).collect();
        let length = if random.bool() { body.len() as u32 } else { random.u32(..) };
        let _ = connect(random.bool())?.write_all(&[&length.to_le_bytes(), &body[..]].concat());
    }
}
