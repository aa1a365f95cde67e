//! Asks the user about a call, in the terminal that the agent is using.
//!
//! The agent cannot type, but it can make the terminal type, by sending it queries. So its output is
//! held while we ask, what arrives in the first moments is dropped, control sequences are never
//! read as text, and an answer needs Enter, which no terminal's reply contains.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::console::RawMode;
use super::output::{Hold, TAKE_SCREEN};
use crate::gateway::protocol::{Answer, Question};
use crate::text::printable;

/// Longer than a terminal's replies take, and than a user takes to notice and stop typing.
const DEAF_PERIOD: Duration = Duration::from_millis(500);
/// The agent may have asked for keys to be sent as control sequences. These set that aside and back.
const PLAIN_KEYS: &str = "\x1b[>0u";
const RESTORE_KEYS: &str = "\x1b[<u";

pub struct Prompt {
    pub question: Question,
    opened: Instant,
    line: Line,
    _raw: RawMode,
    _hold: Hold,
}

impl Prompt {
    pub fn open(question: Question, hold: Hold) -> io::Result<Self> {
        let raw = RawMode::enter()?;
        show(&format!(
            "{TAKE_SCREEN}{PLAIN_KEYS}\r\n\x1b[J\x1b[1mDefenseClaw: the agent is waiting to do this\x1b[0m\r\n  {}\r\n  {}\r\n{}",
            printable(&question.subject),
            printable(&question.reason),
            choices(&question),
        ));
        Ok(Self { question, opened: Instant::now(), line: Line::default(), _raw: raw, _hold: hold })
    }

    pub fn take_keys(&mut self, keys: &[u8]) -> Option<Answer> {
        let is_deaf = self.opened.elapsed() < DEAF_PERIOD;
        for &key in keys {
            // Even while deaf, so that the rest of a sequence is known for what it is.
            let entered = self.line.take(key);
            if is_deaf {
                self.line.text.clear();
            } else if let Some(answer) = entered.and_then(|text| self.understand(&text)) {
                return Some(answer);
            }
        }
        show(&format!("\r\x1b[K{}{}", choices(&self.question), self.line.text));
        None
    }

    pub fn close(self, outcome: &str) {
        show(&format!("\r\x1b[K{}{}\r\n", choices(&self.question), printable(outcome)));
    }

    fn understand(&self, text: &str) -> Option<Answer> {
        match text.to_lowercase().as_str() {
            "y" | "yes" | "o" | "once" => Some(Answer::Once),
            "a" | "always" if self.question.can_remember => Some(Answer::Always),
            "n" | "no" => Some(Answer::No),
            _ => None,
        }
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        show(RESTORE_KEYS);
    }
}

fn choices(question: &Question) -> &'static str {
    if question.can_remember {
        "Allow it? [o]nce, [a]lways or [n]o, then Enter: "
    } else {
        "Allow it? [o]nce or [n]o, then Enter: "
    }
}

fn show(text: &str) {
    // If the terminal has gone, the question times out.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A line being typed.
#[derive(Default)]
struct Line {
    text: String,
    within: Sequence,
}

#[derive(Clone, Copy, Default)]
enum Sequence {
    #[default]
    None,
    Escape,
    /// Ends at its first letter or like character.
    Control,
    /// Ends at a bell or an escape, and may hold text that the agent chose, such as a title.
    Text,
}

impl Line {
    /// Gives the line when `key` ends it.
    fn take(&mut self, key: u8) -> Option<String> {
        const INTERRUPT: u8 = 3;
        let was_within = std::mem::take(&mut self.within);
        match (was_within, key) {
            (_, INTERRUPT) => return Some("no".into()),
            (_, 0x1b) => self.within = Sequence::Escape,
            (Sequence::Escape, b'[' | b'O') | (Sequence::None, 0x9b) => {
                self.within = Sequence::Control
            }
            (Sequence::Escape, b']' | b'P' | b'_' | b'^' | b'X')
            | (Sequence::None, 0x90 | 0x98 | 0x9d..=0x9f) => self.within = Sequence::Text,
            (Sequence::Control, 0x40..=0x7e)
            | (Sequence::Text, 7 | 0x9c)
            | (Sequence::Escape, _) => {}
            (Sequence::Control | Sequence::Text, _) => self.within = was_within,
            (Sequence::None, b'\r' | b'\n') => return Some(std::mem::take(&mut self.text)),
            (Sequence::None, 8 | 0x7f) => drop(self.text.pop()),
            (Sequence::None, b'!'..=b'~') if self.text.len() < 16 => self.text.push(key.into()),
            (Sequence::None, _) => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entered(keys: &[u8]) -> Vec<String> {
        let mut line = Line::default();
        keys.iter().filter_map(|&key| line.take(key)).collect()
    }

    #[test]
    fn a_terminals_replies_are_never_an_answer() {
        assert_eq!(entered(b"\x1b[?1;2$y\r"), [""]);
        assert_eq!(entered(b"\x1b]ly\ry\r\x1b\\\r"), [""]);
        assert_eq!(entered(b"\x1bP1$ra\r\x1b\\\x9dy\r\x9cn\r"), ["n"]);
    }

    #[test]
    fn typing_is_edited_as_usual() {
        assert_eq!(entered(b"x\x7fa\x1b[D\r\x03"), ["a", "no"]);
    }
}
