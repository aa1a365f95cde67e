//! Measures how often the built-in rules hold up ordinary development commands.
//!
//! It collects commands from the shell scripts, Makefiles, `package.json` scripts and CI files below
//! the given folders, and judges them as text. None of them is run.

#![allow(clippy::print_stdout)]

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Parser;
use defenseclaw::home::Home;
use defenseclaw::policy::{Action, Capability, Effect, Engine, Selection, Verdict};
use regex::Regex;
use serde_json::Value;

/// Longer constructs are programs, not commands that an agent would type.
const MAX_LINES: usize = 40;
/// Keeps a few large generated scripts from making up most of the corpus.
const MAX_PER_FILE: usize = 60;

#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// Print each command that was held up
    #[arg(long)]
    show: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Arguments::parse();
    let mut files = Vec::new();
    arguments.folders.iter().for_each(|folder| list(folder, &mut files));
    files.sort();

    // A command counts once, however many files have it.
    let mut corpus = BTreeMap::new();
    for file in &files {
        let Some((kind, commands)) = extract(file) else { continue };
        for command in commands.into_iter().take(MAX_PER_FILE) {
            corpus.entry(command.trim().to_owned()).or_insert(kind);
        }
    }
    corpus.retain(|command, _| is_complete(command));

    let scratch = tempfile::tempdir()?;
    let home = Home::open(&scratch.path().join("state"))?;
    let project = Path::new("/srv/project");
    let selection = Selection::prepare(&home, Some("balanced"), project, scratch.path())?.selection;
    let engine = Engine::new(&home);
    let mut counts: BTreeMap<&str, [usize; 3]> = BTreeMap::new();
    for (command, kind) in &corpus {
        let verdict = engine.judge(&selection, &Action::new(Capability::Shell, command), None);
        for row in [kind, "total"] {
            counts.entry(row).or_default()[verdict.effect as usize] += 1;
        }
        if arguments.show && verdict.effect != Effect::Allow {
            let Verdict { effect, rule, resource, .. } = verdict;
            let (rule, resource) = (rule.unwrap_or_default(), resource.unwrap_or_default());
            println!("{effect}\t{rule}\t{resource}\t{command:?}");
        }
    }
    for (kind, [allowed, asked, denied]) in counts {
        let all = allowed + asked + denied;
        let [asks, denials] = [asked, denied].map(|count| 100.0 * count as f64 / all as f64);
        println!(
            "{kind}: {all} commands, {denied} denied ({denials:.2}%), {asked} asked ({asks:.2}%)"
        );
    }
    Ok(())
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => list(&entry.path(), files),
            Ok(kind) if kind.is_file() => files.push(entry.path()),
            _ => {}
        }
    }
}

fn extract(file: &Path) -> Option<(&'static str, Vec<String>)> {
    let name = file.file_name()?.to_str()?;
    type Reader = fn(&str) -> Option<Vec<String>>;
    let (kind, reader): (_, Reader) = match name {
        "package.json" => ("package scripts", package_scripts),
        "Makefile" | "GNUmakefile" => ("Makefiles", recipes),
        _ if name.ends_with(".yml") || name.ends_with(".yaml") => ("CI files", ci_steps),
        _ if name.ends_with(".sh") => ("shell scripts", script_commands),
        _ => return None,
    };
    let text = fs::read_to_string(file).ok()?.replace("\r\n", "\n");
    reader(&text).map(|commands| (kind, commands))
}

fn package_scripts(text: &str) -> Option<Vec<String>> {
    let package: Value = serde_json::from_str(text).ok()?;
    Some(
        package["scripts"]
            .as_object()?
            .values()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect(),
    )
}

/// Make replaces its own variables before the shell sees them.
fn recipes(text: &str) -> Option<Vec<String>> {
    let variable = Regex::new(r"\$\$|\$[({][^(){}]*[)}]|\$[@<^*?]").ok()?;
    let expanded = |line: &str| {
        let by = |found: &regex::Captures| if &found[0] == "$$" { "\0" } else { "word" };
        let line = (0..3).fold(line.to_owned(), |line, _| variable.replace_all(&line, by).into());
        line.trim_start_matches(['@', '-', '+']).replace('\0', "$")
    };
    Some(
        text.replace("\\\n", " ")
            .lines()
            .filter_map(|it| it.strip_prefix('\t'))
            .map(expanded)
            .collect(),
    )
}

fn ci_steps(text: &str) -> Option<Vec<String>> {
    fn collect(value: &Value, is_script: bool, steps: &mut Vec<String>) {
        match value {
            Value::String(step) if is_script => steps.push(step.clone()),
            Value::Array(items) => items.iter().for_each(|item| collect(item, is_script, steps)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                let keys =
                    ["run", "command", "script", "install", "before_script", "before_install"];
                collect(value, keys.contains(&key.as_str()), steps);
            }),
            _ => {}
        }
    }
    let text = Regex::new(r"\$\{\{.*?\}\}").ok()?.replace_all(text, "word");
    let mut steps = Vec::new();
    collect(&serde_saphyr::from_str(&text).ok()?, false, &mut steps);
    Some(steps)
}

/// Cuts a script wherever bash finds that a command is complete.
fn script_commands(text: &str) -> Option<Vec<String>> {
    let (mut commands, mut pending) = (Vec::new(), String::new());
    for line in text.lines() {
        if pending.is_empty() && (line.trim().is_empty() || line.trim().starts_with('#')) {
            continue;
        }
        pending.extend([line, "\n"]);
        if !line.ends_with('\\') && is_complete(&pending) {
            commands.push(std::mem::take(&mut pending));
        }
        if commands.len() == MAX_PER_FILE || pending.lines().count() > MAX_LINES {
            break;
        }
    }
    Some(commands)
}

/// Bash decides, so that a command that our own parser cannot read counts against us.
fn is_complete(command: &str) -> bool {
    let mut bash = Command::new("bash");
    let checked =
        bash.args(["-n", "-O", "extglob", "-c", "--", command]).stdin(Stdio::null()).output();
    !command.is_empty() && checked.is_ok_and(|it| it.status.success() && it.stderr.is_empty())
}
