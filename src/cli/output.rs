//! How commands print. Reports go to standard output; everything else goes to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use miette::{Diagnostic, IntoDiagnostic};
use serde::Serialize;

use crate::text::{printable, terminal_safe_json};

// The flag that every reporting command takes. Clap would show a doc comment as their help.
#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Prints one line of a report.
pub fn line(text: impl Display) -> miette::Result<()> {
    lines([text.to_string()])
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> miette::Result<()> {
    let mut text = String::new();
    lines.into_iter().for_each(|line| text.extend([&printable(&line), "\n"]));
    raw(text.as_bytes())
}

pub fn json(value: &impl Serialize) -> miette::Result<()> {
    raw(terminal_safe_json(serde_json::to_string_pretty(value).into_diagnostic()?).as_bytes())
}

/// Prints one line of JSON Lines.
pub fn json_line(value: &impl Serialize) -> miette::Result<()> {
    json_lines([value])
}

pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) -> miette::Result<()> {
    let lines = values.into_iter().map(|it| serde_json::to_string(&it).map(terminal_safe_json));
    raw(lines.collect::<Result<String, _>>().into_diagnostic()?.as_bytes())
}

/// Prints aligned columns under their headings.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> miette::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned()));
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    lines(rows.into_iter().map(|row| {
        // The last column is as wide as a rule's list of patterns can be.
        let gaps = widths.iter().take(N - 1).map(|width| width + 2).chain([0]);
        let padded = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.chars().count()))
        };
        row.iter().zip(gaps).map(padded).collect::<String>().trim_end().to_owned()
    }))
}

/// Writes bytes that are already safe to show.
pub fn raw(bytes: &[u8]) -> miette::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has what it wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        result => result.into_diagnostic(),
    }
}

pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// Tells the user something that is not the command's result.
pub fn note(text: impl Display) {
    // With standard error gone, there is nowhere left to report to.
    let _ = io::stderr().write_all(format!("{}\n", printable(&text.to_string())).as_bytes());
}

/// Whether a person is there to see a question and answer it.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The line that the user types, in lower case.
pub fn ask(question: &str) -> miette::Result<String> {
    note(question);
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).into_diagnostic()?;
    Ok(answer.trim().to_lowercase())
}

pub fn confirm(question: &str) -> miette::Result<bool> {
    Ok(matches!(&*ask(&format!("{question} [y/N]"))?, "y" | "yes"))
}

/// Shows an error with its causes and its remedy.
pub fn error(error: &dyn Diagnostic) {
    note(format_args!("error: {error}"));
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        note(format_args!("  cause: {cause}"));
    }
    if let Some(remedy) = error.help() {
        for (index, text) in remedy.to_string().lines().enumerate() {
            note(format_args!("{} {text}", if index == 0 { "hint:" } else { "     " }));
        }
    }
}
