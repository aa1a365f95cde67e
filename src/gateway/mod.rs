//! The gateway: one process for each user, which judges every sandbox's hooks and connections.
//!
//! It starts on demand and leaves when idle. It keeps nothing that matters in memory alone, so after
//! a crash the next one picks the running sandboxes up.

mod approvals;
mod audience;
mod carrier;
pub mod client;
mod error;
mod framing;
mod han;
mod hooks;
pub mod host;
mod judging;
mod keeper;
mod overseer;
mod pairing;
pub mod protocol;
mod publish;
pub mod server;
mod silence;
mod tidings;
mod watch;

pub use self::error::GatewayError;
pub use approvals::can_be_retried;

const SOCKET: &str = "gateway.sock";

/// Locks a mutex whose data a panicking task cannot have left inconsistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
