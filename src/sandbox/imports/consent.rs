//! A project's own MCP servers run code from whoever wrote the project, so each needs the user's consent.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::mcp;
use crate::digest::Digest;
use crate::harness::Manifest;
use crate::home::{Home, create_private_dir};
use crate::sandbox::project;

const YES: &str = "yes";

/// One definition in one project. Any change to it makes a new offer.
pub struct Offer {
    pub name: String,
    pub definition: Value,
    file: PathBuf,
}

impl Offer {
    pub(super) fn new(
        home: &Home,
        harness: &str,
        project: &Path,
        name: String,
        definition: Value,
    ) -> Self {
        let subject = json!([harness, project.to_string_lossy(), name, definition]).to_string();
        let file = home.store().join("mcp-consents/v1").join(Digest::of(subject.as_bytes()).hex());
        Self { name, definition, file }
    }

    /// `None` if the user has not been asked.
    pub fn answer(&self) -> Option<bool> {
        std::fs::read_to_string(&self.file).ok().map(|answer| answer == YES)
    }

    pub fn settle(&self, is_accepted: bool) -> io::Result<()> {
        create_private_dir(self.file.parent().unwrap_or(&self.file))?;
        fs_err::write(&self.file, if is_accepted { YES } else { "no" })
    }
}

/// The servers that the project in `folder` defines for this harness.
pub fn offers(home: &Home, harness: &str, folder: &Path) -> miette::Result<Vec<Offer>> {
    let Some(wanted) = Manifest::load(home, harness)?.imports.mcp else { return Ok(Vec::new()) };
    let project = project::admit(folder, home.root())?;
    // The start reports a file that cannot be read.
    let definitions = mcp::of_project(&wanted, &project).unwrap_or_default().into_iter();
    let enabled = definitions.filter(|(_, definition)| mcp::is_enabled(definition));
    Ok(enabled
        .map(|(name, definition)| Offer::new(home, harness, &project, name, definition))
        .collect())
}
