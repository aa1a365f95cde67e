//! Moves through a script's text token by token.

use super::redirect::PendingDocument;
use super::{Bounded, Budget, Result, Unparsable};

pub struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub budget: &'a mut Budget,
    /// Here-documents whose bodies start after the next line break.
    pub documents: Vec<PendingDocument>,
    pub is_in_substitution: bool,
}

impl Bounded for Parser<'_> {
    fn budget(&mut self) -> &mut Budget {
        self.budget
    }
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, budget: &'a mut Budget) -> Result<Self> {
        budget.spend(text.len())?;
        Ok(Self { text, at: 0, budget, documents: Vec::new(), is_in_substitution: false })
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The first position from `at` that is not in a line continuation, which can split any token.
    pub fn joined(&self, mut at: usize) -> usize {
        while self.text.as_bytes()[at..].starts_with(b"\\\n") {
            at += 2;
        }
        at
    }

    /// Where `token` ends, if it comes next.
    pub fn end_of(&self, token: &str) -> Option<usize> {
        token.bytes().try_fold(self.at, |at, byte| {
            (self.text.as_bytes().get(at) == Some(&byte)).then(|| self.joined(at + 1))
        })
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.end_of(token).map(|end| self.at = end).is_some()
    }

    pub fn expect(&mut self, token: &'static str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(Unparsable::Expected(token)) }
    }

    pub fn sees(&self, keyword: &str) -> bool {
        let end = self.end_of(keyword);
        end.is_some_and(|end| self.text.as_bytes().get(end).is_none_or(|next| ends_word(*next)))
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.sees(keyword) && self.eat(keyword)
    }

    pub fn expect_keyword(&mut self, keyword: &'static str) -> Result<()> {
        if self.keyword(keyword) { Ok(()) } else { Err(Unparsable::Expected(keyword)) }
    }

    /// Skips to the next token on this line.
    pub fn skip_blanks(&mut self) {
        loop {
            self.at = self.joined(self.at);
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    pub fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.peek() == Some(b'\n') {
            self.at += 1;
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }
}

pub fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}
