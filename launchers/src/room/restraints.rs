//! Keeps a runaway sandbox from taking the host down, with no need for control groups.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Out of 1000. When memory runs out, the kernel picks the sandbox's processes before the user's.
const OOM_SCORE: &str = "500";

pub fn volunteer_for_oom() {
    // It is refused only if the score is higher already.
    let _ = std::fs::write("/proc/self/oom_score_adj", OOM_SCORE);
}

/// Call it inside the agent's user namespace, whose processes the kernel then counts apart.
pub fn limit_tasks(most: u64) -> io::Result<()> {
    // They count towards the user's own limit too, half of which is left for the user.
    let users = getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX);
    let limit = Some(most.min(users / 2));
    Ok(setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?)
}
