//! `review`, and what an interactive run ends with.

use std::path::{Path, PathBuf};

use miette::IntoDiagnostic;

use super::undo;
use crate::cli::output::{self, Format, note};
use crate::sandbox::lifecycle::Context;
use crate::sandbox::{Folder, Name, Record};
use crate::workspace::aside::Aside;
use crate::workspace::history::{self, History};
use crate::workspace::review::{Line, Review};
use crate::workspace::undo::Target;
use crate::workspace::without_dots;

/// What fits on a screen beside the question.
const SUMMARY_LINES: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox whose last run to look at. Without one, the last run in this folder
    name: Option<Name>,
    /// Show each change in full
    #[arg(long)]
    diff: bool,
    /// Look at all that has changed since this undo point
    #[arg(long, value_name = "POINT")]
    since: Option<u32>,
    /// Put a file that was set aside in the project
    #[arg(long, value_name = "PATH")]
    accept: Vec<PathBuf>,
    /// Delete a file that was set aside
    #[arg(long, value_name = "PATH")]
    discard: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub fn run(context: Context, args: Args) -> miette::Result<()> {
    let here = std::env::current_dir().into_diagnostic()?;
    let has_history = history::project_around(context.home, &here).is_ok();
    let name = args.name.or_else(|| context.only_copy(&here).ok().filter(|_| !has_history));
    let record = name.as_ref().map(|name| Folder::of(context.home, name).read());
    let review = if let Some(Ok(record)) =
        record.as_ref().filter(|it| it.as_ref().is_ok_and(|it| it.resolved.is_copy))
    {
        context.with_copy(&record.name, |copy| Ok(copy.review(args.diff)?))?
    } else {
        let project = project_of(context, name.as_ref())?;
        context.settle_project(&project, false)?;
        let aside = Aside::of(context.home, &project);
        for path in &args.accept {
            aside.accept(&in_project(&project, path)?)?;
            note(format_args!("Accepted {}.", path.display()));
        }
        for path in &args.discard {
            aside.discard(&in_project(&project, path)?)?;
            note(format_args!("Discarded {}.", path.display()));
        }
        if !args.accept.is_empty() || !args.discard.is_empty() {
            return Ok(());
        }
        let mut history = History::open(context.home, &project)?;
        let target = args.since.map_or(Target::Start, Target::Point);
        let point = history.point(target, name.as_ref().map(Name::as_str))?;
        history.review(&point, args.diff)?
    };
    if args.format.json {
        return output::json(&review);
    }
    if review.is_empty() {
        return output::line("Nothing has changed.");
    }
    output::lines(describe(&review))
}

/// The named sandbox's project, or the one that we are in. A deleted sandbox's points remain.
pub fn project_of(context: Context, name: Option<&Name>) -> miette::Result<PathBuf> {
    match name.and_then(|name| Folder::of(context.home, name).read().ok()) {
        Some(record) => Ok(record.project),
        None => {
            Ok(history::project_around(context.home, &std::env::current_dir().into_diagnostic()?)?)
        }
    }
}

/// A path that the user typed: from the current folder if that is in the project, else from its top.
pub fn in_project(project: &Path, typed: &Path) -> miette::Result<PathBuf> {
    let here = std::env::current_dir().ok().filter(|here| here.starts_with(project));
    let path = without_dots(&here.as_deref().unwrap_or(project).join(typed));
    let outside =
        |_| miette::miette!("{} is not in the project, {}", typed.display(), project.display());
    path.strip_prefix(project).map(Into::into).map_err(outside)
}

fn describe(review: &Review) -> Vec<String> {
    let (risky, plain): (Vec<_>, Vec<_>) =
        review.changes.iter().partition(|it| !it.risks.is_empty());
    let sections = [
        (
            "Set aside, until `defenseclaw sandbox review --accept PATH` or `--discard PATH`:",
            review.set_aside.iter().collect(),
        ),
        ("Look at these before you run anything:", risky),
        ("Changes:", plain),
        ("Git:", review.git.iter().collect()),
    ];
    let mut text = Vec::new();
    for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text.push(heading.into());
        for line in lines {
            text.push(summarise(line));
            let diff = line.diff.iter().flat_map(|diff| diff.lines());
            text.extend(diff.map(|line| format!("    {}", line.replace('\t', "    "))));
        }
    }
    text
}

pub fn summarise(Line { path, change, risks, .. }: &Line) -> String {
    let reasons = if risks.is_empty() { String::new() } else { format!(": {}", risks.join("; ")) };
    format!("  {change:8} {path}{reasons}")
}

/// Shows what the run changed, and lets the user keep it or take it back.
pub fn ask_to_keep(context: Context, record: &Record) -> miette::Result<()> {
    let name = record.name.as_str();
    let look = |with_diffs| {
        let mut history = History::open(context.home, &record.project)?;
        let point = history.point(Target::Start, Some(name))?;
        history.review(&point, with_diffs)
    };
    let review = look(false)?;
    if review.changes.is_empty() && review.git.is_empty() {
        return Ok(());
    }
    let lines = describe(&review);
    lines.iter().take(SUMMARY_LINES).for_each(note);
    if let more @ 1.. = lines.len().saturating_sub(SUMMARY_LINES) {
        note(format_args!("  and {more} more: defenseclaw sandbox review"));
    }
    loop {
        match output::ask("[K]eep, [u]ndo or see the [d]iff?")?.as_str() {
            "" | "k" | "keep" => {
                note("Kept. `defenseclaw sandbox undo` can still take it back.");
                return Ok(());
            }
            "u" | "undo" => {
                return undo::take_back(context, &record.project, Some(name), Target::Start, &[])
                    .map(drop);
            }
            "d" | "diff" => describe(&look(true)?).iter().for_each(note),
            _ => {}
        }
    }
}
