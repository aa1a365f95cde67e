//! Names a file of the user's in a manifest.

use std::path::PathBuf;

use serde::Deserialize;

/// A path that may start with `~`, `${VARIABLE}` or `${VARIABLE:-DEFAULT}`.
#[derive(Clone, Debug, Deserialize)]
pub struct HostPath(String);

impl HostPath {
    /// `None` if it needs a variable that is not set, or is not absolute.
    pub fn expand(&self) -> Option<PathBuf> {
        let mut text = self.0.clone();
        if let Some((inner, rest)) = self.0.strip_prefix("${").and_then(|it| it.split_once('}')) {
            let (name, default) = inner.split_once(":-").unzip();
            let value = std::env::var(name.unwrap_or(inner)).ok().filter(|it| !it.is_empty());
            text = value.or(default.map(Into::into))? + rest;
        }
        let path = match text.strip_prefix("~/") {
            Some(rest) => std::env::home_dir()?.join(rest),
            None => text.into(),
        };
        path.is_absolute().then(|| path.components().collect())
    }
}
