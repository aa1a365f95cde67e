//! Where each value, comma and comment of a JSON text is.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ast};
use serde::de::IgnoredAny;
use serde_json::Value;

/// Why a text cannot be edited.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Json,
    /// With comments and trailing commas, as editors' settings have.
    Commented,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Comma,
    LineComment,
    BlockComment,
    Other,
}

pub struct Node {
    /// `None` for the root and for a list's items.
    pub key: Option<String>,
    /// Where the key starts, or else the value.
    pub start: usize,
    pub value: Range<usize>,
    pub children: Vec<Node>,
}

pub struct Syntax {
    pub root: Node,
    pub value: Value,
    tokens: Vec<(Mark, Range<usize>)>,
}

impl Syntax {
    /// `None` for a text with no value in it.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Option<Self>, Malformed> {
        if dialect == Dialect::Json && !text.trim_ascii().is_empty() {
            serde_json::from_str::<IgnoredAny>(text).map_err(|it| Malformed(it.to_string()))?;
        }
        let collect =
            CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let parsed = jsonc_parser::parse_to_ast(text, &collect, &options)
            .map_err(|error| Malformed(error.to_string()))?;
        let Some(root) = parsed.value else { return Ok(None) };
        if root.as_object().is_none() {
            return Err(Malformed("it is not a JSON object".into()));
        }
        let tokens = parsed.tokens.unwrap_or_default().into_iter().map(|found| {
            let mark = match found.token {
                Token::Comma => Mark::Comma,
                Token::CommentLine(_) => Mark::LineComment,
                Token::CommentBlock(_) => Mark::BlockComment,
                _ => Mark::Other,
            };
            (mark, found.range.start..found.range.end)
        });
        let node = Node::of(None, root.start(), &root);
        Ok(Some(Self { root: node, value: root.into(), tokens: tokens.collect() }))
    }

    /// The node at a JSON Pointer.
    pub fn find(&self, pointer: &str) -> Result<Option<&Node>, Malformed> {
        let mut node = &self.root;
        for step in pointer.split('/').skip(1).map(unescaped) {
            let mut named = node.children.iter().enumerate().filter(|(index, child)| {
                child.key.as_ref().map_or_else(|| index.to_string() == step, |key| *key == step)
            });
            let Some((_, child)) = named.next() else { return Ok(None) };
            // The file's reader may take the one that we did not edit.
            if named.next().is_some() {
                return Err(Malformed(format!("the key `{step}` appears twice")));
            }
            node = child;
        }
        Ok(Some(node))
    }

    /// The tokens that end by `offset`, nearest first.
    pub fn before(&self, offset: usize) -> impl Iterator<Item = (Mark, Range<usize>)> {
        self.tokens[..self.tokens.partition_point(|it| it.1.end <= offset)].iter().rev().cloned()
    }

    /// The tokens that start at `offset` or later.
    pub fn after(&self, offset: usize) -> impl Iterator<Item = (Mark, Range<usize>)> {
        self.tokens[self.tokens.partition_point(|it| it.1.end <= offset)..].iter().cloned()
    }
}

/// Where the first token that is no comment starts, if it is a comma.
pub fn comma(mut tokens: impl Iterator<Item = (Mark, Range<usize>)>) -> Option<usize> {
    let (mark, range) = tokens.find(|(mark, _)| matches!(mark, Mark::Comma | Mark::Other))?;
    (mark == Mark::Comma).then_some(range.start)
}

/// The JSON Pointer of a member of `parent`.
pub fn member(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

pub fn unescaped(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

impl Node {
    fn of(key: Option<String>, start: usize, value: &ast::Value) -> Self {
        let children = match value {
            ast::Value::Object(object) => (object.properties.iter())
                .map(|it| Self::of(Some(it.name.as_str().into()), it.start(), &it.value))
                .collect(),
            ast::Value::Array(list) => {
                list.elements.iter().map(|item| Self::of(None, item.start(), item)).collect()
            }
            _ => Vec::new(),
        };
        Self { key, start, value: value.start()..value.end(), children }
    }
}
