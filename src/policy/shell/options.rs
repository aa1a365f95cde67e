//! Separates a program's options from its operands, as `getopt_long` does.

use super::expand::Argument;

/// Whether `argument` is a cluster of short options, such as `-rf`, that holds `letter`.
pub fn has_flag(argument: &str, letter: char) -> bool {
    let letters = argument.strip_prefix('-').unwrap_or_default();
    letters.bytes().all(|byte| byte.is_ascii_alphanumeric()) && letters.contains(letter)
}

#[derive(Default)]
pub struct Options<'a> {
    given: Vec<(Name<'a>, Option<Argument>)>,
    /// Keeps repeated flags from filling `given`.
    flags_seen: u128,
    /// The operands among the options.
    pub operands: Vec<&'a Argument>,
    /// What follows the options, if they end at the first operand.
    pub rest: &'a [Argument],
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Short(char),
    Long(&'a str),
}

impl Name<'_> {
    /// `names` is a list such as `-u --user`.
    fn is_in(self, names: &str, may_be_shortened: bool) -> bool {
        names.split_ascii_whitespace().any(|name| match (self, name.strip_prefix("--")) {
            (Self::Long(typed), Some(name)) => {
                typed == name || may_be_shortened && name.starts_with(typed)
            }
            (Self::Short(letter), None) => name.ends_with(letter),
            _ => false,
        })
    }
}

impl<'a> Options<'a> {
    /// Options may come anywhere. Those in `valued` take a value.
    pub fn anywhere(arguments: &'a [Argument], valued: &str) -> Self {
        let mut options = Self { rest: arguments, ..Self::default() };
        while options.read(valued, false)
            && let Some(operand) = options.rest.split_off_first()
        {
            options.operands.push(operand);
        }
        options.operands.extend(std::mem::take(&mut options.rest));
        options
    }

    /// Options end at the first operand, as for a program that runs another.
    pub fn leading(arguments: &'a [Argument], valued: &str) -> Self {
        let mut options = Self { rest: arguments, ..Self::default() };
        options.read(valued, true);
        options
    }

    /// Reads options up to an operand, and says whether more could follow it.
    fn read(&mut self, valued: &str, is_leading: bool) -> bool {
        while let Some((argument, rest)) = self.rest.split_first() {
            let text = argument.text.as_str();
            // Shells switch options off with `+`.
            let Some(letters) = text.strip_prefix(|it| it == '-' || it == '+' && is_leading) else {
                break;
            };
            if letters.is_empty() {
                break;
            }
            self.rest = rest;
            match letters.strip_prefix('-') {
                Some("") => return false,
                Some(long) => {
                    let (name, value) = long.split_once('=').unzip();
                    let name = Name::Long(name.unwrap_or(long));
                    let value = match value {
                        None if name.is_in(valued, is_leading) => {
                            self.rest.split_off_first().cloned()
                        }
                        value => value.map(|value| argument.with_text(value)),
                    };
                    self.given.push((name, value));
                }
                None => self.cluster(argument, letters, valued),
            }
        }
        true
    }

    fn cluster(&mut self, argument: &Argument, letters: &str, valued: &str) {
        for (at, letter) in letters.char_indices() {
            let bit = 1 << u32::from(letter).min(127);
            if self.flags_seen & bit != 0 {
                continue;
            }
            let name = Name::Short(letter);
            if !name.is_in(valued, false) {
                self.flags_seen |= bit;
                self.given.push((name, None));
                continue;
            }
            let value = match &letters[at + letter.len_utf8()..] {
                "" => self.rest.split_off_first().cloned(),
                attached => Some(argument.with_text(attached)),
            };
            return self.given.push((name, value));
        }
    }

    pub fn has(&self, names: &str) -> bool {
        self.given.iter().any(|(name, _)| name.is_in(names, true))
    }

    /// For a long option whose first letters are another option.
    pub fn has_exactly(&self, names: &str) -> bool {
        self.given.iter().any(|(name, _)| name.is_in(names, false))
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Argument> {
        let named = self.given.iter().filter(move |(name, _)| name.is_in(names, true));
        named.filter_map(|(_, value)| value.as_ref())
    }
}
