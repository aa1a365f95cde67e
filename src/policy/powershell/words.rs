//! Splits a script into commands of literal words. It gives up at anything else, and guesses nothing.

use crate::text::quoted;

const BLANKS: [char; 2] = [' ', '\t'];
const LINE_ENDS: [char; 2] = ['\n', '\r'];
const HOME: [&str; 4] = ["$home", "${home}", "$env:userprofile", "${env:userprofile}"];

pub struct Word {
    pub text: String,
    /// It starts with a dash, and has no quotes.
    pub is_parameter: bool,
    /// It follows a comma.
    pub continues_list: bool,
}

#[derive(Default)]
pub struct Command {
    /// At least one.
    pub words: Vec<Word>,
    /// It is `$env:NAME = 'value'`, and those are its two words.
    pub is_assignment: bool,
    /// The files that its output is sent to.
    pub targets: Vec<String>,
    /// What comes before the next command, as bash has it.
    pub joint: &'static str,
}

pub struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(script: &'a str) -> Self {
        Self { rest: script }
    }

    /// Also skips what may come between commands.
    pub fn is_done(&mut self) -> bool {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r', ';']);
            if !self.skip_comment() {
                return self.rest.is_empty();
            }
        }
    }

    pub fn command(&mut self) -> Option<Command> {
        let mut command = Command::default();
        if self.eat("$env:") {
            command.words = self.assignment()?.into();
            command.is_assignment = true;
        } else {
            // Without the call operator, anything else starts an expression.
            let is_name = self.rest.starts_with(|it: char| it.is_ascii_alphabetic())
                || self.rest.trim_start_matches('.').starts_with(['/', '\\']);
            (is_name || self.eat("&")).then_some(())?;
            self.skip_blanks();
            command.words.push(self.word()?);
        }
        loop {
            self.skip_blanks();
            self.skip_comment();
            if let Some(joint) = ["&&", "||", "|"].into_iter().find(|joint| self.eat(joint)) {
                return Some(Command { joint, ..command });
            }
            if self.rest.is_empty() || self.rest.starts_with([';', '\n', '\r']) {
                return Some(Command { joint: ";", ..command });
            }
            (!command.is_assignment).then_some(())?;
            if !self.redirection(&mut command.targets)? {
                let continues_list = self.eat(",");
                self.skip_blanks();
                command.words.push(Word { continues_list, ..self.word()? });
            }
        }
    }

    fn assignment(&mut self) -> Option<[Word; 2]> {
        let name = self.take_while(|it| it.is_ascii_alphanumeric() || it == '_');
        self.skip_blanks();
        let is_free = name.starts_with(char::is_alphabetic)
            && !["home", "userprofile"].contains(&&*name.to_lowercase());
        (is_free && self.eat("=")).then_some(())?;
        self.skip_blanks();
        // A bare word there is a command.
        self.rest.starts_with(|it: char| it.is_ascii_digit() || "'\"".contains(it)).then_some(())?;
        let is_quoted = self.rest.starts_with(['\'', '"']);
        let value = self.word().filter(|it| is_quoted || it.text.parse::<u64>().is_ok())?;
        Some([Word { text: name.into(), is_parameter: false, continues_list: false }, value])
    }

    /// Whether there was one.
    fn redirection(&mut self, targets: &mut Vec<String>) -> Option<bool> {
        let operator = self.rest.strip_prefix(['1', '2', '3', '4', '5', '6', '*']);
        let Some(rest) = operator.unwrap_or(self.rest).strip_prefix('>') else {
            return Some(false);
        };
        self.rest = rest;
        if !self.eat("&1") {
            self.eat(">");
            self.skip_blanks();
            if !self.eat("$null") {
                targets.push(self.word()?.text);
            }
        }
        self.is_at_break().then_some(true)
    }

    /// Bare text, quoted text, or the two as in `--name='value'`.
    fn word(&mut self) -> Option<Word> {
        let start = self.rest;
        (!self.rest.starts_with('@')).then_some(())?;
        let mut text = self.home();
        text += self.take_while(|it| {
            !it.is_whitespace() && !is_doubtful(it) && !";|&<>(){}#$`'\",".contains(it)
        });
        if text.starts_with('-') && text.ends_with(':') {
            text.extend(["$true", "$false"].into_iter().find(|value| self.eat(value)));
        }
        let mut is_parameter = text.starts_with('-');
        if let Some(quote) = self.rest.chars().next().filter(|it| "'\"".contains(*it)) {
            let is_label = |it: char| it.is_ascii_alphanumeric() || "-_=".contains(it);
            (text.is_empty() || text.ends_with('=') && text.chars().all(is_label)).then_some(())?;
            self.quoted(quote, &mut text)?;
            is_parameter = false;
        }
        let word = Word { text, is_parameter, continues_list: false };
        (self.rest.len() < start.len() && self.is_at_break()).then_some(word)
    }

    fn quoted(&mut self, quote: char, text: &mut String) -> Option<()> {
        self.rest = self.rest.strip_prefix(quote)?;
        if quote == '"' && text.is_empty() {
            *text = self.home();
        }
        loop {
            let expands = |it| quote == '"' && matches!(it, '$' | '`');
            *text += self.take_while(|it| it != quote && !expands(it) && !is_doubtful(it));
            self.rest = self.rest.strip_prefix(quote)?;
            let Some(rest) = self.rest.strip_prefix(quote) else { return Some(()) };
            self.rest = rest;
            text.push(quote);
        }
    }

    /// `~` if a variable for the home folder comes next, and is a whole part of a path.
    fn home(&mut self) -> String {
        let start = self.rest;
        let is_home = HOME.iter().any(|name| self.eat(name))
            && (self.is_at_break() || self.rest.starts_with(['\\', '/', '"']));
        if !is_home {
            self.rest = start;
        }
        if is_home { "~".into() } else { String::new() }
    }

    fn is_at_break(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with([' ', '\t', '\n', '\r', ';', '|', '&', ','])
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches(BLANKS);
    }

    fn skip_comment(&mut self) -> bool {
        self.rest.starts_with('#') && !self.take_while(|it| !LINE_ENDS.contains(&it)).is_empty()
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest.get(..text.len()).is_some_and(|it| it.eq_ignore_ascii_case(text));
        if is_next {
            self.rest = &self.rest[text.len()..];
        }
        is_next
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|it| !is_wanted(it)).unwrap_or(self.rest.len()));
        taken
    }
}

/// The words as bash must be given them.
pub fn joined(words: &[Word]) -> String {
    words.iter().map(|word| format!("''{}", quoted(&word.text))).collect::<Vec<_>>().join(" ")
}

/// PowerShell takes typographic dashes and quotes for the plain ones.
fn is_doubtful(character: char) -> bool {
    matches!(character, '\u{2013}'..='\u{2015}' | '\u{2018}'..='\u{201e}')
        || character.is_control() && !matches!(character, '\t' | '\n' | '\r')
}
