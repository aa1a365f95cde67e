//! Reads plain PowerShell, by writing it again as the bash that does the same.
//!
//! It knows lists and pipelines of literal words, and the common cmdlets. Anything else could run,
//! read and write anything, and is judged as such.

mod cmdlets;
#[cfg(test)]
mod tests;
mod words;

use self::cmdlets::Cmdlet;
use self::words::{Command, Reader, Word};
use super::access::{Access, Condition};
use super::places::Namer;
use super::{Capability, shell};
use crate::text::quoted;

const MAX_BYTES: usize = 1 << 20;
const PROGRAM_ENDINGS: [&str; 4] = [".exe", ".com", ".cmd", ".bat"];

/// What `script` does when it is run in `folder`.
pub fn accesses(script: &str, folder: &str, namer: &mut Namer) -> Vec<Access> {
    let (bash, is_whole) = as_bash(script);
    let mut found = shell::accesses(&bash, folder, namer);
    for access in found.iter_mut().filter(|access| access.capability == Capability::Shell) {
        let name = access.name.split(' ').next().unwrap_or_default();
        let others = match Cmdlet::named(name) {
            Some(cmdlet) => cmdlet.names().map(String::from).collect(),
            None => vec![format!("{name}.exe")],
        };
        let arguments = &access.name[name.len()..];
        access.aliases.extend(others.into_iter().map(|other| other + arguments));
        access.ignores_case = true;
    }
    if !is_whole {
        found.push(Access::unknown(Capability::Shell, script).when(Condition::UnknownProgram));
        found.extend(
            [Capability::FsRead, Capability::FsWrite].map(|it| Access::unknown(it, script)),
        );
    }
    found
}

/// As much as can be read, and whether that is all.
fn as_bash(script: &str) -> (String, bool) {
    let (mut bash, mut is_whole) = (String::new(), script.len() <= MAX_BYTES);
    let mut reader = Reader::new(if is_whole { script } else { "" });
    let (mut joint, mut carries_files) = ("", false);
    while !reader.is_done() {
        let Some(command) = reader.command() else { return (bash, false) };
        let input = (joint == "|").then_some(carries_files);
        let text = translated(&command, input);
        is_whole &= text.is_some();
        // A rule may still name it.
        let text = text.unwrap_or_else(|| words::joined(&command.words));
        bash += &format!("{joint} {text}");
        for target in &command.targets {
            match cmdlets::path(target) {
                Some(path) if !cmdlets::has_wildcard(&path) => {
                    bash += &format!(" > {}", quoted(&path))
                }
                _ => is_whole = false,
            }
        }
        let lists_files = Cmdlet::named(&command.words[0].text).is_some_and(Cmdlet::gives_files);
        (joint, carries_files) = (command.joint, lists_files || input == Some(true));
    }
    (bash, is_whole)
}

/// `input` is `None` at the start of a pipeline, and otherwise says whether files come down it.
fn translated(command: &Command, input: Option<bool>) -> Option<String> {
    let (name, arguments) = command.words.split_first()?;
    if command.is_assignment {
        return Some(format!("{}={}", name.text, words::joined(arguments)));
    }
    if let Some(cmdlet) = Cmdlet::named(&name.text) {
        return cmdlet.as_bash(arguments, input);
    }
    let path = name.text.to_lowercase().replace('\\', "/");
    let path = path.trim_end_matches(['.', ' ']);
    let bare = PROGRAM_ENDINGS.iter().find_map(|ending| path.strip_suffix(ending));
    let program = bare.unwrap_or(path);
    let is_known = !cmdlets::is_unread(program.rsplit('/').next()?, bare.is_some())
        && !cmdlets::has_wildcard(program)
        && arguments.iter().all(reaches_program_unchanged);
    // In quotes, so that bash takes no name for a word of its own.
    is_known.then(|| format!("''{} {}", quoted(program), words::joined(arguments)))
}

/// Windows PowerShell splits, joins or drops some arguments, and a batch file such as `npm.cmd` has
/// `cmd.exe` read those that have no space in them once more.
fn reaches_program_unchanged(word: &Word) -> bool {
    let text = &word.text;
    let is_misread = match text.contains(' ') {
        true => text.ends_with('\\'),
        false => text.is_empty() || text == "--%" || text.contains(['&', '|', '<', '>', '^', '\n']),
    };
    let is_split = word.is_parameter && !text.starts_with("--") && text.contains(['.', ':', '[']);
    !(is_misread || is_split || word.continues_list || text.contains('"'))
}
