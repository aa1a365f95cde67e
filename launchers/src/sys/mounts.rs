//! `mount_setattr(2)`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::mount::MountAttrFlags;

use super::checked;

/// Adds `flags` to a mount and all below it. With `id_map`, its files' owners are translated
/// through that user namespace.
pub fn restrict(
    mount: BorrowedFd,
    flags: MountAttrFlags,
    id_map: Option<BorrowedFd>,
) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: u64::from(flags.bits()) | id_map.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: 0,
        userns_fd: id_map.map_or(0, |namespace| namespace.as_raw_fd().unsigned_abs().into()),
    };
    // SAFETY: the path is a C string, and the size is that of the structure, which outlives the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const attributes,
            size_of::<libc::mount_attr>(),
        )
    })
}
