//! Counts the bytes of a group of connections.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Meter {
    sent: AtomicU64,
    received: AtomicU64,
    moved: Notify,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

impl Meter {
    pub fn add_sent(&self, bytes: usize) {
        self.sent.fetch_add(bytes as u64, Ordering::Relaxed);
        self.moved.notify_one();
    }

    pub fn add_received(&self, bytes: usize) {
        self.received.fetch_add(bytes as u64, Ordering::Relaxed);
        self.moved.notify_one();
    }

    /// Waits until there has been traffic, and takes its count.
    pub async fn take(&self) -> Traffic {
        self.moved.notified().await;
        let [sent, received] = [&self.sent, &self.received].map(|n| n.swap(0, Ordering::Relaxed));
        Traffic { sent, received }
    }
}
