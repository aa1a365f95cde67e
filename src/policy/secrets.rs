//! Finds keys and tokens in text, in one pass.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::logins;

const REDACTED: &str = "[redacted]";

/// What follows a marker.
#[derive(Clone, Copy)]
enum Shape {
    /// A token of this kind, with at least so many more characters.
    Token(&'static str, usize),
    AwsKeyId,
    AwsSecret,
    PemBlock,
    /// The rest only suggest a secret. They are redacted, and never make a rule apply.
    Jwt,
    Assignment,
    Cookie,
    Credential,
    UserAndPassword,
    UrlPassword,
}

const MARKERS: &[(&[&str], Shape)] = &[
    (&["AKIA", "ASIA"], Shape::AwsKeyId),
    (&["secret_access_key", "secretaccesskey"], Shape::AwsSecret),
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], Shape::Token("github-token", 30)),
    (&["glpat-"], Shape::Token("gitlab-token", 20)),
    (&["sk-ant-"], Shape::Token("anthropic-key", 20)),
    (&["sk-proj-", "sk-svcacct-", "sk-admin-"], Shape::Token("openai-key", 20)),
    (&["sk-"], Shape::Token("api-key", 40)),
    (&["ksk_"], Shape::Token("kiro-key", 20)),
    (&["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-"], Shape::Token("slack-token", 20)),
    (&["sk_live_", "rk_live_"], Shape::Token("stripe-key", 20)),
    (&["AIza"], Shape::Token("google-key", 35)),
    (&["npm_"], Shape::Token("npm-token", 36)),
    (&["pypi-AgE"], Shape::Token("pypi-token", 40)),
    (&["hf_"], Shape::Token("hugging-face-token", 34)),
    (&["-----BEGIN "], Shape::PemBlock),
    (&["eyJ"], Shape::Jwt),
    (&["password", "passwd", "passphrase", "secret", "token", "credential"], Shape::Assignment),
    (&["_key", "-key", "apikey", "accesskey", "_pass", "_pwd", "_auth"], Shape::Assignment),
    (&["signature"], Shape::Assignment),
    (&["cookie"], Shape::Cookie),
    (&["bearer ", ": basic ", ": token "], Shape::Credential),
    (&[" -u ", " --user "], Shape::UserAndPassword),
    (&["://"], Shape::UrlPassword),
];

type Marker = (&'static str, Shape);

struct Finding {
    span: Range<usize>,
    /// Known where the text can hardly be anything but a secret.
    kind: Option<&'static str>,
}

/// `text` with every likely secret replaced.
pub fn redact(text: &str) -> Cow<'_, str> {
    replace(text, true)
}

/// `text` without what can hardly be anything but a secret.
pub fn redact_certain(text: &str) -> Cow<'_, str> {
    replace(text, false)
}

fn replace(text: &str, with_hints: bool) -> Cow<'_, str> {
    let mut spans = Vec::new();
    scan(text, with_hints, |finding| spans.push(finding.span));
    if with_hints {
        spans.extend(logins::value_starts(text).into_iter().map(|start| {
            let (value, length) = unquoted(&text[start..]);
            text.len() - value.len()..text.len() - value.len() + length
        }));
        spans.sort_by_key(|span| span.start);
    }
    let (mut redacted, mut copied) = (String::new(), 0);
    for span in spans.into_iter().filter(|span| !span.is_empty()) {
        if span.start >= copied {
            redacted.extend([&text[copied..span.start], REDACTED]);
        }
        copied = copied.max(span.end);
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(redacted + &text[copied..]) }
}

pub fn holds_secret(text: &str) -> bool {
    !kinds_in(text).is_empty()
}

/// The kinds of secret that `text` certainly holds.
pub fn kinds_in(text: &str) -> Vec<&'static str> {
    let mut kinds = Vec::new();
    scan(text, false, |finding| kinds.extend(finding.kind.filter(|kind| !kinds.contains(kind))));
    kinds
}

type Search = (Option<AhoCorasick>, Vec<Marker>);

