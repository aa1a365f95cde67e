//! Decides which of an agent's files in a git directory the host may have.

use std::path::Path;

/// Whether the file is one that git would write, and makes git run nothing.
pub fn is_inert(path: &Path, bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes.get(..1 << 20).unwrap_or(bytes));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let first_words = || text.lines().filter_map(|line| line.split_whitespace().next());
    // With a HEAD that it cannot read, git looks for another repository, which the agent could supply.
    if path == "HEAD" || path.starts_with("refs") {
        let is_id =
            |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|it| it.is_ascii_hexdigit());
        text.starts_with("ref: refs/") || is_id(text.trim_end())
    } else if path.starts_with("rebase-merge")
        || path.starts_with("rebase-apply")
        || path.starts_with("sequencer")
    {
        let runs_commands =
            name.contains("todo") && first_words().any(|word| word == "x" || word == "exec");
        let picks_a_program = (name == "strategy" && text.trim() != "ort")
            || (name == "opts" && text.to_lowercase().contains("strategy"));
        bytes.len() <= text.len() && !runs_commands && !picks_a_program
    } else {
        true
    }
}
