//! A tool's input, and the actions that agents describe in the same way.

use serde_json::Value;

use super::HookError;
use crate::policy::{Action, Capability};

/// Every spelling is read, so that a second field cannot hide behind the first.
const PATHS: &[&str] = &[
    "path",
    "paths",
    "file_path",
    "file_paths",
    "filePath",
    "local_path",
    "notebook_path",
    "image_paths",
    "referenced_image_paths",
    "targetFile",
    "target_file",
];
const NEW_TEXT: &[&str] = &[
    "content",
    "text",
    "file_text",
    "new_str",
    "newStr",
    "new_string",
    "new_source",
    "replacement",
];
/// Lists of objects that each have such fields.
const BATCHES: &[&str] = &["operations", "ops", "edits", "files"];
/// Each pattern of a search is judged with a copy of its folder.
const MAX_FOLDER_BYTES: usize = 4096;
const MAX_PATTERNS: usize = 4096;

pub struct Input(Value);

impl Input {
    pub fn new(mut value: Value) -> Self {
        // The model's note on why it calls, which differs on a retry.
        if let Some(fields) = value.as_object_mut() {
            fields.remove("__tool_use_purpose");
        }
        Self(value)
    }

    pub fn get(&self, field: &str) -> &Value {
        &self.0[field]
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.0[field].as_str()
    }

    pub fn required(&self, field: &'static str) -> Result<&str, HookError> {
        self.text(field).ok_or(HookError::Field(field))
    }

    /// All of it, as JSON.
    pub fn whole(&self) -> String {
        if self.0.is_null() { String::new() } else { self.0.to_string() }
    }

    /// The strings in these fields, at the top and in each item of a batch.
    fn strings(&self, fields: &[&'static str]) -> Result<Vec<String>, HookError> {
        let items = BATCHES.iter().filter_map(|batch| self.0[batch].as_array()).flatten();
        let mut found = Vec::new();
        for object in std::iter::once(&self.0).chain(items) {
            for field in fields {
                let value = &object[field];
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                for value in values.iter().filter(|value| !value.is_null()) {
                    found.push(value.as_str().ok_or(HookError::Field(field))?.to_owned());
                }
            }
        }
        Ok(found)
    }

    pub fn paths(&self) -> Result<Vec<String>, HookError> {
        Some(self.strings(PATHS)?).filter(|it| !it.is_empty()).ok_or(HookError::Field("path"))
    }

    /// For tools that work on the current folder unless they are told otherwise.
    pub fn paths_or_here(&self) -> Result<Vec<String>, HookError> {
        let paths = self.strings(PATHS)?;
        Ok(if paths.is_empty() { vec![".".into()] } else { paths })
    }

    pub fn shell(&self) -> Result<Action, HookError> {
        self.command(|command, folder| Action::Shell { command, folder })
    }

    pub fn powershell(&self) -> Result<Action, HookError> {
        self.command(|command, folder| Action::PowerShell { command, folder })
    }

    pub fn command(
        &self,
        action: fn(String, Option<String>) -> Action,
    ) -> Result<Action, HookError> {
        let mut folders = self.strings(&["cwd", "working_dir", "path"])?;
        folders.dedup();
        if folders.len() > 1 {
            return Err(HookError::Field("cwd"));
        }
        Ok(action(self.required("command")?.into(), folders.pop()))
    }

    pub fn write(&self, paths: Vec<String>) -> Result<Action, HookError> {
        let mut texts = self.strings(NEW_TEXT)?;
        let content = if texts.len() == 1 { texts.remove(0) } else { texts.join("\n") };
        Ok(Action::Write { paths, content })
    }

    /// A search of folders. The file pattern in one of `filters` can lead out of them, or pick out
    /// a protected file, so it is judged as a path too.
    pub fn search(&self, filters: &[&'static str]) -> Result<Action, HookError> {
        let mut paths = self.paths_or_here()?;
        let folder = paths.first().cloned().unwrap_or_default();
        for filter in self.strings(filters)? {
            for pattern in readings(&filter) {
                if folder.len() > MAX_FOLDER_BYTES || paths.len() > MAX_PATTERNS {
                    return Err(HookError::Field("path"));
                }
                let is_rooted = pattern.starts_with(['/', '~']);
                paths.push(if is_rooted { pattern.into() } else { format!("{folder}/{pattern}") });
            }
        }
        Ok(Action::Read { paths })
    }

    pub fn fetch(&self) -> Result<Action, HookError> {
        Ok(Action::Fetch { url: self.required("url")?.into(), input: self.whole() })
    }

    pub fn mcp(&self, name: impl Into<String>) -> Action {
        Action::Mcp { name: name.into(), input: self.whole() }
    }

    pub fn subagent(&self, agent: &str, hooked: bool) -> Action {
        Action::Subagent { agents: vec![agent.into()], hooked, input: self.whole() }
    }

    pub fn uses(&self, capability: Capability, resource: &str) -> Action {
        Action::Use { capability, resource: resource.into(), input: self.whole() }
    }

    pub fn unknown(&self, tool: &str) -> Action {
        // It may read or write what it names, and we cannot tell which.
        let read = self.paths().map(|paths| Action::Read { paths });
        let write = self.paths().map(|paths| Action::Write { paths, content: String::new() });
        let shell = self.required("command").map(|it| Action::new(Capability::Shell, it));
        let resembles = [shell, read, write, self.fetch()].into_iter().flatten().collect();
        Action::Unknown { tool: tool.into(), input: self.whole(), resembles }
    }
}

/// A filter as one pattern, and as the list that Claude Code takes it for: parted at spaces, and at
/// commas in a word with no braces.
fn readings(filter: &str) -> impl Iterator<Item = &str> {
    let parts = filter.split_whitespace().flat_map(|word| {
        let has_braces = word.contains('{') && word.contains('}');
        word.split(move |next| next == ',' && !has_braces)
    });
    std::iter::once(filter)
        .chain(parts.filter(|part| !part.is_empty() && part.len() < filter.len()))
}
