//! The gateway on Windows, where there are no sandboxes: its host side alone.

mod error;
mod framing;
pub mod host;
mod judging;

pub use self::error::GatewayError;
