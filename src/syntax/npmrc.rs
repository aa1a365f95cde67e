//! npm's kind of INI file.

use std::collections::BTreeMap;

use crate::text::settings_lines;

/// The settings above the first `[section]`.
pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let lines = settings_lines(text).map(str::trim);
    let lines = lines.take_while(|line| !line.starts_with('['));
    let settings =
        lines.filter(|line| !line.starts_with([';', '#'])).filter_map(|line| line.split_once('='));
    let clean = |text: &str| expand(&unquote(text.trim()), &variable);
    settings.map(|(name, value)| (clean(name), clean(value))).collect()
}

/// Double quotes hold JSON. Outside quotes, `;` and `#` start a comment unless they are escaped.
fn unquote(text: &str) -> String {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(inner) = within('"').or_else(|| within('\'')) {
        return serde_json::from_str(text).unwrap_or_else(|_| inner.into());
    }
    let (mut plain, mut rest) = (String::new(), text.chars().peekable());
    while let Some(next) = rest.next().filter(|next| !matches!(next, ';' | '#')) {
        let escaped = rest.next_if(|after| next == '\\' && matches!(after, '\\' | ';' | '#'));
        plain.push(escaped.unwrap_or(next));
    }
    plain.trim_end().into()
}

/// Replaces `${NAME}`, which stays if it is not set, and `${NAME?}`, which does not.
fn expand(mut text: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        let unset = || if name.ends_with('?') { String::new() } else { format!("${{{name}}}") };
        expanded.extend([before, &variable(name.trim_end_matches('?')).unwrap_or_else(unset)]);
        text = after;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_comments_and_variables_are_read_as_npm_reads_them() {
        let text = "\u{feff}a = \"x;\\\"y\"\r\n; b=1\nc=z\\#\\;\\n # why\nd=${SET}-${UNSET}-${UNSET?}\n[s]\ne=1";
        let settings = parse(text, |name| (name == "SET").then(|| "value".into()));
        let expected = [("a", "x;\"y"), ("c", "z#;\\n"), ("d", "value-${UNSET}-")];
        assert_eq!(settings, expected.map(|(name, value)| (name.into(), value.into())).into());
    }
}
