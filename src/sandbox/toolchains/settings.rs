//! Copies the package managers' settings that name mirrors, and leaves their credentials behind.

use launchers::name_matches;
use serde_json::{Map, Value};

use super::Toolchains;
use super::table::Settings;
use crate::policy::redact;
use crate::syntax::merge;

pub fn add(found: &mut Toolchains, wanted: &Settings, note: &dyn Fn(&str)) {
    for name in &wanted.variables {
        let value = std::env::var(name).ok().and_then(|value| without_credentials(&value));
        found.env.extend(value.map(|value| (name.clone(), value)));
    }

    let Some(target) = wanted.to.clone() else { return };
    let keep: Vec<Vec<_>> = wanted.keep.iter().map(|key| key.split('/').collect()).collect();
    let keep: Vec<_> = keep.iter().map(Vec::as_slice).collect();
    let mut kept = wanted.start.clone();
    for file in wanted.from.iter().filter_map(|file| file.expand()) {
        match wanted.syntax.read(&file) {
            Ok(document) => merge(&mut kept, document.and_then(|it| select(it, &keep))),
            Err(error) => note(&format!("warning: {error}, so the sandbox lacks its settings")),
        }
    }
    if let Some(text) = wanted.syntax.write(&kept) {
        found.env.extend(wanted.variable.clone().map(|name| (name, target.clone())));
        found.files.insert(target.into(), text);
    }
}

/// The parts of `value` that `keys` lead to. `None` if there are none.
fn select(value: Value, keys: &[&[&str]]) -> Option<Value> {
    let is_kept = keys.iter().any(|key| key.is_empty());
    match value {
        Value::Object(fields) => {
            let field = |(name, value): (String, Value)| {
                let below = keys.iter().filter_map(|key| match key.split_first() {
                    Some((first, rest)) => name_matches(first, name.as_bytes()).then_some(rest),
                    None => Some(*key),
                });
                let below: Vec<_> = below.collect();
                Some((name, select(value, &below)?))
            };
            let fields: Map<_, _> = fields.into_iter().filter_map(field).collect();
            (!fields.is_empty()).then_some(fields.into())
        }
        Value::Array(items) => {
            let items: Vec<_> = items.into_iter().filter_map(|it| select(it, keys)).collect();
            (is_kept || !items.is_empty()).then_some(items.into())
        }
        _ if !is_kept => None,
        Value::String(text) => without_credentials(&text).map(Value::String),
        Value::Null => None,
        plain => Some(plain),
    }
}

/// `text` without the logins and queries of its URLs. `None` if a secret still seems to be in it.
fn without_credentials(text: &str) -> Option<String> {
    let mut pieces = text.split("://");
    let mut clean = pieces.next()?.to_owned();
    for piece in pieces {
        let (url, rest) = piece.split_at(piece.find(char::is_whitespace).unwrap_or(piece.len()));
        let url = &url[login_length(url, clean.ends_with("ssh"))..];
        // Go separates its addresses with these.
        let (url, next) = url.split_at(url.find([',', '|']).unwrap_or(url.len()));
        let url = url.split('?').next()?;
        // Conda's form, `HOST/t/TOKEN/CHANNEL`.
        let url = match url.split_once("/t/") {
            Some((host, token)) => {
                format!("{host}/{}", token.split_once('/').unwrap_or_default().1)
            }
            None => url.into(),
        };
        clean.extend(["://", &url, next, rest]);
    }
    (redact(&clean) == clean).then_some(clean)
}

/// How much of `url`, which has lost its scheme, is a login.
fn login_length(url: &str, needs_user: bool) -> usize {
    let authority = url.split('/').next().unwrap_or(url);
    let has_password = authority
        .split_once(':')
        .is_some_and(|(host, after)| !host.starts_with('[') && after.parse::<u16>().is_err());
    match authority.rfind('@') {
        Some(at) if needs_user && !authority[..at].contains(':') => 0,
        Some(at) => at + 1,
        // A password with a bare slash in it.
        None if has_password => url.rfind('@').map_or(0, |at| at + 1),
        None => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_leave_addresses_in_every_form() {
        for (written, clean) in [
            ("https://me:p@ss@a.test/simple", "https://a.test/simple"),
            ("https://tok@a.test:8443/x?key=1", "https://a.test:8443/x"),
            ("https://me:p/w@a.test/x", "https://a.test/x"),
            (
                "https://a:b@a.test,https://c:d@b.test|direct",
                "https://a.test,https://b.test|direct",
            ),
            ("https://a:b@a.test\nhttps://c:d@b.test", "https://a.test\nhttps://b.test"),
            ("https://a.test/t/ab-12/channel", "https://a.test/channel"),
            ("ssh://git:pw@a.test/index", "ssh://a.test/index"),
        ] {
            assert_eq!(without_credentials(written).as_deref(), Some(clean));
        }
    }

    #[test]
    fn addresses_without_a_login_stay_as_they_are() {
        for text in
            ["sparse+https://a.test:8/feed@Local/", "ssh://git@a.test/i", "http://[::1]:8/@s"]
        {
            assert_eq!(without_credentials(text).as_deref(), Some(text));
        }
    }

    #[test]
    fn a_token_elsewhere_drops_the_setting() {
        assert_eq!(without_credentials("https://a.test/AKIAIOSFODNN7EXAMPLE/simple"), None);
    }
}
