//! Expands words as far as that can be done before they run, and leaves holes for the rest.

use std::ops::Range;

use launchers::layout;

use super::syntax::{List, Part, Word, name_length};
use super::walk::{Input, Walker};
use super::{Bounded, Result, Unparsable};
use crate::policy::access::HOLE;
use crate::policy::braces::{self, Marks};

/// Control characters stand for unquoted braces and for the breaks between words.
const MARKS: Marks = Marks { open: 1, comma: 2, close: 3 };
const BREAK: char = '\x04';
const MAX_VALUE_BYTES: usize = 4096;
/// What a process substitution expands to.
pub const PIPE: &str = "/dev/fd/63";

#[derive(Clone, Default)]
pub struct Argument {
    pub text: String,
    /// The shell may yet make other words of it: it has a glob or an unquoted hole.
    pub is_loose: bool,
    /// The accesses whose output is in it.
    pub sources: Range<usize>,
}

impl Argument {
    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), is_loose: self.is_loose, sources: self.sources.clone() }
    }
}

/// A word read in two ways.
pub struct Expansion {
    /// With a hole for each variable.
    pub certain: Argument,
    /// With the values that the script last gave them, if it gave any. Control flow may differ.
    pub likely: Option<Argument>,
}

impl Expansion {
    pub fn best(&self) -> &Argument {
        self.likely.as_ref().unwrap_or(&self.certain)
    }

    fn push(&mut self, text: &str, is_loose: bool) {
        for argument in std::iter::once(&mut self.certain).chain(&mut self.likely) {
            argument.text += text;
            argument.is_loose |= is_loose;
        }
    }
}

impl Walker<'_, '_> {
    /// Expands a word that stays one word, and walks the commands in it.
    pub fn text(&mut self, word: &Word, input: &Input) -> Result<Expansion> {
        self.expand(word, input, false)
    }

    /// The arguments that `words` certainly make, and those that they likely make if they differ.
    pub fn arguments(
        &mut self,
        words: &[Word],
        input: &Input,
    ) -> Result<(Vec<Argument>, Option<Vec<Argument>>)> {
        let expanded = words.iter().map(|word| self.expand(word, input, true));
        let expanded = expanded.collect::<Result<Vec<_>>>()?;
        let mut likely = None;
        if expanded.iter().any(|word| word.likely.is_some()) {
            likely = Some(self.split(expanded.iter().map(|word| word.best().clone()))?);
        }
        Ok((self.split(expanded.into_iter().map(|word| word.certain))?, likely))
    }

