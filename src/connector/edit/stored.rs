//! The JSON files that are wholly ours. Each has a `version`.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{EditError, unusable};

pub const VERSION: u32 = 1;

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, EditError> {
    let Some(bytes) = super::read(path)? else { return Ok(None) };
    let file: Value = serde_json::from_slice(&bytes).map_err(|error| unusable(path, error))?;
    // Before the other fields, which a later version may have changed.
    if file["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
        return Err(unusable(path, "it was written by a newer DefenseClaw"));
    }
    T::deserialize(file).map(Some).map_err(|error| unusable(path, error))
}

/// The contents to write at `path`.
pub fn text(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, EditError> {
    let text = serde_json::to_string_pretty(value).map_err(|error| unusable(path, error))?;
    Ok((text + "\n").into_bytes())
}

#[cfg(test)]
mod tests {
    use crate::connector::settings::Settings;

    #[test]
    fn a_later_version_is_named_whatever_its_fields() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"mode": ["a"], "version": 2}"#).unwrap();
        let error = super::read::<Settings>(file.path()).unwrap_err();
        assert!(error.to_string().contains("newer DefenseClaw"), "{error}");
    }
}
