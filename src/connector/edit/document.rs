//! Edits a JSON text in place, so that removing an entry gives back the bytes from before it.
//!
//! An entry is added after its last sibling, in that sibling's style, and taken out by the exact
//! reverse. What cannot be reversed from the text alone is noted in [`Displaced`].

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Value, json};

use super::syntax::{Dialect, Malformed, Mark, Node, Syntax, comma, unescaped};

/// By JSON Pointer, the text of each value that we replaced or filled; `None` where we made the key.
pub type Displaced = BTreeMap<String, Option<String>>;

pub struct Document {
    pub(super) text: String,
    pub(super) displaced: Displaced,
    /// Whether a set of entries other than the one being edited is in the file.
    pub is_shared: bool,
    syntax: Syntax,
    dialect: Dialect,
}

impl Document {
    /// `None` for a text with no value in it.
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Option<Self>, Malformed> {
        Ok(Syntax::parse(text, dialect)?.map(|syntax| Self {
            text: text.into(),
            displaced: Displaced::new(),
            is_shared: false,
            syntax,
            dialect,
        }))
    }

    /// The value at a JSON Pointer, or null.
    pub fn get(&self, pointer: &str) -> &Value {
        self.syntax.value.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// The user's value that [`Self::displace`] replaced. Null means that there was none.
    pub fn displaced(&self, pointer: &str) -> Option<Value> {
        let text = self.displaced.get(pointer)?.as_deref();
        Some(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    /// Adds or updates a value of our own.
    pub fn set(&mut self, pointer: &str, value: &impl Serialize) -> Result<(), Malformed> {
        match self.syntax.find(pointer)? {
            Some(_) if *self.get(pointer) == json!(value) => Ok(()),
            Some(node) => {
                let is_spread = self.text[node.value.clone()].contains('\n');
                let text = self.render(value, is_spread.then(|| self.indent_at(node.start)))?;
                self.splice([(node.value.clone(), text)])
            }
            None => {
                let (parent, key) = split(pointer);
                self.ensure(parent, &json!({}))?;
                self.insert(parent, Some(&unescaped(key)), value)
            }
        }
    }

    /// Puts our value in the place of the user's, which [`Self::restore`] brings back.
    pub fn displace(&mut self, pointer: &str, value: &Value) -> Result<(), Malformed> {
        if self.get(pointer) != value {
            let theirs = self.syntax.find(pointer)?.map(|it| self.text[it.value.clone()].into());
            self.displaced.insert(pointer.into(), theirs);
        }
        self.set(pointer, value)
    }

    pub fn restore(&mut self, pointer: &str) -> Result<(), Malformed> {
        match (self.displaced.remove(pointer).flatten(), self.syntax.find(pointer)?) {
            (Some(text), Some(node)) => self.splice([(node.value.clone(), text)]),
            _ => self.remove(pointer),
        }
    }

    pub fn push(&mut self, list: &str, item: &impl Serialize) -> Result<(), Malformed> {
        self.ensure(list, &json!([]))?;
        self.insert(list, None, item)
    }

    /// Takes a value out. A list or object that it leaves empty goes back to what it was before us.
    pub fn remove(&mut self, pointer: &str) -> Result<(), Malformed> {
        let Some(node) = self.syntax.find(pointer)?.filter(|_| !pointer.is_empty()) else {
            return Ok(());
        };
        let (end, following) = (node.value.end, comma(self.syntax.after(node.value.end)));
        let mut start = node.start;
        if let Some((mark, previous)) = self.syntax.before(start).next() {
            let rest = &self.text[end..];
            let ends_line = rest.trim_start_matches([',', ' ', '\t', '\r']).starts_with('\n');
            // A line comment must keep a line break after it.
            if mark != Mark::LineComment || ends_line {
                start = previous.end;
            }
        }
        let comma = following.or_else(|| comma(self.syntax.before(node.start)));
        let cuts = comma.map(|at| at..at + 1).into_iter().chain(std::iter::once(start..end));
        self.splice(cuts.map(|range| (range, String::new())))?;
        self.restore_if_empty(split(pointer).0)
    }

    /// Takes out the lists and objects that we made, whose entries someone else has removed.
    pub(super) fn restore_empty(&mut self) -> Result<(), Malformed> {
        let pointers: Vec<_> = self.displaced.keys().rev().cloned().collect();
        for pointer in pointers {
            if self.displaced.contains_key(&pointer) {
                self.restore_if_empty(&pointer)?;
            }
        }
        Ok(())
    }

    fn restore_if_empty(&mut self, pointer: &str) -> Result<(), Malformed> {
        match self.syntax.find(pointer)? {
            Some(node) if self.is_empty(node) => self.restore(pointer),
            _ => Ok(()),
        }
    }

    /// A list or object with not even a comment in it.
    fn is_empty(&self, node: &Node) -> bool {
        let inside = self.text[node.value.clone()].strip_prefix(['[', '{']);
        inside.is_some_and(|inside| inside.trim_start().len() == 1)
    }

    /// Makes sure that there is a container of the same kind as `empty`.
    fn ensure(&mut self, pointer: &str, empty: &Value) -> Result<(), Malformed> {
        match (self.get(pointer), empty) {
            (Value::Null, _) => self.displace(pointer, empty),
            (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => Ok(()),
            (_, Value::Array(_)) => Err(Malformed(format!("`{}` is not a list", &pointer[1..]))),
            _ => Err(Malformed(format!("`{}` is not an object", &pointer[1..]))),
        }
    }

    fn insert(
        &mut self,
        pointer: &str,
        key: Option<&str>,
        value: &impl Serialize,
    ) -> Result<(), Malformed> {
        let parent = self.syntax.find(pointer)?.ok_or_else(|| Malformed("it changed".into()))?;
        let (open, close) = (parent.value.start, parent.value.end - 1);
        let (outer, newline) = (self.indent_at(open), self.newline());
        let inner = format!("{outer}{}", self.indent_unit());
        let label = key.map(|key| format!("{}: ", json!(key))).unwrap_or_default();
        let on_own_line = |indent: &str| {
            Ok(format!("{newline}{indent}{label}{}", self.render(value, Some(indent))?))
        };

        if self.is_empty(parent) {
            let entry = on_own_line(&inner)? + newline + outer;
            let before = self.text[parent.value.clone()].to_owned();
            self.displaced.entry(pointer.into()).or_insert(Some(before));
            return self.splice([(open + 1..close, entry)]);
        }

        let end_before = |offset| self.syntax.before(offset).next().map(|it| (it.0, it.1.end));
        let (last_mark, at) = end_before(close).unwrap_or((Mark::Other, close));
        let Some(last) = parent.children.last() else {
            return self.splice([(at..at, on_own_line(&inner)?)]);
        };
        let gap = &self.text[end_before(last.start).map_or(last.start, |it| it.1)..last.start];
        let entry = if gap.contains('\n') || last_mark == Mark::LineComment {
            on_own_line(self.indent_at(last.start))?
        } else {
            format!("{gap}{label}{}", self.render(value, None)?)
        };
        match (comma(self.syntax.after(last.value.end)), last.value.end) {
            (Some(_), _) => self.splice([(at..at, entry + ",")]),
            (None, end) => self.splice([(end..end, ",".into()), (at..at, entry)]),
        }
    }

    /// On one line, or else spread over lines that start with `indent`.
    fn render(&self, value: &impl Serialize, indent: Option<&str>) -> Result<String, Malformed> {
        let failed = |error: serde_json::Error| Malformed(error.to_string());
        let Some(indent) = indent else { return serde_json::to_string(value).map_err(failed) };
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.indent_unit().as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(&mut bytes, formatter);
        value.serialize(&mut serializer).map_err(failed)?;
        Ok(String::from_utf8_lossy(&bytes).replace('\n', &format!("{}{indent}", self.newline())))
    }

    fn indent_at(&self, offset: usize) -> &str {
        let line = self.text[..offset].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    fn indent_unit(&self) -> &str {
        let first = self.syntax.root.children.first().map(|it| self.indent_at(it.start));
        first.filter(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// Replaces ranges of the text as it is now. Those that start together stay in their order.
    fn splice(
        &mut self,
        changes: impl IntoIterator<Item = (Range<usize>, String)>,
    ) -> Result<(), Malformed> {
        let mut changes: Vec<_> = changes.into_iter().collect();
        changes.sort_by_key(|(range, _)| range.start);
        for (range, text) in changes.into_iter().rev() {
            self.text.replace_range(range, &text);
        }
        let syntax = Syntax::parse(&self.text, self.dialect)?;
        self.syntax = syntax.ok_or_else(|| Malformed("it would be left empty".into()))?;
        Ok(())
    }
}

fn split(pointer: &str) -> (&str, &str) {
    pointer.rsplit_once('/').unwrap_or(("", pointer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed() {
        let seeds = [
            "{\r\n  // a\r\n  \"b\": [1, {\"c\": \"\\u00e9\"},], /* d */ \"e\": {}\r\n}",
            r#"{"b":[],"e":{"f":1}}"#,
        ];
        crate::fuzzing::fuzz_text(&seeds, |text| {
            if let Ok(Some(mut document)) = Document::parse(text, Dialect::Commented)
                && document.set("/e/ours", &7).is_ok()
            {
                assert_eq!(document.get("/e/ours"), 7);
                let _ = (document.push("/b", &1), document.remove("/e/f"));
            }
        });
    }
}
