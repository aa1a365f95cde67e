//! A sandbox's only way to the network: a proxy that judges each connection.

mod access;
mod address;
mod allow;
mod approved;
mod block_list;
mod consent;
pub mod credentials;
mod destination;
mod dial;
mod intercept;
mod ledger;
mod link;
mod meter;
mod network;
mod opening;
mod outbound;
mod problem;
mod programs;
pub mod proxy;
mod relay;
pub mod roots;
mod ruling;
mod splice;
pub mod ssh;
pub mod stored;
pub mod traffic;
mod tunnel;
mod upstream;

pub use access::{Access, Private};
pub use allow::{AllowList, Allowed};
pub use approved::{Approved, Topic};
pub use consent::{Consent, Inquiry};
pub use destination::{Destination, DestinationError, is_loopback};
pub use meter::{Meter, Traffic};
pub use network::{Network, Overseer, Setup};
pub use outbound::{Outbound, ProxySettings};
pub use programs::Programs;
pub use ruling::restriction;
pub use splice::stop_pacing;

pub type Pending<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks a mutex whose data a panicking task cannot have left inconsistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
