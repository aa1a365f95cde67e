//! Sandbox names, which also serve as folder and host names.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 63;
const MAX_GENERATED_STEM: usize = 14;

#[derive(Debug, thiserror::Error)]
#[error(
    "a name has 1 to {MAX_LENGTH} lower-case letters, digits and hyphens, and starts with no hyphen"
)]
pub struct InvalidName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The project folder's name, and four random characters.
    pub fn generate(project: &Path) -> Self {
        let folder = project.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let mut stem = words.collect::<Vec<_>>().join("-");
        stem.truncate(MAX_GENERATED_STEM);
        let stem = if stem.is_empty() { "sandbox" } else { stem.trim_end_matches('-') };
        let suffix: String = std::iter::repeat_with(|| fastrand::digit(36)).take(4).collect();
        Self(format!("{stem}-{suffix}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        let is_valid = (1..=MAX_LENGTH).contains(&text.len())
            && !text.starts_with('-')
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if is_valid { Ok(Self(text)) } else { Err(InvalidName) }
    }
}

impl FromStr for Name {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for text in ["", "..", "a/b", ".a", "-a", "A", &"a".repeat(64)] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_folder_gives_a_valid_short_name(folder: String) {
            let name = Name::generate(Path::new(&folder));
            prop_assert!(name.as_str().parse::<Name>().is_ok() && name.as_str().len() <= 19);
        }
    }
}
