//! Joins a stream from the host to a server on the sandbox's loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{Shutdown, shutdown};

use crate::wire::{Reply, frame};

pub fn serve(host: &UnixStream, port: u16) -> io::Result<()> {
    // A dev server that listens on `localhost` may have taken either address.
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
        .or_else(|_| TcpStream::connect((Ipv6Addr::LOCALHOST, port)))?;
    server.set_nodelay(true)?;
    frame::write(host, &Reply::Done)?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || carry(host, &server))?;
        carry(&server, host);
        Ok(())
    })
}

fn carry(mut from: impl Read + AsFd, mut to: impl Write + AsFd) {
    if crate::copy(&mut from, &mut to).is_ok() {
        let _ = shutdown(&to, Shutdown::Write);
    } else {
        // The other direction must not wait for a side that has gone.
        let _ = (shutdown(&from, Shutdown::Both), shutdown(&to, Shutdown::Both));
    }
}
