//! `clock_settime(2)`.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use super::checked;

pub fn set(now: SystemTime) -> io::Result<()> {
    let since = now.duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    let time =
        libc::timespec { tv_sec: since.as_secs() as _, tv_nsec: since.subsec_nanos().into() };
    // SAFETY: the call reads one `timespec`, which outlives it.
    checked(unsafe { libc::clock_settime(libc::CLOCK_REALTIME, &raw const time) })
}
