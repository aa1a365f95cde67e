//! `pull`.

use std::path::PathBuf;

use miette::IntoDiagnostic;

use super::review::summarise;
use crate::cli::output::{self, Format, note};
use crate::sandbox::Name;
use crate::sandbox::lifecycle::Context;
use crate::sandbox::session::Console;
use crate::workspace::copy::pull::Way;
use crate::workspace::review::Line;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("way"))]
pub struct Args {
    /// Needed only if this folder has several sandboxes with a copy
    name: Option<Name>,
    /// Merge the work into the project's files, and take its commits. This is the default
    #[arg(long, group = "way")]
    apply: bool,
    /// Put the work on the branch dc/NAME, and leave the files alone
    #[arg(long, group = "way")]
    branch: bool,
    /// The same, on a branch of this name
    #[arg(long, value_name = "BRANCH", conflicts_with_all = ["apply", "patch_out"])]
    branch_name: Option<String>,
    /// Write the work to a patch, for `git apply`
    #[arg(long, value_name = "FILE", group = "way")]
    patch_out: Option<PathBuf>,
    /// Take risky changes too, without asking
    #[arg(long, visible_short_alias = 'y', aliases = ["accept-sensitive", "yes"])]
    accept_risky: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(context: Context, args: Args) -> miette::Result<()> {
    let name = match args.name {
        Some(name) => name,
        None => context.only_copy(&std::env::current_dir().into_diagnostic()?)?,
    };
    let way = match args.patch_out {
        Some(file) => Way::Patch(file),
        None if args.branch || args.branch_name.is_some() => Way::Branch(args.branch_name),
        None => Way::Apply,
    };
    let consent = |risky: &[&Line]| {
        if !args.accept_risky {
            note("These changes are risky:");
            risky.iter().for_each(|line| note(summarise(line)));
        }
        args.accept_risky
            || (Console::detect().can_prompt() && output::confirm("Take them?").unwrap_or(false))
    };
    let pulled = context.with_copy(&name, |copy| Ok(copy.pull(&way, &consent)?))?;
    if args.format.json {
        return output::json(&pulled);
    }
    pulled.changes.iter().try_for_each(|line| output::line(summarise(line)))?;
    pulled.refs.iter().try_for_each(|name| output::line(format_args!("  commits  {name}")))?;
    for path in &pulled.left {
        note(format_args!(
            "{path} cannot travel this way, and stays in the sandbox. `--apply` brings it."
        ));
    }
    match way {
        _ if pulled.changes.is_empty() && pulled.refs.is_empty() => note("There was nothing new."),
        Way::Apply if pulled.has_diverged => note(
            "Applied as uncommitted changes, because your branch cannot simply move to the agent's \
             commits. To merge those instead, run `defenseclaw sandbox undo` and pull with `--branch`.",
        ),
        Way::Apply => note("Applied. `defenseclaw sandbox undo` takes it back."),
        Way::Patch(file) => note(format_args!("Wrote {}.", file.display())),
        Way::Branch(_) => {}
    }
    Ok(())
}
