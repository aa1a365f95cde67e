//! The gateway on Windows, where there are no sandboxes: its host side alone.

mod error;
mod framing;
pub mod host;
mod judging;

pub use self::error::GatewayError;

pub mod client {
    /// There is no proxy here whose open connections would have to be judged again.
    pub fn reconsider(_: &crate::home::Home) -> Result<(), super::GatewayError> {
        Ok(())
    }
}