    fn split(&mut self, words: impl Iterator<Item = Argument>) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        for word in words {
            if !word.text.bytes().any(is_mark) {
                arguments.push(word);
                continue;
            }
            for alternative in braces::expand(&word.text, MARKS).ok_or(Unparsable::TooLarge)? {
                for field in alternative.split(BREAK).filter(|field| !field.is_empty()) {
                    self.budget.spend(field.len())?;
                    arguments.push(word.with_text(unmarked(field)));
                }
            }
        }
        Ok(arguments)
    }

    fn expand(&mut self, word: &Word, input: &Input, splits: bool) -> Result<Expansion> {
        let first_source = self.found.len();
        let mut expansion = Expansion { certain: Argument::default(), likely: None };
        let has_braces =
            splits && word.iter().any(|part| matches!(part, Part::Bare(it) if it.contains('{')));
        for part in word {
            let mut length = 0;
            match part {
                Part::Bare(text) | Part::Quoted(text) => {
                    length = text.len();
                    let is_bare = matches!(part, Part::Bare(_));
                    let is_glob = is_bare && text != "[" && text.contains(['*', '?', '[']);
                    if has_braces || text.bytes().any(is_mark) {
                        expansion.push(&marked(text, has_braces && is_bare), is_glob);
                    } else {
                        // A script that was built from unknown text has holes in its own text.
                        expansion.push(text, is_glob || is_bare && text.contains(HOLE));
                    }
                }
                Part::Variable { name, is_quoted } => {
                    length = self.variable(&mut expansion, name, splits && !is_quoted);
                }
                Part::Substitution { list, is_quoted } => {
                    self.subshell(list, input)?;
                    if prints_folder(list) {
                        length = self.variable(&mut expansion, "PWD", false);
                    } else {
                        expansion.push("\0", !is_quoted);
                    }
                }
                Part::Process { list, reads } => {
                    self.subshell(list, if *reads { &Input::Unknown } else { input })?;
                    expansion.push(PIPE, false);
                }
                Part::Computed { inner, is_quoted } => {
                    self.nested(|walker| walker.evaluated(inner, input))?;
                    expansion.push("\0", !is_quoted);
                }
            }
            self.budget.spend(length)?;
        }
        for argument in std::iter::once(&mut expansion.certain).chain(&mut expansion.likely) {
            argument.sources = first_source..self.found.len();
        }
        Ok(expansion)
    }

    /// Adds a variable's value, and gives its length.
    fn variable(&self, expansion: &mut Expansion, name: &str, splits: bool) -> usize {
        let value = match (self.variables.get(name), name) {
            (Some(value), _) => value.as_deref(),
            (None, "HOME") => {
                let is_first = expansion.certain.text.is_empty();
                expansion.push(if is_first { "~" } else { layout::HOME }, false);
                return 0;
            }
            (None, "PWD") => Some(self.folder.as_str()),
            (None, "IFS") => Some(" "),
            (None, _) => None,
        };
        let Some(value) = value else {
            expansion.push("\0", splits);
            return 0;
        };
        let likely = expansion.likely.get_or_insert_with(|| expansion.certain.clone());
        if splits {
            likely.text += &value.replace([' ', '\t', '\n'], "\x04");
            likely.is_loose |= value.contains([HOLE, '*', '?', '[']);
        } else {
            likely.text += value;
        }
        expansion.certain.text.push(HOLE);
        expansion.certain.is_loose |= splits && name != "PWD";
        value.len()
    }

    /// Expands a word that bash may then read as arithmetic, which runs what is in a subscript.
    pub fn evaluated(&mut self, word: &Word, input: &Input) -> Result<Expansion> {
        let expansion = self.text(word, input)?;
        self.check_subscripts(&expansion.certain.text);
        Ok(expansion)
    }

    pub fn check_subscripts(&mut self, text: &str) {
        let subscript = text.split_once('[').and_then(|(_, rest)| rest.rsplit_once(']'));
        if subscript.is_some_and(|(inside, _)| inside.contains("$(") || inside.contains('`')) {
            self.may_run_anything(text);
        }
    }

    /// Notes `NAME=value`. Any other mention of a name makes its value unknown.
    pub fn assign(&mut self, assignment: &str) {
        let (name, rest) = assignment.split_at(name_length(assignment));
        let value = rest.strip_prefix('=').filter(|value| value.len() <= MAX_VALUE_BYTES);
        self.variables.insert(name.into(), value.map(String::from));
    }
}

fn is_mark(byte: u8) -> bool {
    matches!(byte, 1..=4)
}

fn marked(text: &str, expands_braces: bool) -> String {
    let mark = |character| match character {
        '\x01'..='\x04' => char::REPLACEMENT_CHARACTER,
        '{' if expands_braces => char::from(MARKS.open),
        ',' if expands_braces => char::from(MARKS.comma),
        '}' if expands_braces => char::from(MARKS.close),
        other => other,
    };
    text.chars().map(mark).collect()
}

/// Turns the marks that made no list back into text. A sequence such as `{1..9}` becomes a hole.
fn unmarked(field: &str) -> String {
    let mut pieces = field.split(char::from(MARKS.open));
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(char::from(MARKS.close)) {
            Some((inside, after)) if inside.contains("..") => text.extend(["\0", after]),
            _ => text.extend(["{", piece]),
        }
    }
    text.replace(char::from(MARKS.comma), ",").replace(char::from(MARKS.close), "}")
}

fn prints_folder(list: &List) -> bool {
    let [pipeline] = &list[..] else { return false };
    matches!(&pipeline.stages[..], [command] if command.kind.is_only("pwd"))
}
