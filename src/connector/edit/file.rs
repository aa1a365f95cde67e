//! One of another program's JSON files, and how its text becomes a document and back.

use std::path::PathBuf;

use super::{Dialect, Document, EditError, unusable};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A JSON file that may not exist yet.
#[derive(Clone, Debug)]
pub struct JsonFile {
    pub path: PathBuf,
    pub dialect: Dialect,
    /// The text of a new one, before our entries.
    pub seed: &'static str,
    /// It has our name, so one that holds only our entries is ours whoever wrote it.
    pub has_our_name: bool,
}

impl JsonFile {
    pub(super) fn parse(&self, text: &str) -> Result<Option<Document>, EditError> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        Document::parse(text, self.dialect).map_err(|cause| self.unusable(cause))
    }

    pub(super) fn seeded(&self, blank: Option<&str>) -> String {
        let blank = blank.unwrap_or_default();
        let ends_comment = if has_comments(blank) && !blank.ends_with('\n') { "\n" } else { "" };
        format!("{blank}{ends_comment}{}", self.seed)
    }

    pub(super) fn unusable(&self, cause: impl ToString) -> EditError {
        unusable(&self.path, cause)
    }
}

/// True of any text with a comment, and of none of our seeds.
pub fn has_comments(text: &str) -> bool {
    text.contains('/')
}

pub fn with_mark_of(original: Option<&str>, text: String) -> Vec<u8> {
    let has_mark = original.is_some_and(|text| text.starts_with(BYTE_ORDER_MARK));
    if has_mark { BYTE_ORDER_MARK.to_owned() + &text } else { text }.into_bytes()
}
