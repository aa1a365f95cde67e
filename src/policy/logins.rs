//! Finds passwords that only their place in a command gives away.
//!
//! A false hit hides a project's file or drops a setting, so each shape names its programs or words.

/// What `pass` is a password of. With other words, as in `--first-pass`, it is no secret.
const OWNERS: &str = "admin api auth database db ftp http key keystore ldap login mail mysql pg \
    redis root rpc smtp sql ssh store user";
const SECRET_SETTINGS: &str =
    "token password secret _auth access_key secret_key api_key api-key apikey";
const MYSQL_CLIENTS: &str = "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mariadb \
    mariadb-dump mariadb-admin";
/// Those that take no value, and so can come before the `u` in one word.
const CURL_FLAGS: &str = "fgGiIkLnNOsSv";
const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Other,
    Curl,
    Mysql,
    /// `config set` or the like.
    Setter,
}

/// Where each such value starts in `text`, at its opening quote if it has one.
pub fn value_starts(text: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let (mut program, mut previous, mut quotes, mut end) = (Program::Other, "", 0, 0);
    for piece in text.split_inclusive([' ', '\t', '\n']) {
        let (word, start) = (piece.trim_end(), end);
        end += piece.len();
        if word == "\\" {
            continue;
        }
        if !word.is_empty() {
            starts.extend(value_in(word, previous, program).map(|at| start + at));
            quotes += word.matches(QUOTES).count();
            if let Some(named) = named(word, previous) {
                (program, quotes) = (named, 0);
            }
            previous = word;
        }
        if piece.ends_with('\n') || word.ends_with([';', '|', '&']) && quotes.is_multiple_of(2) {
            (program, previous, quotes) = (Program::Other, "", 0);
        }
    }
    starts
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn named(word: &str, previous: &str) -> Option<Program> {
    let name = word.rsplit(['"', '\'', '(', '`', ';', '|', '&']).next()?;
    match name.rsplit_once("bin/").map_or(name, |(_, name)| name) {
        "curl" | "curl.exe" => Some(Program::Curl),
        "set" if is_in("config configure npm pnpm", previous) => Some(Program::Setter),
        // After `--name`, it is a container's.
        name if name.starts_with('m') && is_in(MYSQL_CLIENTS, name) => {
            (!previous.ends_with("name")).then_some(Program::Mysql)
        }
        _ => None,
    }
}

/// Where in `word` a secret starts.
fn value_in(word: &str, previous: &str, program: Program) -> Option<usize> {
    let is_operand = !word.starts_with(['-', '<', '>', '|']);
    let by_program = match program {
        Program::Curl => curl_value(word, previous),
        Program::Mysql => word.strip_prefix("-p"),
        Program::Setter => {
            let key = previous.trim_end_matches(QUOTES).to_ascii_lowercase();
            let is_secret = SECRET_SETTINGS.split(' ').any(|ending| key.ends_with(ending));
            Some(word).filter(|_| is_secret && is_operand && !key.contains('='))
        }
        Program::Other => None,
    };
    let by_name = || {
        let value = match word.split_once('=') {
            _ if previous.starts_with("--") && is_pass(previous) && is_operand => word,
            Some((name, value)) if is_pass(name.trim_start_matches(['"', '\'', '('])) => value,
            _ => return None,
        };
        // `PASS=0` counts tests.
        let bare = value.trim_matches(['"', '\'', ';']);
        let is_count = bare.len() < 4 && bare.bytes().all(|byte| byte.is_ascii_digit());
        (!is_count && !bare.starts_with('=') && !is_in("true false yes no", bare)).then_some(value)
    };
    by_program.or_else(by_name).map(|value| word.len() - value.len())
}

/// `PASS`, `DBPASS`, `--pass` or `--db-pass`.
fn is_pass(name: &str) -> bool {
    let owner = match name.strip_prefix("--") {
        Some(option) => option.strip_suffix("pass").map(|it| it.trim_end_matches('-')),
        None => name.strip_suffix("PASS"),
    };
    owner.is_some_and(|it| it.is_empty() || is_in(OWNERS, it.rsplit('-').next().unwrap_or(it)))
}

fn curl_value<'a>(word: &'a str, previous: &str) -> Option<&'a str> {
    fn login(word: &str) -> Option<&str> {
        let long = word.strip_prefix("--user").or_else(|| word.strip_prefix("--proxy-user"));
        match long {
            Some(rest) => rest.strip_prefix('=').or(rest.is_empty().then_some(rest)),
            None => {
                let letters = word.strip_prefix('-')?;
                letters.trim_start_matches(|it| CURL_FLAGS.contains(it)).strip_prefix(['u', 'U'])
            }
        }
    }
    if previous == "-b" {
        // Without a `=`, it names a file.
        return Some(word).filter(|word| word.contains('='));
    }
    let login = if login(previous) == Some("") { word } else { login(word)? };
    let password = login.split_once(':')?.1;
    Some(password).filter(|it| !(login.starts_with(QUOTES) && it.starts_with(QUOTES)))
}