fn search(kind: AhoCorasickKind) -> Search {
    let each = |(texts, shape): &(&[&'static str], Shape)| -> Vec<_> {
        texts.iter().map(|text| (*text, *shape)).collect()
    };
    let markers: Vec<_> = MARKERS.iter().flat_map(each).collect();
    let searcher = AhoCorasick::builder()
        .kind(Some(kind))
        .ascii_case_insensitive(true)
        .match_kind(MatchKind::LeftmostLongest)
        .build(markers.iter().map(|(text, _)| text));
    (searcher.ok(), markers)
}

fn scan(text: &str, with_hints: bool, mut report: impl FnMut(Finding)) {
    // Every start scans a few settings, which do not repay the making of the faster one.
    static FOR_SHORT: LazyLock<Search> =
        LazyLock::new(|| search(AhoCorasickKind::NoncontiguousNFA));
    static FOR_LONG: LazyLock<Search> = LazyLock::new(|| search(AhoCorasickKind::DFA));
    let search = if text.len() < 512 { &*FOR_SHORT } else { &*FOR_LONG };
    let (Some(searcher), markers) = search else {
        return report(Finding { span: 0..text.len(), kind: Some("unchecked") });
    };
    let mut at = 0;
    while let Some(found) = searcher.find(&text[at..]) {
        let (marker, shape) = markers[found.pattern()];
        let span = at + found.start()..at + found.end();
        let finding = match shape {
            Shape::Token(..) | Shape::AwsKeyId | Shape::PemBlock => key(text, &span, marker, shape),
            Shape::AwsSecret => hint(text, &span, shape).map(|span| {
                let is_key = span.len() == 40 && looks_random(&text[span.clone()]);
                Finding { span, kind: is_key.then_some("aws-secret-key") }
            }),
            _ if with_hints => hint(text, &span, shape).map(|span| Finding { span, kind: None }),
            _ => None,
        };
        // Every marker starts with an ASCII character.
        at = finding.as_ref().map_or(span.start + 1, |finding| finding.span.end);
        finding.into_iter().for_each(&mut report);
    }
}

fn key(text: &str, marker: &Range<usize>, spelling: &str, shape: Shape) -> Option<Finding> {
    let (before, rest) = (&text.as_bytes()[..marker.start], &text[marker.end..]);
    // In JSON and in quoted commands, a token can follow an escaped line break.
    let starts_word = !before.last().is_some_and(u8::is_ascii_alphanumeric)
        || matches!(before, [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _]);
    if !starts_word || &text[marker.clone()] != spelling {
        return None;
    }
    let (length, kind) = match shape {
        Shape::Token(kind, least) => {
            let length = run(rest, is_token_byte);
            if length < least {
                return None;
            }
            (length, looks_random(&rest[..length]).then_some(kind))
        }
        Shape::AwsKeyId => {
            let length = rest.bytes().take(17).take_while(u8::is_ascii_alphanumeric).count();
            if length != 16 || rest[..16].bytes().any(|byte| byte.is_ascii_lowercase()) {
                return None;
            }
            (length, looks_random(&rest[..length]).then_some("aws-access-key"))
        }
        _ => {
            let label = run(rest, |byte| byte.is_ascii_uppercase() || byte == b' ');
            let body = rest[label..]
                .strip_prefix("-----")
                .filter(|_| rest[..label].contains("PRIVATE KEY"))?;
            let length = body.find("-----").unwrap_or(body.len());
            let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
            let mut lines = body.as_bytes()[..length].split(|byte| !is_base64(byte));
            let has_key = lines.any(|line| line.len() >= 40);
            (rest.len() - body.len() + length, has_key.then_some("private-key"))
        }
    };
    Some(Finding { span: marker.start..marker.end + length, kind })
}

fn hint(text: &str, marker: &Range<usize>, shape: Shape) -> Option<Range<usize>> {
    // Where a search can fail it is bounded, which keeps the whole pass linear.
    let rest = &text[marker.end..];
    let near = &rest[..rest.floor_char_boundary(256)];
    let (skipped, length) = match shape {
        Shape::Jwt => {
            let length = run(rest, |byte| is_token_byte(byte) || byte == b'.');
            return (length >= 40).then(|| marker.start..marker.end + length);
        }
        Shape::Credential => {
            (0, Some(value_length(rest, is_value_byte)).filter(|length| *length >= 8)?)
        }
        Shape::UserAndPassword => {
            let user = near[..run(near, |byte| byte > b' ')].find(':')? + 1;
            (user, value_length(&rest[user..], is_value_byte))
        }
        Shape::UrlPassword => {
            let authority = &near[..run(near, |byte| byte > b' ' && byte != b'/')];
            let end = authority.rfind('@')?;
            let start = authority[..end].find(':')? + 1;
            (start, end - start)
        }
        Shape::Cookie => cookies(&text[..marker.start], rest)?,
        _ => assigned_value(&text[..marker.start], rest)?,
    };
    let start = marker.end + skipped;
    (length > 0).then_some(start..start + length)
}

/// The value in `NAME=value`, `"name": "value"` or `--name value`, as an offset and a length.
fn assigned_value(before: &str, rest: &str) -> Option<(usize, usize)> {
    let name = rest.bytes().take(32).take_while(|byte| is_token_byte(*byte)).count();
    let after_name = rest[name..].trim_start_matches(['"', '\'', '\\']);
    let word = before.bytes().rev().take(32).take_while(|byte| is_token_byte(*byte)).count();
    let is_option = before[before.len() - word..].starts_with('-');
    let value = match after_name.trim_start_matches(' ').strip_prefix(['=', ':']) {
        Some(value) if !value.starts_with([':', '=']) => value,
        None if is_option && name == 0 && !rest.starts_with(" -") => rest.strip_prefix(' ')?,
        _ => return None,
    };
    let (value, length) = unquoted(value.trim_start_matches(' '));
    Some((rest.len() - value.len(), length))
}

/// As [`assigned_value`], but a header's list of cookies is one value.
fn cookies(before: &str, rest: &str) -> Option<(usize, usize)> {
    let (skipped, length) = assigned_value(before, rest)?;
    let list = &rest[skipped..];
    if rest[..skipped].trim_end() != ":" || !list[..length].contains('=') {
        return Some((skipped, length));
    }
    // A cookie can be in the quotes that the header is not in.
    let opening = before.bytes().next_back().filter(|byte| b"\"'".contains(byte));
    let closes = |byte| opening.map_or(b"\"'".contains(&byte), |quote| quote == byte);
    Some((skipped, run(list, |byte| byte >= b' ' && !closes(byte))))
}

/// `value` past its opening quote, and the length of the value there.
fn unquoted(value: &str) -> (&str, usize) {
    let value = value.strip_prefix('\\').map_or(value, |it| it.trim_start_matches([' ', '\\']));
    match value.as_bytes().first() {
        Some(quote @ (b'"' | b'\'')) => {
            (&value[1..], value_length(&value[1..], |it| it != *quote && it != b'\n'))
        }
        _ => (value, value_length(value, is_value_byte)),
    }
}

/// The length of the leading bytes that `accepts`, which must treat all non-ASCII bytes alike.
fn run(text: &str, accepts: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|byte| accepts(*byte)).count()
}

/// A reference to a variable is no value.
fn value_length(text: &str, accepts: impl Fn(u8) -> bool) -> usize {
    if text.starts_with('$') { 0 } else { run(text, accepts) }
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

fn is_value_byte(byte: u8) -> bool {
    byte > b' ' && !b"\"'&;".contains(&byte)
}

/// Tells a token from a placeholder such as `xxxx`, and from a long name such as `config_cache`.
fn looks_random(token: &str) -> bool {
    let distinct = token.bytes().fold(0u128, |seen, byte| seen | 1 << (byte & 127)).count_ones();
    let is_no_word = |piece: &str| {
        piece.len() >= 16 && piece.bytes().filter(|byte| !byte.is_ascii_lowercase()).count() >= 4
    };
    distinct >= 8 && token.split(['_', '-']).any(is_no_word)
}
