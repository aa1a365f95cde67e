//! What a pack says about connections.

use serde::{Deserialize, Serialize};

/// The hosts that need no rule, flag or answer. From the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Admits {
    /// Public hosts, apart from the block list.
    Public,
    /// The harness's service hosts and the user's package indexes. Anything else asks.
    Indexes,
    /// The harness's service hosts. Anything else is refused.
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NetworkSettings {
    pub admits: Admits,
    /// Sending more than this to a host that is not a service host asks first.
    pub large_upload_mb: u32,
    /// A connection to such a host is closed when it has been silent for this long.
    pub idle_seconds: u32,
}

/// The `network` section of a pack's file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Stated {
    admits: Option<Admits>,
    large_upload_mb: Option<u32>,
    idle_seconds: Option<std::num::NonZeroU32>,
}

impl NetworkSettings {
    pub(super) const TIGHTEST: Self =
        Self { admits: Admits::Service, large_upload_mb: 5, idle_seconds: 900 };

    pub(super) fn apply(&mut self, stated: Stated) {
        self.admits = stated.admits.unwrap_or(self.admits);
        self.large_upload_mb = stated.large_upload_mb.unwrap_or(self.large_upload_mb);
        self.idle_seconds = stated.idle_seconds.map_or(self.idle_seconds, u32::from);
    }

    pub(super) fn raise_to(&mut self, minimum: Self) {
        self.admits = self.admits.max(minimum.admits);
        self.large_upload_mb = self.large_upload_mb.min(minimum.large_upload_mb);
        self.idle_seconds = self.idle_seconds.min(minimum.idle_seconds);
    }
}
