//! Passes the sandbox's listening sockets to the gateway.
//!
//! On one kernel, the gateway then accepts hooks and connections itself, with no relay between. The
//! socket that a call arrives on says which sandbox made it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The hook socket, the proxy's, and one for each host port.
pub const MAX_SOCKETS: usize = 2 + MAX_HOST_PORTS;
pub const MAX_HOST_PORTS: usize = 64;

const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_SOCKETS));
#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::empty();

pub fn send(stream: impl AsFd, sockets: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(sockets)) {
        return Err(io::Error::other("too many listening sockets"));
    }
    sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

pub fn receive(stream: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    Ok(receive_after(stream, &mut [0])?.1)
}

/// Reads what was written ahead of any descriptors, and gives its length with those.
pub fn receive_after(stream: impl AsFd, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let length = recvmsg(stream, &mut [IoSliceMut::new(buffer)], &mut control, RECEIVING)?.bytes;
    let sockets = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(sockets) => Some(sockets),
        _ => None,
    });
    let sockets: Vec<OwnedFd> = sockets.flatten().collect();
    if RECEIVING.is_empty() {
        sockets
            .iter()
            .try_for_each(|it| rustix::io::fcntl_setfd(it, rustix::io::FdFlags::CLOEXEC))?;
    }
    // A read stops after the byte that carries descriptors.
    Ok((length.saturating_sub(usize::from(!sockets.is_empty())), sockets))
}
