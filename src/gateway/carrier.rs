//! The threads that carry connections. They are not those that answer hooks, which would otherwise
//! wait behind a download, and then behind the scheduler's penalty for having been so busy.

use std::sync::LazyLock;

use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinSet;

use super::server::new_runtime;

/// They start at the first call. Dropping the future ends `work`.
pub async fn run(work: impl Future<Output = ()> + Send + 'static) {
    static CARRIERS: LazyLock<Option<Runtime>> = LazyLock::new(|| new_runtime().ok());
    let carriers = CARRIERS.as_ref().map_or_else(Handle::current, |it| it.handle().clone());
    let mut task = JoinSet::new();
    task.spawn_on(work, &carriers);
    task.join_next().await;
}
