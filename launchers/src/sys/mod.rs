//! The system calls that have no safe wrapper. All of the project's `unsafe` blocks are below this module.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod clock;
pub mod daemon;
#[cfg(target_os = "linux")]
pub mod mounts;
#[cfg(target_os = "linux")]
pub mod network;
#[cfg(target_os = "linux")]
pub mod process;
pub mod signals;
#[cfg(target_os = "linux")]
pub mod supervision;

/// Turns C's "-1 and `errno`" into a result.
fn checked(result: impl Into<i64>) -> std::io::Result<()> {
    if result.into() == -1 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
