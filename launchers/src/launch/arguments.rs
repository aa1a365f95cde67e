//! The agent's command line.

use std::ffi::OsString;

use super::{Launch, Trust};

/// Our own flag, for a user who starts the launcher by hand.
const SAFE: &str = "--safe";

/// The program and its arguments, or the flag that is refused.
pub fn command_line(
    launch: &Launch,
    safe: bool,
    mut args: Vec<OsString>,
) -> Result<Vec<OsString>, String> {
    if launch.command.is_empty() {
        return Ok(args);
    }
    // What follows `--` is text for the agent, whatever it looks like.
    let text = args.split_off(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
    if let Some(flag) = args.iter().find_map(|arg| refused(&launch.refused_flags, arg)) {
        return Err(flag.clone());
    }

    let first = args.first().and_then(|first| first.to_str());
    let mut line: Vec<OsString>;
    if let Some(subcommand) = first.and_then(|name| launch.subcommands.get(name)) {
        line = subcommand.iter().map(Into::into).collect();
        args.remove(0);
    } else {
        line = launch.command.iter().map(Into::into).collect();
        // Users type what they would outside, and agents reject a word or flag given twice.
        let is_word = |first: &&OsString| !first.as_encoded_bytes().starts_with(b"-");
        if args.first().filter(is_word).is_some_and(|first| Some(first) == line.get(1)) {
            args.remove(0);
        }
        let safe = safe || args.iter().any(|arg| arg == SAFE);
        let is_fixed =
            |arg: &OsString| arg.as_encoded_bytes().starts_with(b"--") && line.contains(arg);
        args.retain(|arg| arg != SAFE && !is_fixed(arg));
        if let Some(trust) = &launch.trust {
            args = without_trust(trust, &args);
            line.extend((!safe).then(|| trust.flag.clone().into()));
        }
    }
    line.extend(args.into_iter().chain(text));
    Ok(line)
}

/// Sees through one dash or two, case, underscores, `=value` and abbreviation.
fn refused<'a>(flags: &'a [String], arg: &OsString) -> Option<&'a String> {
    let arg = arg.to_string_lossy().to_lowercase().replace('_', "-");
    let name = arg.strip_prefix('-')?.trim_start_matches('-').split('=').next()?;
    let abbreviates = arg.starts_with("--") && !name.is_empty();
    let bare = |flag: &'a String| flag.trim_start_matches('-');
    let exact = flags.iter().find(|flag| bare(flag) == name);
    exact.or_else(|| flags.iter().find(|flag| abbreviates && bare(flag).starts_with(name)))
}

fn without_trust(trust: &Trust, mut args: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    while let Some((arg, rest)) = args.split_first() {
        let is_here = |run: &&Vec<String>| {
            !run.is_empty() && args.iter().take(run.len()).eq(run.iter().map(String::as_str))
        };
        if let Some(run) = trust.synonyms.iter().find(is_here) {
            args = &args[run.len()..];
            continue;
        }
        args = rest;
        match arg.to_str() {
            Some(text) if text.split('=').next() == Some(&trust.flag) => {}
            Some(text) => kept.extend(without_short(trust, text).map(Into::into)),
            None => kept.push(arg.clone()),
        }
    }
    kept
}

/// `arg` without the trust flag's letter, or `None` if that was all of it.
fn without_short(trust: &Trust, arg: &str) -> Option<String> {
    let cluster = arg.strip_prefix('-').filter(|rest| rest.starts_with(char::is_alphabetic));
    let (Some(cluster), Some(short)) = (cluster, trust.short) else { return Some(arg.into()) };
    let ends_flags = |c: char| trust.shorts_with_values.contains(c) || !c.is_alphabetic();
    let (letters, value) = cluster.split_at(cluster.find(ends_flags).unwrap_or(cluster.len()));
    let rest = letters.replace(short, "") + value;
    (!rest.is_empty()).then(|| format!("-{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(safe: bool, args: &str) -> Result<String, String> {
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let launch = Launch {
            command: words("agent chat --v2 --agent ours"),
            subcommands: [("login".into(), words("cli login"))].into(),
            refused_flags: words("--agent --v3 --agent-engine --cloud --repo"),
            trust: Some(Trust {
                flag: "--trust".into(),
                short: Some('a'),
                shorts_with_values: "w".into(),
                synonyms: vec![words("--mode bypass")],
            }),
            ..Launch::default()
        };
        let line = command_line(&launch, safe, args.split_whitespace().map(Into::into).collect())?;
        let line = line.join(" ".as_ref()).into_string().unwrap();
        Ok(line.replace("agent chat --v2 --agent ours", "…"))
    }

    #[test]
    fn refused_flags_are_refused_in_every_spelling() {
        for (args, flag) in [
            ("--agent x", "--agent"),
            ("--agent=x", "--agent"),
            ("-agent x", "--agent"),
            ("--AGENT x", "--agent"),
            ("hello --agent_engine=v3", "--agent-engine"),
            ("--agent-e v3", "--agent-engine"),
            ("--v3", "--v3"),
            ("--clo", "--cloud"),
            ("login --repo=x", "--repo"),
        ] {
            assert_eq!(line(false, args), Err(flag.into()), "{args}");
        }
    }

    #[test]
    fn other_flags_and_text_pass() {
        assert_eq!(line(false, "--resume -r agent").unwrap(), "… --trust --resume -r agent");
        assert_eq!(line(true, "-- --agent -a").unwrap(), "… -- --agent -a");
        assert_eq!(line(false, "login --use-device-flow").unwrap(), "cli login --use-device-flow");
    }

    #[test]
    fn nothing_is_given_twice() {
        assert_eq!(line(false, "chat --v2 -a --trust chat").unwrap(), "… --trust chat");
    }

    #[test]
    fn safe_removes_every_form_of_trust() {
        assert_eq!(line(true, "--trust --trust=true -a --mode bypass").unwrap(), "…");
        assert_eq!(
            line(true, "-va -avr -awalways --mode plan").unwrap(),
            "… -v -vr -walways --mode plan"
        );
        assert_eq!(line(false, "--safe -a").unwrap(), "…");
    }
}
