//! What programs on the host say to the gateway's host side.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

/// In the state folder's `store`.
pub const SOCKET: &str = "host.sock";
pub const MANAGED_FLAG: &str = "--enterprise-managed";
pub const FAIL_MODE_VARIABLE: &str = "DEFENSECLAW_FAIL_MODE";

/// Opens a connection. An installed relay outlives upgrades, so add variants and change none.
#[derive(Debug, Serialize, Deserialize)]
pub enum HostCall<'a> {
    /// Answered with one [`HostReply`].
    Hook {
        /// Those after `defenseclaw hook`.
        arguments: Vec<String>,
        /// The value of [`FAIL_MODE_VARIABLE`].
        fail_mode: Option<String>,
        /// `None` for one that is past [`super::MAX_PAYLOAD_BYTES`].
        #[serde(borrow, with = "serde_bytes")]
        payload: Option<&'a [u8]>,
    },
    /// An ACP guard, which goes on with any number of questions.
    Acp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostReply {
    pub status: u8,
    /// For standard error.
    pub message: String,
}

/// Reads up to one byte past the limit.
pub fn read_payload(input: impl Read) -> io::Result<Vec<u8>> {
    let mut payload = Vec::with_capacity(4096);
    input.take(super::MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut payload)?;
    Ok(payload)
}

pub fn within_limit(payload: &[u8]) -> Option<&[u8]> {
    Some(payload).filter(|payload| payload.len() <= super::MAX_PAYLOAD_BYTES)
}
