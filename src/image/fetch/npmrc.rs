//! The user's npm configuration. A project's `.npmrc` is never read, as an agent can write it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::{Position, Url};

use super::http::basic;
use crate::image::error::Result;
use crate::yaml;

const ENV_PREFIX: &str = "npm_config_";

pub struct Npmrc(BTreeMap<String, String>);

impl Npmrc {
    /// The environment beats the user's file, which beats the global one.
    pub fn load() -> Result<Self> {
        let from_env: BTreeMap<String, String> = std::env::vars_os()
            .filter_map(|(name, value)| {
                Some((setting_name(name.to_str()?)?, value.into_string().ok()?))
            })
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let named = |setting| from_env.get(setting).map(PathBuf::from);
        let users = named("userconfig").or_else(|| Some(std::env::home_dir()?.join(".npmrc")));
        let mut settings = BTreeMap::new();
        for file in [named("globalconfig"), users].into_iter().flatten() {
            let text = yaml::read_text(&file)?.unwrap_or_default();
            settings.extend(parse(&text, |name| std::env::var(name).ok()));
        }
        settings.extend(from_env);
        Ok(Self(settings))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The credentials of the longest `//HOST/PATH` that `url` is beneath.
    pub fn authorization(&self, url: &Url) -> Option<String> {
        let place = format!("//{}", &url[Position::BeforeHost..Position::AfterPath]);
        let slashes = place.rmatch_indices('/').map(|(index, _)| index).filter(|index| *index > 1);
        let mut prefixes = slashes.flat_map(|index| [&place[..=index], &place[..index]]);
        prefixes.find_map(|prefix| {
            let get = |name: &str| self.get(&format!("{prefix}:{name}"));
            let token = get("_authToken").map(|token| format!("Bearer {token}"));
            token.or_else(|| get("_auth").map(|login| format!("Basic {login}"))).or_else(|| {
                let password = BASE64_STANDARD.decode(get("_password")?).ok()?;
                Some(basic([get("username")?.as_bytes(), b":", &password].concat()))
            })
        })
    }
}

fn setting_name(variable: &str) -> Option<String> {
    let (prefix, name) = variable.split_at_checked(ENV_PREFIX.len())?;
    let name =
        if name.starts_with("//") { name.into() } else { name.to_lowercase().replace('_', "-") };
    prefix.eq_ignore_ascii_case(ENV_PREFIX).then_some(name)
}

/// The settings above the first `[section]` of an INI file.
pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let lines = crate::text::settings_lines(text).map(str::trim);
    let lines = lines.take_while(|line| !line.starts_with('['));
    let settings =
        lines.filter(|line| !line.starts_with([';', '#'])).filter_map(|line| line.split_once('='));
    let clean = |text: &str| expand(unquote(text.trim()), &variable);
    settings.map(|(name, value)| (clean(name), clean(value))).collect()
}

/// Outside quotes, `;` and `#` start a comment.
fn unquote(text: &str) -> &str {
    let quoted =
        ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    quoted.unwrap_or_else(|| text.split([';', '#']).next().unwrap_or(text).trim_end())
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

    fn npmrc(text: &str) -> Npmrc {
        Npmrc(parse(text, |name| (name == "SET").then(|| "value".into())))
    }

    #[test]
    fn quotes_comments_and_variables_are_read_as_npm_reads_them() {
        let text = "\u{feff}a = \"x;y\"\r\n; b=1\nc=z # why\nd=${SET}-${UNSET}-${UNSET?}\n[s]\ne=1";
        let settings =
            ["a", "b", "c", "d", "e"].map(|name| npmrc(text).get(name).map(String::from));
        let expected = [Some("x;y"), None, Some("z"), Some("value-${UNSET}-"), None];
        assert_eq!(settings, expected.map(|value| value.map(String::from)));
    }

    #[test]
    fn credentials_go_only_beneath_their_own_host_and_path() {
        let npmrc = npmrc(
            "//a.test/:_authToken=wide\n//a.test/team/:_auth=bjpw\n\
             //b.test:8/:username=n\n//b.test:8/:_password=cA==",
        );
        let sent = |url: &str| npmrc.authorization(&url.parse().unwrap());
        assert_eq!(sent("https://a.test/teams/p.tgz").unwrap(), "Bearer wide");
        assert_eq!(sent("https://a.test/team/p.tgz").unwrap(), "Basic bjpw");
        assert_eq!(sent("https://b.test:8/p.tgz").unwrap(), "Basic bjpw");
        assert_eq!(sent("https://b.test/p.tgz"), None);
        assert_eq!(sent("https://a.test.other.test/p.tgz"), None);
    }
}
