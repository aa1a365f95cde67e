//! Decides what the host may have of an agent's files in a git directory.

use std::borrow::Cow;
use std::path::Path;

use super::is_id;

const PLANS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
const MAX_PLAN_BYTES: usize = 1 << 20;

/// The file as one that git would write, and that makes git run nothing. `None` if it cannot be so.
pub fn defused<'a>(path: &Path, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    // With a HEAD that it cannot read, git looks for another repository, which the agent could supply.
    if path == "HEAD" || path.starts_with("refs") {
        let is_ref = bytes.starts_with(b"ref: refs/") || is_id(bytes.trim_ascii_end());
        return is_ref.then_some(bytes.into());
    }
    if !PLANS.iter().any(|plan| path.starts_with(plan)) {
        return Some(bytes.into());
    }
    let text = String::from_utf8_lossy((bytes.len() <= MAX_PLAN_BYTES).then_some(bytes)?);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let runs_a_command = |line: &str| matches!(line.split_whitespace().next(), Some("x" | "exec"));
    if name.contains("todo") && text.lines().any(runs_a_command) {
        let lines = text.lines().map(|line| if runs_a_command(line) { "break" } else { line });
        return Some(lines.flat_map(|line| [line, "\n"]).collect::<String>().into_bytes().into());
    }
    let picks_a_program = (name == "strategy" && text.trim() != "ort")
        || (name == "opts" && text.to_lowercase().contains("strategy"));
    (!picks_a_program).then_some(bytes.into())
}
