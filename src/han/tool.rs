//! A tool call as Han's plugins know it: by Claude Code's names.

use std::path::PathBuf;

use regex::Regex;

use crate::policy::{Action, Capability};

/// Past this, a name from an engine that does not mark where the server ends is not split further.
const MAX_SERVER_SPLITS: usize = 8;

#[derive(Debug, Default)]
pub struct Tool {
    /// Claude Code's name first, the engine's own last. None if the call could not be read.
    names: Vec<String>,
    /// As the agent wrote them.
    pub paths: Vec<PathBuf>,
    pub changes_files: bool,
}

impl Tool {
    /// `replaces` says that the call names the text which it replaces.
    pub fn new(own_name: &str, action: &Action, replaces: bool) -> Self {
        let mentions = |word| own_name.contains(word);
        let names: &[&str] = match action {
            // Claude Code's own tools.
            _ if own_name.starts_with(char::is_uppercase) => &[],
            Action::Write { .. } if mentions("notebook") => &["NotebookEdit"],
            // One tool of Kiro's both writes and edits.
            Action::Write { .. } if replaces => &["Edit", "Write"],
            Action::Write { .. } => &["Write", "Edit"],
            Action::Read { .. } if mentions("grep") => &["Grep"],
            Action::Read { .. } if mentions("glob") || mentions("earch") => &["Glob"],
            Action::Read { .. } => &["Read"],
            Action::Shell { .. } | Action::PowerShell { .. } => &["Bash"],
            Action::Fetch { .. } => &["WebFetch"],
            Action::Subagent { .. } => &["Agent", "Task"],
            Action::Use { capability: Capability::WebSearch, .. } => &["WebSearch"],
            Action::Use { capability: Capability::Skill, .. } => &["Skill"],
            _ => &[],
        };
        let mut names: Vec<String> = names.iter().map(|&name| name.into()).collect();
        if let Action::Mcp { name, .. } = action {
            let splits = name.match_indices(if name.contains('/') { '/' } else { '_' });
            let named = |(at, _)| format!("mcp__{}__{}", &name[..at], &name[at + 1..]);
            names.extend(splits.take(MAX_SERVER_SPLITS).map(named));
        }
        names.push(own_name.into());
        let (paths, changes_files) = match action {
            Action::Write { paths, .. } | Action::Delete { paths } => (&paths[..], true),
            Action::Read { paths } => (&paths[..], false),
            _ => (&[][..], false),
        };
        Self { names, paths: paths.iter().map(Into::into).collect(), changes_files }
    }

    pub fn named(name: &str) -> Self {
        Self { names: vec![name.into()], ..Self::default() }
    }

    pub fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    /// A call that could not be read matches everything, so that no gate is skipped for it.
    pub fn matches(&self, matcher: &str) -> bool {
        if self.names.is_empty() || matches!(matcher, "" | "*") {
            return true;
        }
        if is_list(matcher) {
            return matcher.split('|').any(|name| self.names.iter().any(|it| it == name.trim()));
        }
        pattern(matcher).is_ok_and(|pattern| self.names.iter().any(|name| pattern.is_match(name)))
    }
}

pub fn check_matcher(matcher: &str) -> Result<(), String> {
    if matcher == "*" || is_list(matcher) || pattern(matcher).is_ok() {
        return Ok(());
    }
    Err(format!("`{matcher}` is neither a list of tools nor a regular expression"))
}

/// Nearly all matchers are, and compiling one would take longer than the rest of an event.
fn is_list(matcher: &str) -> bool {
    matcher.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-|@/ ".contains(&byte))
}

fn pattern(matcher: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?:{matcher})$"))
}
