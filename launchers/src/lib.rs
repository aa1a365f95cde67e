//! The guest: everything that runs inside a sandbox, and the types that it shares with the host.

pub mod launch;
pub mod layout;
