//! Small operations on text, most of which make an untrusted one safe to show.

use std::borrow::Cow;

/// One line on which nothing can move the cursor, recolour or reorder what follows.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_display) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_display(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// The same JSON and a newline. JSON itself escapes only the ASCII control characters.
pub fn terminal_safe_json(json: String) -> String {
    let mut safe = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if character != '\n' && steers_display(character) {
            safe.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            safe.push(character);
        }
    }
    safe + "\n"
}

/// The lines of a terminal recording, without its colours and cursor movements.
pub fn plain_lines(recording: &[u8]) -> Vec<String> {
    let text = anstream::adapter::strip_bytes(recording).into_vec();
    String::from_utf8_lossy(&text).lines().map(|line| line.replace('\t', "    ")).collect()
}

/// The lines of a settings file. Its tool also ends one at a carriage return alone.
pub fn settings_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').split(['\n', '\r'])
}

/// At most `limit` bytes of `text`, cut at a character and marked where it was cut.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(limit)]))
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro(&typed, candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

/// `word` as a shell must be given it.
pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@,+".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return Cow::Borrowed(word);
    }
    Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
}

fn steers_display(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_reordering_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn text_is_cut_at_a_character() {
        assert_eq!(shortened("aéé", 4), "aé…");
        assert_eq!(shortened("aéé", 5), "aéé");
    }

    #[test]
    fn only_a_near_miss_gets_a_suggestion() {
        assert_eq!(closest("effct", ["match", "effect"]), Some("effect"));
        assert_eq!(closest("zzz", ["match", "effect"]), None);
    }
}
