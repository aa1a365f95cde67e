//! The user's npm configuration. A project's `.npmrc` is never read, as an agent can write it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::{Position, Url};

use super::http::basic;
use crate::image::error::Result;
use crate::syntax::npmrc::parse;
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
        let named = |setting| match from_env.get(setting)?.strip_prefix("~/") {
            Some(rest) => Some(std::env::home_dir()?.join(rest)),
            None => from_env.get(setting).map(PathBuf::from),
        };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_only_beneath_their_own_host_and_path() {
        let npmrc = Npmrc(parse(
            "//a.test/:_authToken=wide\n//a.test/team/:_auth=bjpw\n\
             //b.test:8/:username=n\n//b.test:8/:_password=cA==",
            |_| None,
        ));
        let sent = |url: &str| npmrc.authorization(&url.parse().unwrap());
        assert_eq!(sent("https://a.test/teams/p.tgz").unwrap(), "Bearer wide");
        assert_eq!(sent("https://a.test/team/p.tgz").unwrap(), "Basic bjpw");
        assert_eq!(sent("https://b.test:8/p.tgz").unwrap(), "Basic bjpw");
        assert_eq!(sent("https://b.test/p.tgz"), None);
        assert_eq!(sent("https://a.test.other.test/p.tgz"), None);
    }
}
