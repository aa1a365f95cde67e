//! Parses one word: its quoting, and the expansions in it.

use super::cursor::{Parser, ends_word};
use super::syntax::{List, Part, Word, is_assignment, name_length};
use super::{Bounded, Result, Unparsable, grammar};

impl Parser<'_> {
    /// The next word, if one comes before the next operator.
    pub fn word(&mut self) -> Result<Option<Word>> {
        self.skip_blanks();
        let mut word = Word::new();
        self.continue_word(&mut word)?;
        Ok(Some(word).filter(|word| !word.is_empty()))
    }

    pub fn required_word(&mut self) -> Result<Word> {
        self.word()?.ok_or(Unparsable::Expected("a word"))
    }

    fn continue_word(&mut self, word: &mut Word) -> Result<()> {
        self.budget.spend(0)?;
        while let Some(byte) = self.peek() {
            let last = match word.last() {
                Some(Part::Bare(text)) => text.bytes().next_back(),
                _ => None,
            };
            match (byte, last) {
                (b'<' | b'>', _) if self.process(word)? => {}
                (b'(', Some(b'=')) if is_assignment(word) => {
                    word.push(Part::Computed { inner: self.nested(Self::array)?, is_quoted: true });
                    return Ok(());
                }
                // An extended glob.
                (b'(', Some(b'?' | b'*' | b'+' | b'@' | b'!')) => self.group(word)?,
                _ if ends_word(byte) => break,
                _ if self.quoting(word)? => {}
                _ => push(word, self.plain(ends_word), false),
            }
        }
        Ok(())
    }

    /// The right side of `=~`, in which `|` and parentheses belong to the word.
    pub fn regular_expression(&mut self) -> Result<Word> {
        self.skip_blanks();
        let mut word = Word::new();
        loop {
            self.continue_word(&mut word)?;
            if self.peek() == Some(b'(') {
                self.group(&mut word)?;
            } else if !self.eat("|") {
                return Ok(word);
            }
        }
    }

    fn group(&mut self, word: &mut Word) -> Result<()> {
        self.expect("(")?;
        word.push(Part::Computed { inner: self.enclosed(b'(', b')', false)?, is_quoted: false });
        Ok(())
    }

    fn array(&mut self) -> Result<Word> {
        self.expect("(")?;
        let mut elements = Word::new();
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(elements);
            }
            elements.extend(self.required_word()?);
        }
    }

    /// `((…))`, unless it turns out to be two nested subshells.
    pub fn arithmetic(&mut self) -> Result<Option<Word>> {
        let start = self.at;
        if !self.eat("((") {
            return Ok(None);
        }
        let expression = self.enclosed(b'(', b')', true)?;
        if self.eat(")") {
            return Ok(Some(expression));
        }
        self.budget.spend(self.at - start)?;
        self.at = start;
        Ok(None)
    }

    /// At least one character, and then up to the next that could mean something.
    fn plain(&mut self, stops: impl Fn(u8) -> bool) -> &str {
        let rest = self.rest();
        let is_plain =
            |byte: &u8| !stops(*byte) && !matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`');
        let length = 1 + rest.bytes().skip(1).take_while(is_plain).count();
        self.at += length;
        &rest[..length]
    }

    /// Reads an escape, a string or an expansion, if one comes next outside double quotes.
    fn quoting(&mut self, word: &mut Word) -> Result<bool> {
        if self.peek() == Some(b'\\') {
            self.escape(word, |_| true);
        } else if self.peek() == Some(b'\'') {
            push(word, self.single_quoted()?, true);
        } else if let Some(start) = self.quote_after_dollar(b'\'') {
            self.at = start;
            push(word, &self.ansi_quoted()?, true);
        } else if self.eat("\"") || self.eat("$\"") {
            self.double_quoted(word, Some(b'"'))?;
        } else {
            return self.expansion(word, false);
        }
        self.budget.spend(0).map(|()| true)
    }

    fn quote_after_dollar(&self, quote: u8) -> Option<usize> {
        self.end_of("$").filter(|at| self.text.as_bytes().get(*at) == Some(&quote)).map(|at| at + 1)
    }

    fn escape(&mut self, word: &mut Word, is_escapable: impl Fn(char) -> bool) {
        self.at += 1;
        match self.rest().chars().next() {
            Some('\n') => self.at += 1,
            Some(next) if is_escapable(next) => {
                push(word, &self.rest()[..next.len_utf8()], true);
                self.at += next.len_utf8();
            }
            _ => push(word, "\\", true),
        }
    }

    fn single_quoted(&mut self) -> Result<&str> {
        let (text, _) = self.rest()[1..].split_once('\'').ok_or(Unparsable::Expected("'"))?;
        self.at += text.len() + 2;
        Ok(text)
    }

    fn ansi_quoted(&mut self) -> Result<String> {
        let rest = self.rest().as_bytes();
        let mut length = 0;
        while *rest.get(length).ok_or(Unparsable::Expected("'"))? != b'\'' {
            length += if rest[length] == b'\\' { 2 } else { 1 };
        }
        self.at += length + 1;
        Ok(super::escapes::decode(&rest[..length]))
    }

    /// Text in which only `$`, backquotes and some escapes count, up to `closer` or the end.
    fn double_quoted(&mut self, word: &mut Word, closer: Option<u8>) -> Result<()> {
        push(word, "", true);
        while self.peek() != closer {
            match self.peek().ok_or(Unparsable::Expected("\""))? {
                b'\\' => self.escape(word, |next| {
                    matches!(next, '$' | '`' | '\\') || Some(next) == closer.map(char::from)
                }),
                b'$' | b'`' if self.expansion(word, true)? => {}
                _ => push(word, self.plain(|_| false), true),
            }
        }
        self.at += usize::from(closer.is_some());
        Ok(())
    }

    /// Reads `text` as the body of a here-document.
    pub fn expansions_in(&mut self, text: &str) -> Result<Word> {
        let mut word = Word::new();
        self.nested(|outer| Parser::new(text, outer.budget)?.double_quoted(&mut word, None))?;
        Ok(word)
    }

    fn expansion(&mut self, word: &mut Word, is_quoted: bool) -> Result<bool> {
        if self.eat("`") {
            word.push(Part::Substitution { list: self.backquoted(is_quoted)?, is_quoted });
            return Ok(true);
        }
        if !self.eat("$") {
            return Ok(false);
        }
        self.budget.spend(0)?;
        let rest = self.rest();
        let braced = rest.strip_prefix('{').map(|rest| rest.split_at(name_length(rest)));
        let part = if let Some(inner) = self.arithmetic()? {
            Part::Computed { inner, is_quoted: true }
        } else if self.eat("(") {
            Part::Substitution { list: self.substitution()?, is_quoted }
        } else if let Some((name, _)) = braced.filter(|(_, after)| after.starts_with('}')) {
            self.at += name.len() + 2;
            Part::Variable { name: name.into(), is_quoted }
        } else if self.eat("{") {
            if self.rest().starts_with([' ', '\t', '\n', '|']) {
                // Bash 5.3 runs the commands in `${ …; }`.
                self.eat("|");
                let list = self.nested(Self::list)?;
                self.expect("}").map(|()| Part::Substitution { list, is_quoted })?
            } else {
                Part::Computed { inner: self.enclosed(b'}', b'}', is_quoted)?, is_quoted }
            }
        } else if self.eat("[") {
            Part::Computed { inner: self.enclosed(b'[', b']', true)?, is_quoted: true }
        } else {
            let is_special =
                rest.starts_with(|it: char| it.is_ascii_digit() || "@*#?$!-".contains(it));
            let name = &rest[..if is_special { 1 } else { name_length(rest) }];
            if name.is_empty() {
                push(word, "$", true);
                return Ok(true);
            }
            self.at += name.len();
            Part::Variable { name: name.into(), is_quoted: is_quoted && name != "@" }
        };
        word.push(part);
        Ok(true)
    }

    fn process(&mut self, word: &mut Word) -> Result<bool> {
        let reads = self.eat(">(");
        if !reads && !self.eat("<(") {
            return Ok(false);
        }
        word.push(Part::Process { list: self.substitution()?, reads });
        Ok(true)
    }

    /// The commands up to a closing parenthesis. Their line breaks start no outer here-document.
    fn substitution(&mut self) -> Result<List> {
        let outer = std::mem::take(&mut self.documents);
        let was_inside = std::mem::replace(&mut self.is_in_substitution, true);
        let list = self.nested(Self::list)?;
        self.is_in_substitution = was_inside;
        if !std::mem::replace(&mut self.documents, outer).is_empty() {
            return Err(Unparsable::Expected("a here-document's body"));
        }
        self.expect(")").map(|()| list)
    }

    fn backquoted(&mut self, is_quoted: bool) -> Result<List> {
        let mut script = String::new();
        let mut characters = self.rest().chars();
        loop {
            match characters.next().ok_or(Unparsable::Expected("`"))? {
                '`' => break,
                '\\' => match characters.next() {
                    Some(next @ ('`' | '$' | '\\')) => script.push(next),
                    Some('"') if is_quoted => script.push('"'),
                    Some('\n') => {}
                    next => script.extend(['\\'].into_iter().chain(next)),
                },
                character => script.push(character),
            }
        }
        self.at = self.text.len() - characters.as_str().len();
        self.nested(|outer| grammar::parse(&script, outer.budget))
    }

    /// What lies between a bracket and its match. Where `is_quoted`, single quotes hide a closing
    /// bracket, but not a substitution.
    fn enclosed(&mut self, open: u8, close: u8, is_quoted: bool) -> Result<Word> {
        self.nested(|parser| {
            let (mut word, mut depth) = (Word::new(), 0usize);
            loop {
                match parser.peek().ok_or(Unparsable::Expected("a closing bracket"))? {
                    byte if byte == close && depth == 0 => break,
                    byte if byte == close || byte == open => {
                        depth = if byte == close { depth - 1 } else { depth + 1 };
                        parser.at += 1;
                    }
                    b'\'' if is_quoted => {
                        let text = parser.single_quoted()?.to_owned();
                        match parser.expansions_in(&text) {
                            Err(Unparsable::Expected(_)) if text.len() <= 2 => {}
                            inner => word.extend(inner?),
                        }
                    }
                    b'<' | b'>' if !is_quoted && parser.process(&mut word)? => {}
                    _ if parser.quoting(&mut word)? => {}
                    _ => {
                        let stops = |byte| [open, close, b'<', b'>'].contains(&byte);
                        push(&mut word, parser.plain(stops), true);
                    }
                }
            }
            parser.at += 1;
            Ok(word)
        })
    }
}

fn push(word: &mut Word, text: &str, is_quoted: bool) {
    match (word.last_mut(), is_quoted) {
        (Some(Part::Bare(last)), false) | (Some(Part::Quoted(last)), true) => last.push_str(text),
        (_, false) => word.push(Part::Bare(text.into())),
        (_, true) => word.push(Part::Quoted(text.into())),
    }
}
