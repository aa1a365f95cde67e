//! A sandbox's only way to the network: a proxy that judges each connection.

mod address;
mod allow;
mod destination;
mod dial;
mod meter;
pub mod proxy;
mod splice;

pub use allow::{AllowList, Allowed};
pub use destination::{Destination, DestinationError};
pub use dial::{Dialer, Outside, Refusal};
pub use meter::{Meter, Traffic};
