//! The tables in `manifests/` that every start reads. `build.rs` has made JSON of them, which is
//! read ten times as fast.

use serde::de::DeserializeOwned;

use crate::home::Home;
use crate::yaml::{self, YamlError};

/// By its file's name, and its contents.
pub struct BuiltIn(&'static str, &'static str);

macro_rules! built_in {
    ($file:literal) => {
        BuiltIn($file, include_str!(concat!(env!("OUT_DIR"), "/", $file, ".json")))
    };
}

#[cfg(target_os = "linux")]
pub const HOST_BASE: BuiltIn = built_in!("base/host.yaml");
pub const TOOLCHAINS: BuiltIn = built_in!("base/toolchains.yaml");
pub const FILES: BuiltIn = built_in!("workspace/files.yaml");
pub const RISKS: BuiltIn = built_in!("workspace/risks.yaml");

impl BuiltIn {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, YamlError> {
        serde_json::from_str(self.1).map_err(|error| YamlError::Invalid {
            file: self.0.into(),
            cause: error.to_string(),
            suggestion: None,
        })
    }

    /// The user's file of this name, if there is one.
    pub fn users<T: DeserializeOwned>(&self, home: &Home) -> Result<Option<T>, YamlError> {
        yaml::read(&home.manifests().join(self.0))
    }
}
