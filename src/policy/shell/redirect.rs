//! Parses redirections and here-documents.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use super::cursor::Parser;
use super::syntax::{Part, Redirect, Target, Word, name_length};
use super::{Result, Unparsable};

/// Longest first.
const OPERATORS: [&str; 12] =
    ["<<<", "<<-", "&>>", "<<", "<>", "<&", ">&", ">>", ">|", "&>", "<", ">"];

pub struct PendingDocument {
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
    body: Rc<OnceCell<Word>>,
}

impl<'a> Parser<'a> {
    pub fn redirect(&mut self) -> Result<Option<Redirect>> {
        self.skip_blanks();
        let start = self.at;
        let descriptor = descriptor(self.rest());
        self.at = self.joined(start + descriptor.len());
        let may_start = match self.peek() {
            Some(b'<' | b'>') => self.end_of("<(").or(self.end_of(">(")).is_none(),
            next => next == Some(b'&') && descriptor.is_empty(),
        };
        let Some(operator) = OPERATORS.into_iter().find(|it| may_start && self.eat(it)) else {
            self.at = start;
            return Ok(None);
        };
        let reads = operator.starts_with('<');
        let word = self.required_word()?;
        let target = match operator {
            "<<<" => Target::Text(Rc::new(word.into())),
            "<<" | "<<-" => self.start_document(&word, operator == "<<-")?,
            "<&" | ">&" => Target::Duplicate { to: word, writes: !reads },
            _ => Target::File { path: word, reads, writes: operator != "<" },
        };
        let is_stdin = if descriptor.is_empty() { reads } else { descriptor.parse() == Ok(0) };
        Ok(Some(Redirect { is_stdin, target }))
    }

    fn start_document(&mut self, word: &Word, strips_tabs: bool) -> Result<Target> {
        let mut delimiter = String::new();
        for part in word {
            let (Part::Bare(text) | Part::Quoted(text)) = part else {
                return Err(Unparsable::Expected("a plain word after <<"));
            };
            delimiter += text;
        }
        let expands = word.iter().all(|part| matches!(part, Part::Bare(_)));
        let body = Rc::default();
        let target = Target::Text(Rc::clone(&body));
        self.documents.push(PendingDocument { delimiter, strips_tabs, expands, body });
        Ok(target)
    }

    pub fn read_documents(&mut self) -> Result<()> {
        for document in std::mem::take(&mut self.documents) {
            let text = self.document_text(&document);
            let body = if document.expands {
                self.expansions_in(&text)?
            } else {
                vec![Part::Quoted(text)]
            };
            document.body.get_or_init(|| body);
        }
        Ok(())
    }

    /// As in bash, the end of the script also ends the document.
    fn document_text(&mut self, document: &PendingDocument) -> String {
        let mut text = String::new();
        while self.peek().is_some() {
            if document.strips_tabs {
                self.at = self.text.len() - self.rest().trim_start_matches('\t').len();
            }
            let start = self.at;
            let line = self.document_line(document.expands);
            match line.strip_prefix(&document.delimiter) {
                Some("") => break,
                // Bash lets the parenthesis that closes a substitution share the delimiter's line.
                Some(after) if self.is_in_substitution && after.contains(')') => {
                    self.at = self.text.floor_char_boundary(start + document.delimiter.len());
                    break;
                }
                _ => text.extend([&*line, "\n"]),
            }
        }
        text
    }

    fn document_line(&mut self, joins: bool) -> Cow<'a, str> {
        let mut line = Cow::Borrowed("");
        loop {
            let piece = self.rest().split('\n').next().unwrap_or_default();
            self.at = self.text.len().min(self.at + piece.len() + 1);
            let backslashes = piece.len() - piece.trim_end_matches('\\').len();
            if !joins || backslashes.is_multiple_of(2) {
                return line + piece;
            }
            line += &piece[..piece.len() - 1];
        }
    }
}

/// The number or `{name}` that may come before an operator.
fn descriptor(text: &str) -> &str {
    let length = match text.strip_prefix('{').map(name_length) {
        Some(name) if name > 0 && text[name + 1..].starts_with('}') => name + 2,
        _ => text.bytes().take_while(u8::is_ascii_digit).count(),
    };
    &text[..length]
}
