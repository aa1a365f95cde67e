//! Finds and runs the programs that drivers use.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::error::{DriverError, Result};
use crate::text::plain_lines;

/// Where `mke2fs` is, which an ordinary user's PATH leaves out.
const ALSO: [&str; 3] = ["/usr/sbin", "/sbin", "/opt/homebrew/opt/e2fsprogs/sbin"];
const COMPLAINT_LINES: usize = 4;

pub fn find(program: &'static str, remedy: &'static str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A relative entry would find the agent's files in the project.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut candidates = folders.chain(ALSO.map(PathBuf::from)).map(|folder| folder.join(program));
    candidates.find(|file| file.is_file()).ok_or(DriverError::Missing { program, remedy })
}

/// Runs the command to its end, and gives its output.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let complaint = match command.stdin(Stdio::null()).current_dir("/").output() {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(output) => last_lines(&output.stderr).unwrap_or_else(|| output.status.to_string()),
        Err(error) => error.to_string(),
    };
    let name = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [name].into_iter().chain(command.get_args().take(2));
    let command = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    Err(DriverError::Program { command, complaint })
}

/// How a program's messages end, on one line.
pub fn last_lines(printed: &[u8]) -> Option<String> {
    let lines = plain_lines(printed);
    let lines: Vec<_> = lines.iter().map(|line| line.trim()).filter(|it| !it.is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(COMPLAINT_LINES)..];
    (!last.is_empty()).then(|| last.join(" "))
}

pub fn last_lines_of(file: &str) -> Option<String> {
    last_lines(&std::fs::read(file).ok()?)
}
