//! `undo`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::review::{in_project, project_of, summarise};
use crate::cli::output::{self, Format, local_time, note};
use crate::sandbox::lifecycle::Context;
use crate::sandbox::{Folder, Name};
use crate::workspace::history::History;
use crate::workspace::undo::{Target, Undoing};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target"))]
pub struct Args {
    /// Restore only these. The first may be a sandbox's name, for that sandbox's last run
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show what would change, and change nothing
    #[arg(long)]
    preview: bool,
    /// Take back only so many of the agent's last turns
    #[arg(long, value_name = "N", group = "target", value_parser = clap::value_parser!(u16).range(1..))]
    turn: Option<u16>,
    /// Take back the last undo
    #[arg(long, group = "target")]
    redo: bool,
    /// Go back to this undo point
    #[arg(long, value_name = "POINT", group = "target")]
    to: Option<u32>,
    /// List the undo points
    #[arg(long, group = "target")]
    list: bool,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(context: Context, mut args: Args) -> miette::Result<()> {
    let names_sandbox = |name: &Name| Folder::of(context.home, name).path().exists();
    let first = args.paths.first().filter(|path| path.symlink_metadata().is_err());
    let name = first.and_then(|path| path.to_str()?.parse().ok()).filter(names_sandbox);
    args.paths.drain(..usize::from(name.is_some()));
    let project = project_of(context, name.as_ref())?;
    if args.list {
        return list(&History::open(context.home, &project)?, args.format);
    }
    let mut only =
        args.paths.iter().map(|path| in_project(&project, path)).collect::<Result<Vec<_>, _>>()?;
    only.dedup();
    let target = match (args.turn, args.to) {
        (Some(turns), _) => Target::Turns(turns.into()),
        (_, Some(point)) => Target::Point(point),
        _ if args.redo => Target::Redo,
        _ => Target::Start,
    };
    let name = name.as_ref().map(Name::as_str);
    let undoing = if args.preview {
        context.settle_project(&project, false)?;
        let mut history = History::open(context.home, &project)?;
        let point = history.point(target, name)?;
        history.preview_undo(&point, &only)?
    } else {
        take_back(context, &project, name, target, &only)?
    };
    let (files, git) = undoing.lines(&project);
    if args.format.json {
        return output::json(&json!({ "point": undoing.point.id, "changes": files, "git": git }));
    }
    if args.preview {
        note(if undoing.is_empty() { "Undo would change nothing." } else { "Undo would do this:" });
    }
    files.iter().chain(&git).try_for_each(|line| output::line(summarise(line)))
}

pub fn take_back(
    context: Context,
    project: &Path,
    sandbox: Option<&str>,
    target: Target,
    only: &[PathBuf],
) -> miette::Result<Undoing> {
    context.settle_project(project, true)?;
    let mut history = History::open(context.home, project)?;
    let point = history.point(target, sandbox)?;
    let undoing = history.undo(&point, only)?;
    let when = format!("{} ({})", local_time(point.time), point.moment);
    match undoing.is_empty() {
        true => note(format_args!(
            "Nothing has changed since {when}. `defenseclaw sandbox undo --list` shows earlier points."
        )),
        false => note(format_args!(
            "Restored as of {when}. To take this back: defenseclaw sandbox undo --redo"
        )),
    }
    for path in &undoing.set_aside {
        note(format_args!(
            "{} was too large to keep a copy of, and is set aside: see `defenseclaw sandbox review`.",
            path.display()
        ));
    }
    Ok(undoing)
}

fn list(history: &History, format: Format) -> miette::Result<()> {
    let points = history.points().iter().rev();
    if format.json {
        let describe = |it: &crate::workspace::history::Point| json!({ "id": it.id, "time": it.time, "moment": it.moment, "sandboxes": it.sandboxes });
        return output::json(&points.map(describe).collect::<Vec<_>>());
    }
    let rows = points.map(|it| {
        [
            it.id.to_string(),
            local_time(it.time),
            it.moment.to_string(),
            it.sandboxes.first().cloned().unwrap_or_default(),
        ]
    });
    output::table(["POINT", "TIME", "MOMENT", "SANDBOX"], rows)
}
