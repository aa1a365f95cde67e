//! Reads and writes other programs' settings files as one kind of tree.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::image::npmrc;
use crate::yaml::{self, YamlError};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    #[default]
    Json,
    Yaml,
    Toml,
    /// Python's: sections, and values that go on in indented lines.
    Ini,
    /// `name=value` lines.
    Npmrc,
}

impl Syntax {
    /// `None` if there is no such file. An error never quotes the file, which may hold secrets.
    pub fn read(self, path: &Path) -> Result<Option<Value>, YamlError> {
        let text = yaml::read_text(path)?;
        text.map(|text| self.parse(&path.display().to_string(), &text)).transpose()
    }

    pub fn parse(self, file: &str, text: &str) -> Result<Value, YamlError> {
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |cause| YamlError::Invalid { file: file.into(), cause, suggestion: None };
        Ok(match self {
            _ if text.trim().is_empty() => Value::Null,
            Self::Json => serde_json::from_str(text).map_err(|it| invalid(it.to_string()))?,
            Self::Yaml => yaml::parse(file, text)?,
            Self::Toml => toml::from_str(text).map_err(|error: toml::de::Error| {
                let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
                invalid(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
            })?,
            Self::Ini => read_ini(text),
            Self::Npmrc => {
                npmrc::parse(text, |name| std::env::var(name).ok()).into_iter().collect()
            }
        })
    }

    /// `None` unless `tree` is a table that this syntax can express.
    pub fn write(self, tree: &Value) -> Option<String> {
        let table = tree.as_object()?;
        match self {
            Self::Json | Self::Yaml => Some(format!("{tree:#}\n")),
            Self::Toml => toml::to_string(table).ok(),
            Self::Npmrc => Some(assignments(table)),
            Self::Ini => {
                let section = |(name, values): (_, &Value)| {
                    Some(format!("[{name}]\n{}", assignments(values.as_object()?)))
                };
                table.iter().map(section).collect()
            }
        }
    }
}

/// Lays `over` on `base`, table by table.
pub fn merge(base: &mut Value, over: Option<Value>) {
    match (base, over) {
        (Value::Object(base), Some(Value::Object(over))) => {
            for (name, value) in over {
                merge(base.entry(name).or_insert(Value::Null), Some(value));
            }
        }
        (base, Some(over)) => *base = over,
        (_, None) => {}
    }
}

fn assignments(values: &Map<String, Value>) -> String {
    let line = |(name, value): (_, &Value)| {
        Some(format!("{name}={}\n", value.as_str()?.replace('\n', "\n  ")))
    };
    values.iter().filter_map(line).collect()
}

fn read_ini(text: &str) -> Value {
    let mut tree = Value::Object(Map::new());
    let (mut section, mut key, mut key_indent) = ("", None::<String>, 0);
    for line in text.lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(key) = key.as_ref().filter(|_| indent > key_indent) {
            let value = &mut tree[section][key];
            *value = format!("{}\n{line}", value.as_str().unwrap_or_default()).into();
        } else if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            (section, key) = (name, None);
        } else if let Some((name, value)) = line.split_once(['=', ':']) {
            let name = name.trim().to_lowercase().replace('_', "-");
            tree[section][&name] = value.trim().into();
            (key, key_indent) = (Some(name), indent);
        }
    }
    tree
}
