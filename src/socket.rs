//! Unix sockets in the state folder, whose path may be longer than a socket's address can be.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

pub fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    by_short_path(folder, name, UnixStream::connect)
}

pub fn listen(folder: &Path, name: &str) -> io::Result<UnixListener> {
    by_short_path(folder, name, UnixListener::bind)
}

/// The next connection of a listener of any family, as a socket that does not block.
#[cfg(target_os = "linux")]
pub fn accept(listener: &OwnedFd) -> io::Result<OwnedFd> {
    use rustix::net::SocketFlags;

    Ok(rustix::net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?)
}

#[cfg(not(target_os = "linux"))]
pub fn accept(listener: &OwnedFd) -> io::Result<OwnedFd> {
    // It inherits the listener's way of not blocking.
    let socket = rustix::net::accept(listener)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    Ok(socket)
}

/// Whether a failure to connect means that nobody listens.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

fn by_short_path<T>(
    folder: &Path,
    name: &str,
    open: fn(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    // There a descriptor has no path to go on from.
    if cfg!(not(target_os = "linux")) {
        return open(folder.join(name));
    }
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into())
}
