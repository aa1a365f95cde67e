//! Tells the secrets in an MCP server's definition from its plain settings.

use crate::policy::redact;

const PASSWORD_WORDS: [&str; 5] = ["password", "passwd", "pass", "pwd", "passphrase"];
const KEY_WORDS: [&str; 11] = [
    "key",
    "apikey",
    "token",
    "secret",
    "pat",
    "auth",
    "authorization",
    "bearer",
    "credential",
    "credentials",
    "cookie",
];

/// These count at the end of a word too, as in `PGPASSWORD` and `accessToken`.
const PASSWORD_ENDINGS: [&str; 2] = ["password", "passwd"];
const KEY_ENDINGS: [&str; 6] =
    ["token", "secret", "apikey", "accesskey", "secretkey", "privatekey"];

/// A text of a definition, with its references to variables filled in.
pub struct Expanded {
    pub text: String,
    /// A variable that went into it holds a secret.
    took_secret: bool,
}

impl Expanded {
    /// Reads `${NAME}`, `${env:NAME}` and `${NAME:-DEFAULT}`. Fails with a name that has no value.
    /// The `guarded` variables hold secrets, whatever they look like.
    pub fn of(
        mut written: &str,
        variable: impl Fn(&str) -> Option<String>,
        guarded: &[&str],
    ) -> Result<Self, String> {
        let mut expanded = Self { text: String::new(), took_secret: false };
        while let Some((before, rest)) = written.split_once("${")
            && let Some((inner, after)) = rest.split_once('}')
        {
            let (name, default) =
                inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
            let name = name.trim_start_matches("env:");
            let value = variable(name).or(default.map(Into::into)).ok_or(name)?;
            expanded.took_secret |= guarded.contains(&name) || is_secret(name, &value);
            expanded.text.extend([before, &value]);
            written = after;
        }
        expanded.text += written;
        Ok(expanded)
    }

    /// As the value of the variable or header `name`.
    pub fn is_secret_as(&self, name: &str) -> bool {
        self.took_secret || is_secret(name, &self.text)
    }

    /// As a server's address, where a long number is a key and never a commit.
    pub fn is_secret_address(&self) -> bool {
        self.shows_secret() || self.text.split(['/', '=', '&']).any(is_hex_key)
    }

    /// As a command line.
    pub fn shows_secret(&self) -> bool {
        self.took_secret || shows_secret(&self.text)
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let has_word = |whole: &[&str], endings: &[&str]| {
        let is_it =
            |word| whole.contains(&word) || endings.iter().any(|it| str::ends_with(word, it));
        name.split(['_', '-', '.']).any(is_it)
    };
    let is_place = value.starts_with(['/', '~']) || value.contains("://");
    let is_named = has_word(&PASSWORD_WORDS, &PASSWORD_ENDINGS)
        || has_word(&KEY_WORDS, &KEY_ENDINGS) && value.len() >= 8;
    !value.is_empty() && (is_named && !is_place || is_hex_key(value) || shows_secret(value))
}

fn is_hex_key(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn shows_secret(text: &str) -> bool {
    let is_random = |run: &str| {
        let kinds = [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit];
        run.len() >= 20 && kinds.iter().all(|kind| run.chars().any(|it| kind(&it)))
    };
    let has_key_parameter = ["?key=", "&key="].iter().any(|start| text.contains(start));
    // A web address's user is a token more often than a name.
    let has_login = |word: &str| {
        word.starts_with("http") && url::Url::parse(word).is_ok_and(|it| !it.username().is_empty())
    };
    redact(text) != text
        || text.split([' ', '=', '+']).any(has_login)
        || has_key_parameter
        || text.split(|it: char| !it.is_ascii_alphanumeric()).any(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for (name, value, expected) in [
            ("SERVICE_TOKEN", "plainwords", true),
            ("X-Api-Key", "plainwords", true),
            ("DB_PASS", "abc", true),
            ("DATABASE_URL", "postgres://me:pw@db/app", true),
            ("X-Tenant", "q7Zt0LmXc81HbVnR4sKe", true),
            ("PGPASSWORD", "abc", true),
            ("accessToken", "plainwords", true),
            ("SENTRY_DSN", "https://plainwords@o1.test/1", true),
            ("REPOSITORY", "ssh://git@git.test/a", false),
            ("TOKENIZER", "plainwords", false),
            ("AUTH_MODE", "oauth", false),
            ("TOKEN_FILE", "/run/token", false),
            ("AUTH_URL", "https://login.test/", false),
            ("MAX_TOKENS", "100000000", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}");
        }
    }

    #[test]
    fn a_secret_variable_stays_one_under_any_name() {
        let variable = |name: &str| name.starts_with("MY").then(|| "plainwords".into());
        let expanded = Expanded::of("a ${env:MY_TOKEN} ${OTHER:-b}", variable, &[]).unwrap();
        assert!(expanded.is_secret_as("COLOUR") && expanded.shows_secret());
        assert_eq!(expanded.text, "a plainwords b");
        assert!(!Expanded::of("${MY_NAME}", variable, &[]).unwrap().shows_secret());
        assert!(Expanded::of("${MY_NAME}", variable, &["MY_NAME"]).unwrap().shows_secret());
        assert_eq!(Expanded::of("${OTHER}", variable, &[]).err().as_deref(), Some("OTHER"));
    }
}
