//! Turns a plugin's command into a bash script that gets file names as arguments.
//!
//! Han pastes the names into the command's text. Here no name is ever part of the script: each
//! placeholder becomes an expansion that suits the quotes around it.

const FILES: &str = "HAN_FILES";
const PLUGIN_ROOT: &str = "CLAUDE_PLUGIN_ROOT";
const PATHS: [&str; 3] = [PLUGIN_ROOT, "CLAUDE_PROJECT_DIR", "HAN_FILE"];
const PRELUDE: &str = r#"han_files=("$@"); set --; "#;
const EACH_FILE: &str = r#""${han_files[@]}""#;

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    Backticks,
    Single,
    Double,
}

pub fn takes_files(command: &str) -> bool {
    let names_files =
        |(at, _)| variable(&command[at..]).is_some_and(|(name, _)| name.starts_with("HAN_FILE"));
    command.match_indices('$').any(names_files)
}

/// Whether it sees only the first of its files, and so must be given one at a time.
pub fn takes_one_file(command: &str) -> bool {
    takes_files(command) && !command.contains(FILES)
}

pub fn script(command: &str) -> String {
    let (mut script, mut rest) = (PRELUDE.to_owned(), command);
    let (mut nesting, mut statement) = (Vec::new(), script.len());
    while let Some(character) = rest.chars().next() {
        let within = nesting.last().copied().unwrap_or(Within::Code);
        let is_code = matches!(within, Within::Code | Within::Backticks);
        let mut length = character.len_utf8();
        let mut replacement = None;
        match character {
            '\'' if within == Within::Single => drop(nesting.pop()),
            '$' if let Some((name, end)) = variable(rest) => {
                replacement = expansion(name, within, is_evaluated(&script[statement..]));
                length = end;
            }
            _ if within == Within::Single => {}
            '\\' => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            '"' if within == Within::Double => drop(nesting.pop()),
            '"' if let Some((FILES, end)) = variable(&rest[1..])
                && rest[1 + end..].starts_with('"') =>
            {
                replacement = expansion(FILES, within, is_evaluated(&script[statement..]));
                length = end + 2;
            }
            '"' => nesting.push(Within::Double),
            '\'' if is_code => nesting.push(Within::Single),
            '`' if within == Within::Backticks => drop(nesting.pop()),
            '`' => nesting.push(Within::Backticks),
            '(' if is_code || script.ends_with('$') => nesting.push(Within::Code),
            ')' if within == Within::Code => drop(nesting.pop()),
            '#' if is_code && script.ends_with(char::is_whitespace) => {
                length = rest.find('\n').unwrap_or(rest.len());
            }
            _ => {}
        }
        let piece = replacement.as_deref().unwrap_or(&rest[..length]);
        let separator = piece.rfind(['\n', ';', '&', '|', '(']);
        statement = separator.map_or(statement, |at| script.len() + at + 1);
        script.push_str(piece);
        rest = &rest[length..];
    }
    script
}

/// The value of `HAN_FILES`: words for a shell. Unlike quotes, backslashes also hold when a plugin
/// puts quotes of its own around them.
pub fn words(files: &[String]) -> String {
    let escaped = |file: &String| {
        let is_plain = |c: char| !c.is_ascii() || c.is_alphanumeric() || "-_./:@,+".contains(c);
        String::from_iter(
            file.chars().flat_map(|c| (!is_plain(c)).then_some('\\').into_iter().chain([c])),
        )
    };
    files.iter().map(escaped).collect::<Vec<_>>().join(" ")
}

/// A relative path that no tool takes for an option, or for a file of options.
pub fn argument(path: &str) -> String {
    let is_plain = path.starts_with(|first: char| first.is_alphanumeric() || "._".contains(first));
    if is_plain { path.into() } else { format!("./{path}") }
}

/// The name in a leading `$NAME` or `${NAME}`, and the length of it all.
fn variable(text: &str) -> Option<(&str, usize)> {
    let text = text.strip_prefix('$')?;
    let inner = text.strip_prefix('{').unwrap_or(text);
    let name = inner.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    match inner.len() < text.len() {
        _ if name.is_empty() => None,
        true => {
            // Ours are always set, so a default is never used.
            let mut endings = ["}", "-.}", ":-}", ":-.}"].into_iter();
            let ending = endings.find(|ending| inner[name.len()..].starts_with(ending))?;
            Some((name, name.len() + ending.len() + 2))
        }
        false => Some((name, name.len() + 1)),
    }
}

/// Text within quotes, or after `eval`, may be read by a shell again, so it gets [`words`].
fn expansion(name: &str, within: Within, is_evaluated: bool) -> Option<String> {
    match within {
        Within::Double => None,
        Within::Single => [FILES, PLUGIN_ROOT].contains(&name).then(|| format!(r#"'"${name}"'"#)),
        _ if name == FILES && !is_evaluated => Some(EACH_FILE.into()),
        _ => (name == FILES || PATHS.contains(&name)).then(|| format!(r#""${name}""#)),
    }
}

fn is_evaluated(statement: &str) -> bool {
    // Only its start matters, and it is asked about once for each variable in it.
    let statement = &statement[..statement.floor_char_boundary(256)];
    let mut words =
        statement.split_whitespace().skip_while(|it| ["then", "else", "do", "if"].contains(it));
    words.next() == Some("eval")
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each prints every argument that the tool would get, and a NUL after it.
    const COMMANDS: [&str; 11] = [
        r"printf '%s\0' ${HAN_FILES}",
        r"printf '%s\0' $HAN_FILES",
        r"printf '%s\0' ${HAN_FILES:-.}",
        r#"printf '%s\0' "${HAN_FILES}""#,
        "# it's a comment\nfor f in ${HAN_FILES}; do\n  case \"$f\" in *) printf '%s\\0' \"$f\";; esac\ndone",
        r#"true "it's" '"'; printf '%s\0' ${HAN_FILES}"#,
        r#"exec 3>&1; true "$(printf '%s\0' ${HAN_FILES} >&3)""#,
        r#"sh -c 'printf "%s\0" ${HAN_FILES}'"#,
        r#"bash -c "printf '%s\0' ${HAN_FILES}""#,
        r#"eval printf "'%s\0'" ${HAN_FILES}"#,
        r#"show() { printf '%s\0' ${HAN_FILES}; }; show other"#,
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..Default::default() })]

        #[test]
        fn a_name_is_one_argument_in_any_quoting(names in prop::collection::vec("[ -~é\t]{1,12}", 1..3)) {
            let folder = tempfile::tempdir().unwrap();
            let files: Vec<_> = names.iter().map(|name| argument(name)).collect();
            for command in COMMANDS {
                let mut bash = Command::new("bash");
                bash.args(["-c", &script(command), "han"]).args(&files).env(FILES, words(&files));
                let printed = String::from_utf8(bash.current_dir(&folder).output().unwrap().stdout);
                prop_assert_eq!(printed.unwrap(), files.join("\0") + "\0", "{}", command);
            }
        }

        #[test]
        fn any_command_without_a_placeholder_stays_as_it_is(command in "[ -~é\n]{0,60}") {
            prop_assert_eq!(script(&command), format!("{PRELUDE}{command}"));
        }
    }

    #[test]
    fn fuzzed() {
        let seeds = ["lint \"${HAN_FILES}\" '$HAN_FILES' $(echo ${HAN_FILES:-.}) # é"];
        crate::fuzzing::fuzz_text(&seeds, |text| {
            drop((script(text), takes_files(text), argument(text)))
        });
    }
}
