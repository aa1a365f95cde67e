//! Seccomp user notification: another process's system call waits until we let it go on.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use super::checked;

pub struct Supervisor(OwnedFd);

/// A call that waits for [`Supervisor::answer`].
pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

pub enum Answer {
    Proceed,
    /// The call returns success and does nothing.
    Done,
    Refuse,
}

impl Supervisor {
    /// Filters this thread, and every thread and process that it starts from now on.
    pub fn install(filter: &[libc::sock_filter]) -> io::Result<Self> {
        const WAKE_ON_SAME_CPU: libc::c_ulong = 1;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr() as _ };
        let install = |flags: libc::c_ulong| {
            let (mode, flags) =
                (libc::SECCOMP_SET_MODE_FILTER, flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
            // SAFETY: the program and its instructions outlive the call, which only reads them.
            let listener = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) };
            checked(listener).map(|()| listener as i32)
        };
        // From Linux 5.19 on, a signal cannot interrupt a call that we have begun to look at.
        let listener =
            install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: the argument is a number. Before Linux 6.6 it fails, which only costs time.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_CPU) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(listener) }))
    }

    pub fn next(&self) -> io::Result<Call> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request's number encodes the size of this structure.
        checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
        })?;
        Ok(Call {
            id: call.id,
            thread: call.pid,
            number: call.data.nr.into(),
            args: call.data.args,
        })
    }

    /// It fails only if the caller has been killed meanwhile.
    pub fn answer(&self, call: &Call, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Refuse => (-libc::EACCES, 0),
        };
        let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request's number encodes the size of this structure.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
    }
}

impl Call {
    /// Fills as much of `buffer` as the caller has mapped at `address`.
    pub fn read<'a>(&self, address: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other process's address itself.
        let length = unsafe { libc::process_vm_readv(self.thread as _, &ours, 1, &theirs, 1, 0) };
        let length = match checked(length as i64) {
            // Before version 23, Docker's filter refuses that call and allows this file.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                File::open(format!("/proc/{}/mem", self.thread))?.read_at(buffer, address)?
            }
            read => read.map(|()| length as usize)?,
        };
        Ok(&buffer[..length])
    }
}
