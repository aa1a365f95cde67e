//! Whose entries each file holds, and what they displaced.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::document::Displaced;
use super::{Document, Malformed, stored};

#[derive(Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    pub files: BTreeMap<PathBuf, Record>,
    /// Those that we made.
    pub folders: BTreeSet<PathBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub owners: BTreeSet<String>,
    pub origin: Origin,
    pub displaced: Displaced,
}

/// What was there before our first entry.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Json,
    NoFile,
    /// A text with no value in it.
    Blank(String),
}

impl Default for Journal {
    fn default() -> Self {
        Self { version: stored::VERSION, files: BTreeMap::new(), folders: BTreeSet::new() }
    }
}

impl Journal {
    /// Forgets and gives the folders that no longer hold a file with our entries.
    pub fn take_spare_folders(&mut self) -> BTreeSet<PathBuf> {
        let is_spare = |folder: &PathBuf| !self.files.keys().any(|file| file.starts_with(folder));
        self.folders.extract_if(.., is_spare).collect()
    }
}

impl Record {
    /// Runs `edit` on a document that knows what has been displaced in it.
    pub fn lend(
        &mut self,
        document: &mut Document,
        edit: impl FnOnce(&mut Document) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        document.displaced = std::mem::take(&mut self.displaced);
        edit(document)?;
        self.displaced = std::mem::take(&mut document.displaced);
        Ok(())
    }
}

impl Origin {
    /// A file with our name and entries that the journal does not know is an earlier release's.
    pub fn or_adopted(self) -> Self {
        if matches!(self, Self::Json) { Self::NoFile } else { self }
    }
}
