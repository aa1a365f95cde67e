//! Reads the YAML files that users write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use miette::Diagnostic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_saphyr::Error;

use crate::text::closest;

pub const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum YamlError {
    #[error("cannot read {file}")]
    Read { file: String, source: io::Error },
    #[error("{file} is not a regular file")]
    Special { file: String },
    #[error("{file} is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge { file: String },
    #[error("{file} is not UTF-8 text")]
    #[diagnostic(help("save it with the UTF-8 encoding"))]
    Encoding { file: String },
    /// `cause` includes the line and column.
    #[error("{file}: {cause}")]
    Invalid {
        file: String,
        cause: String,
        #[help]
        suggestion: Option<String>,
    },
}

/// The text of the file at `path`, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, YamlError> {
    // The usual way to tell a tool that it has no settings.
    let is_null = || path.canonicalize().is_ok_and(|it| it == Path::new("/dev/null"));
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        // A pipe or a terminal would keep us waiting for ever.
        Ok(found) if !found.is_file() && !is_null() => {
            Err(YamlError::Special { file: path.display().to_string() })
        }
        _ => read_once(path),
    }
}

/// The same for a file that one command names and reads once, which may be a pipe.
pub fn read_once(path: &Path) -> Result<Option<String>, YamlError> {
    let file = path.display().to_string();
    let mut bytes = Vec::new();
    match File::open(path).and_then(|open| open.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(YamlError::Read { file, source }),
        Ok(length) if length as u64 > MAX_FILE_BYTES => Err(YamlError::TooLarge { file }),
        Ok(_) => String::from_utf8(bytes).map(Some).map_err(|_| YamlError::Encoding { file }),
    }
}

/// Parses the file at `path`, or gives `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, YamlError> {
    let text = read_text(path)?;
    text.map(|text| parse(&path.display().to_string(), &text)).transpose()
}

/// Parses `text`. Errors name it as `file`.
pub fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, YamlError> {
    // Rules may share one list many times over. What aliases expand to has limits of its own.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! { budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let error = error.without_snippet();
        let suggestion = suggestion(error, text);
        YamlError::Invalid { file: file.to_owned(), cause: error.to_string(), suggestion }
    })
}

/// Reads a key with nothing after it, as one whose items are all commented out, like a missing one.
pub fn or_empty<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    value: D,
) -> Result<T, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

fn suggestion(error: &Error, text: &str) -> Option<String> {
    let number = error.location().and_then(|place| usize::try_from(place.line()).ok());
    let line = number.and_then(|number| text.lines().nth(number.saturating_sub(1)));
    Some(match error {
        _ if line.is_some_and(|line| line.contains('\u{a0}')) => {
            "that line has a no-break space, as text from a web page can: type a plain one".into()
        }
        Error::SerdeUnknownField { field: typed, expected, .. }
        | Error::SerdeUnknownVariant { variant: typed, expected, .. } => {
            format!("did you mean `{}`?", closest(typed, expected.iter().copied())?)
        }
        Error::UnknownAnchor { .. } => "put text that starts with `*` in quotes".into(),
        Error::AliasError { error, .. } => suggestion(error, text)?,
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "it is nested too deep, or holds too much once its aliases are expanded".into()
        }
        Error::InvalidScalar { ty: "u16" | "u32" | "u64", .. } => {
            "a whole number belongs here, without quotes".into()
        }
        Error::Unexpected { .. } if line.is_some_and(|line| line.trim_end().ends_with(':')) => {
            "that key has no value: give it one, or remove it".into()
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            "a list belongs here, even of one item: [\"item\"]".into()
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        title: String,
        effect: String,
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let clean: Sample = parse("f", "title: |\n  a\neffect: b\n").unwrap();
        assert_eq!(clean, parse("f", "\u{feff}title: |\r\n  a\r\neffect: b\r\n").unwrap());
    }

    #[test]
    fn a_typo_gets_its_line_and_a_suggestion() {
        let error = parse::<Sample>("f", "title: a\neffct: b\n").unwrap_err();
        assert!(error.to_string().contains("line 2"), "{error}");
        assert_eq!(error.help().unwrap().to_string(), "did you mean `effect`?");
    }
}
