//! Bash's grammar above the word: lists, pipelines and compound commands.

use super::cursor::Parser;
use super::syntax::{Command, Kind, List, Part, Pipeline, Word, is_assignment};
use super::{Bounded, Budget, Result, Unparsable};

const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];
const OPENERS: [&str; 8] = ["{", "[[", "if", "while", "until", "for", "select", "case"];

pub fn parse(text: &str, budget: &mut Budget) -> Result<List> {
    let mut parser = Parser::new(text, budget)?;
    let list = parser.list()?;
    parser.peek().map_or(Ok(list), |_| Err(Unparsable::Expected("a command")))
}

impl Parser<'_> {
    /// Commands up to whatever closes the enclosing construct.
    pub fn list(&mut self) -> Result<List> {
        let mut list = List::new();
        loop {
            self.skip_lines()?;
            if matches!(self.peek(), None | Some(b')' | b';')) || self.sees_closer() {
                return Ok(list);
            }
            loop {
                let stages = self.pipeline()?;
                let guards_next = self.eat("&&");
                list.push(Pipeline { stages, guards_next });
                if !guards_next && !self.eat("||") {
                    break;
                }
                self.skip_lines()?;
            }
            let ends_case = self.end_of(";;").or(self.end_of(";&")).is_some();
            if ends_case || !(self.eat(";") || self.eat("&") || self.peek() == Some(b'\n')) {
                return Ok(list);
            }
        }
    }

    fn sees_closer(&self) -> bool {
        CLOSERS.iter().any(|closer| self.sees(closer))
    }

    fn sees_compound(&self) -> bool {
        self.peek() == Some(b'(') || OPENERS.iter().any(|opener| self.sees(opener))
    }

    fn list_until(&mut self, keyword: &'static str) -> Result<List> {
        let list = self.list()?;
        self.expect_keyword(keyword).map(|()| list)
    }

    fn pipeline(&mut self) -> Result<Vec<Command>> {
        let mut stages = Vec::new();
        loop {
            while self.keyword("!") || self.time_keyword() {}
            stages.push(self.command()?);
            self.skip_blanks();
            if self.end_of("||").is_some() || !(self.eat("|&") || self.eat("|")) {
                return Ok(stages);
            }
            self.skip_lines()?;
        }
    }

    /// Before a simple command, `time` is left to be read as the program of that name.
    fn time_keyword(&mut self) -> bool {
        let start = self.at;
        if self.keyword("time") {
            self.keyword("-p");
            self.keyword("--");
            self.skip_blanks();
            if self.sees_compound() || self.sees("!") || self.sees("time") || self.sees("coproc") {
                return true;
            }
        }
        self.at = start;
        false
    }

    fn command(&mut self) -> Result<Command> {
        self.skip_blanks();
        if self.sees_compound() {
            let kind = self.nested(Self::compound)?;
            let redirects = std::iter::from_fn(|| self.redirect().transpose());
            return Ok(Command { kind, redirects: redirects.collect::<Result<_>>()? });
        }
        if self.keyword("function") {
            self.required_word()?;
            self.empty_parentheses();
            return self.deferred();
        }
        if self.keyword("coproc") {
            let start = self.at;
            self.skip_blanks();
            self.at += super::syntax::name_length(self.rest());
            self.skip_blanks();
            if !self.sees_compound() {
                self.at = start;
            }
            return self.deferred();
        }
        if self.sees_closer() {
            return Err(Unparsable::Expected("a command"));
        }
        self.simple()
    }

    fn simple(&mut self) -> Result<Command> {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
                continue;
            }
            match self.word()? {
                Some(word) if words.is_empty() && is_assignment(&word) => assignments.push(word),
                Some(word) => words.push(word),
                None => break,
            }
        }
        match (assignments.len() + redirects.len(), words.len()) {
            (0, 0) => Err(Unparsable::Expected("a command")),
            (0, 1) if self.empty_parentheses() => self.deferred(),
            _ => Ok(Command { kind: Kind::Simple { assignments, words }, redirects }),
        }
    }

    fn empty_parentheses(&mut self) -> bool {
        let start = self.at;
        let found = ["(", ")"].iter().all(|token| {
            self.skip_blanks();
            self.eat(token)
        });
        if !found {
            self.at = start;
        }
        found
    }

    fn deferred(&mut self) -> Result<Command> {
        self.skip_lines()?;
        let kind = Kind::Deferred(Box::new(self.nested(Self::command)?));
        Ok(Command { kind, redirects: Vec::new() })
    }

    fn compound(&mut self) -> Result<Kind> {
        let (mut words, mut body) = (Vec::new(), List::new());
        if let Some(expression) = self.arithmetic()? {
            words.push(expression);
        } else if self.eat("(") {
            let list = self.list()?;
            return self.expect(")").map(|()| Kind::Subshell(list));
        } else if self.keyword("{") {
            body = self.list_until("}")?;
        } else if self.keyword("[[") {
            words = self.test()?;
        } else if self.keyword("if") {
            loop {
                body.extend(self.list_until("then")?);
                body.extend(self.list()?);
                if !self.keyword("elif") {
                    break;
                }
            }
            if self.keyword("else") {
                body.extend(self.list()?);
            }
            self.expect_keyword("fi")?;
        } else if self.keyword("while") || self.keyword("until") {
            body = self.list_until("do")?;
            body.extend(self.list_until("done")?);
        } else if self.keyword("for") || self.keyword("select") {
            return self.for_loop();
        } else {
            return self.case();
        }
        Ok(Kind::Compound { words, body })
    }

    fn for_loop(&mut self) -> Result<Kind> {
        self.skip_blanks();
        if let Some(header) = self.arithmetic()? {
            return Ok(Kind::Compound { words: vec![header], body: self.loop_body()? });
        }
        let Some(Part::Bare(variable)) = self.required_word()?.pop() else {
            return Err(Unparsable::Expected("a variable's name"));
        };
        self.skip_lines()?;
        let mut values = Vec::new();
        if self.keyword("in") {
            values = std::iter::from_fn(|| self.word().transpose()).collect::<Result<_>>()?;
        }
        Ok(Kind::For { variable, values, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Result<List> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        if self.keyword("{") {
            return self.list_until("}");
        }
        self.expect_keyword("do")?;
        self.list_until("done")
    }

    fn case(&mut self) -> Result<Kind> {
        self.expect_keyword("case")?;
        let (mut words, mut body) = (vec![self.required_word()?], List::new());
        self.skip_lines()?;
        self.expect_keyword("in")?;
        loop {
            self.skip_lines()?;
            if self.keyword("esac") {
                return Ok(Kind::Compound { words, body });
            }
            self.eat("(");
            loop {
                words.push(self.required_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            body.extend(self.list()?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&") || self.sees("esac")) {
                return Err(Unparsable::Expected(";;"));
            }
        }
    }

    /// The words of `[[ … ]]`, in which `<`, `>` and parentheses are operators.
    fn test(&mut self) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("]]") {
                return Ok(words);
            } else if self.keyword("=~") {
                words.push(self.regular_expression()?);
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else if !["&&", "||", "(", ")", "<", ">"].iter().any(|token| self.eat(token)) {
                return Err(Unparsable::Expected("]]"));
            }
        }
    }
}
