//! `sandbox teardown`

use crate::cli::connector::confirm;
use crate::cli::output::{self, Format, note};
use crate::sandbox::lifecycle::Context;
use crate::sandbox::teardown::Teardown;

#[derive(clap::Args)]
pub struct Args {
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if work has not been pulled or reviewed
    #[arg(long)]
    force: bool,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(context: Context, args: Args) -> miette::Result<()> {
    let planned = context.plan_teardown()?;
    if args.dry_run {
        return report(&planned, "Would remove", args.format);
    }
    let question = format!(
        "Delete every sandbox ({}) with its login, and all images, caches, undo points and logs?",
        planned.sandboxes.len()
    );
    confirm(&question, args.yes)?;
    report(&context.tear_down(args.force)?, "Removed", args.format)
}

fn report(teardown: &Teardown, verb: &str, format: Format) -> miette::Result<()> {
    if format.json {
        return output::json(teardown);
    }
    for name in &teardown.sandboxes {
        output::line(format_args!("{verb} the sandbox {name}"))?;
    }
    for loaded in &teardown.images {
        output::line(format_args!("{verb} {} from {}", loaded.image, loaded.engine.host))?;
    }
    for path in &teardown.removed {
        output::line(format_args!("{verb} {}", path.display()))?;
    }
    if !teardown.kept.is_empty() {
        note(
            "The guards on this host stay, with their log. `defenseclaw setup remove NAME` takes one out.",
        );
    }
    Ok(())
}
