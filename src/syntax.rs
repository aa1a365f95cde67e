//! Reads and writes other programs' settings files as one kind of tree.

pub mod npmrc;

use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::text::settings_lines;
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
    /// Elements and their text. Within a section, those of one name make a list, even of one.
    Xml,
}

/// Far more than a settings file has, and few enough to read by recursion.
const MAX_XML_NODES: u32 = 5000;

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
            // Editors let people write comments and final commas in such files.
            Self::Json => {
                jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
                    .map_err(|it| invalid(it.to_string()))?
                    .value
                    .map_or(Value::Null, Value::from)
            }
            Self::Yaml => yaml::parse(file, text)?,
            Self::Toml => toml::from_str(text).map_err(|error: toml::de::Error| {
                let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
                invalid(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
            })?,
            Self::Ini => read_ini(text),
            Self::Xml => {
                let options = ParsingOptions { nodes_limit: MAX_XML_NODES, ..Default::default() };
                let document = Document::parse_with_options(text, options);
                let misread = |error| match error {
                    roxmltree::Error::NodesLimitReached => {
                        format!("it has more than {MAX_XML_NODES} elements, texts and comments")
                    }
                    error => format!("line {}: it is not XML", error.pos().row),
                };
                read_xml(document.map_err(|error| invalid(misread(error)))?.root())
            }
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
            Self::Xml => Some(write_xml(tree)),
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

fn read_xml(node: Node) -> Value {
    let mut fields = Map::new();
    for child in node.children().filter(Node::is_element) {
        let list = fields.entry(child.tag_name().name()).or_insert(Value::Array(Vec::new()));
        list.as_array_mut().into_iter().for_each(|list| list.push(read_xml(child)));
    }
    let holds_sections = node.parent_element().is_none();
    for value in fields.values_mut().filter(|_| holds_sections) {
        *value = value[0].take();
    }
    let text = node.children().filter(Node::is_text).filter_map(|it| it.text());
    if fields.is_empty() { text.collect::<String>().trim().into() } else { fields.into() }
}

fn write_xml(tree: &Value) -> String {
    let elements = |(name, value): (_, &Value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(|it| format!("<{name}>{}</{name}>\n", write_xml(it))).collect::<String>()
    };
    match tree {
        Value::Object(fields) => fields.iter().map(elements).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        plain => plain.to_string(),
    }
}

fn read_ini(text: &str) -> Value {
    let mut tree = Value::Object(Map::new());
    let (mut section, mut key, mut key_indent) = ("", None::<String>, 0);
    for line in settings_lines(text) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(key) = key.as_ref().filter(|_| indent > key_indent) {
            if let Value::String(value) = &mut tree[section][key] {
                value.extend(["\n", line]);
            }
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
