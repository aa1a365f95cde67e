//! Whether two globs for one file name can match the same name.

/// Stands in a command or path for text that is known only at run time. No real argument or file
/// name can hold this character.
pub const HOLE: char = '\0';

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Plain(char),
    /// The inside of a `[…]` that lists characters and ranges.
    Class(Box<[char]>),
    /// `?`, or a class that is read as one because that errs towards a match.
    One,
    Run,
}

impl Token {
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(one), Self::Plain(other)) => one == other,
            (Self::Plain(it), Self::Class(class)) | (Self::Class(class), Self::Plain(it)) => {
                let spans = |three: &[char]| three[1] == '-' && (three[0]..=three[2]).contains(it);
                class.contains(it) || class.windows(3).any(spans)
            }
            _ => true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct NameGlob(Vec<Token>);

impl NameGlob {
    pub fn literal(name: &str) -> Self {
        Self(name.chars().map(Token::Plain).collect())
    }

    /// A hole stands for any text. A shell's word has lost its escapes, and a rule's has not.
    pub fn new(text: &str, has_escapes: bool) -> Self {
        let (mut tokens, mut rest) = (Vec::new(), text.chars());
        while let Some(character) = rest.next() {
            let token = match character {
                '\\' if has_escapes => Token::Plain(rest.next().unwrap_or('\\')),
                '*' | HOLE => Token::Run,
                // The parser leaves a hole for the parentheses of an extended glob.
                '?' | '+' | '@' | '!' if rest.as_str().starts_with(HOLE) => Token::Run,
                '?' => Token::One,
                '[' => match class(rest.as_str()) {
                    Some((token, after)) => {
                        rest = after.chars();
                        token
                    }
                    None => Token::Plain('['),
                },
                _ => Token::Plain(character),
            };
            if token != Token::Run || tokens.last() != Some(&Token::Run) {
                tokens.push(token);
            }
        }
        Self(tokens)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (&self.0[..], &other.0[..]);
        match (one.contains(&Token::Run), other.contains(&Token::Run)) {
            // Each one's run can take whatever the other has between its ends.
            (true, true) => {
                ends_meet(one.iter(), other.iter())
                    && ends_meet(one.iter().rev(), other.iter().rev())
            }
            (true, false) => covers(one, other),
            (false, true) => covers(other, one),
            (false, false) => one.len() == other.len() && ends_meet(one.iter(), other.iter()),
        }
    }
}

/// The class that `text` continues after a `[`, and what follows it.
fn class(text: &str) -> Option<(Token, &str)> {
    let members = text.strip_prefix(['!', '^']).unwrap_or(text);
    let first = members.chars().next()?.len_utf8();
    let (inside, after) = members.split_at(first + members[first..].find(']')?);
    if inside.contains(['[', '\\', HOLE]) {
        // As in `[[:alpha:]]`, it may end at a later bracket.
        return Some((Token::Run, members.rsplit(']').next()?));
    }
    let is_negated = members.len() < text.len();
    Some((
        if is_negated { Token::One } else { Token::Class(inside.chars().collect()) },
        &after[1..],
    ))
}

/// Whether the two agree up to the first run in either.
fn ends_meet<'a>(
    one: impl Iterator<Item = &'a Token>,
    other: impl Iterator<Item = &'a Token>,
) -> bool {
    let mut pairs =
        one.zip(other).take_while(|(one, other)| **one != Token::Run && **other != Token::Run);
    pairs.all(|(one, other)| one.meets(other))
}

/// `glob` has a run, and `fixed` has none.
fn covers(glob: &[Token], fixed: &[Token]) -> bool {
    let mut pieces = glob.split(|token| *token == Token::Run);
    let [head, tail] = [pieces.next(), pieces.next_back()].map(Option::unwrap_or_default);
    let middle = fixed.len().checked_sub(tail.len()).and_then(|end| fixed.get(head.len()..end));
    let Some(mut rest) = middle else { return false };
    ends_meet(head.iter(), fixed.iter())
        && ends_meet(tail.iter().rev(), fixed.iter().rev())
        && pieces.all(|piece| {
            let at = rest.windows(piece.len()).position(|it| ends_meet(it.iter(), piece.iter()));
            at.map(|at| rest = &rest[at + piece.len()..]).is_some()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to `length` pieces.
    fn texts(pieces: &[&str], length: usize) -> Vec<String> {
        (0..length).fold(vec![String::new()], |shorter, _| {
            let longer =
                shorter.iter().flat_map(|it| pieces.iter().map(move |p| format!("{it}{p}")));
            longer.chain([String::new()]).collect()
        })
    }

    #[test]
    fn two_globs_overlap_exactly_when_some_name_matches_both() {
        let names = texts(&["a", "b", "c"], 5);
        let globs = texts(&["a", "b", "*", "?", "[b-c]"], 3);
        let matched = |glob: &String| -> Vec<_> {
            names.iter().map(|name| fast_glob::glob_match(glob, name)).collect()
        };
        let globs: Vec<_> = globs.iter().map(|it| (it, matched(it))).collect();
        for (one, its) in &globs {
            for (other, others) in &globs {
                let is_shared = its.iter().zip(others).any(|(one, other)| *one && *other);
                let overlaps = NameGlob::new(one, false).overlaps(&NameGlob::new(other, true));
                assert_eq!(overlaps, is_shared, "{one} and {other}");
            }
        }
    }
}
