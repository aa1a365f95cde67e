//! `defenseclaw sandbox pack …`

use std::path::PathBuf;
use std::process::ExitCode;

use miette::IntoDiagnostic;

use super::output::{self, Format};
use super::policy::{print_rules, report_validity};
use crate::home::Home;
use crate::policy::Pack;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the built-in packs and your own
    #[command(after_help = "Example:\n  defenseclaw sandbox pack list --json")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a pack's settings and rules, with those that it extends
    #[command(after_help = "Example:\n  defenseclaw sandbox pack show strict")]
    Show {
        /// A name or a file
        pack: String,
        #[command(flatten)]
        format: Format,
    },
    /// Check a pack's file; the exit status is 1 if it is invalid
    #[command(after_help = "Example:\n  defenseclaw sandbox pack validate team.yaml")]
    Validate {
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    let home = Home::from_env()?;
    match command {
        Command::List { format } => list(&home, format)?,
        Command::Show { pack, format } => show(&Pack::find(&home, &pack)?, format)?,
        Command::Validate { file, format } => {
            let path = std::path::absolute(&file).into_diagnostic()?;
            let pack = Pack::find(&home, &path.to_string_lossy());
            return report_validity(&file, pack.map(|pack| pack.rule_sets), format);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(home: &Home, format: Format) -> miette::Result<()> {
    let found = Pack::names(home).into_iter().map(|name| Pack::find(home, &name));
    let packs: Vec<_> =
        found.filter_map(|it| it.inspect_err(|it| output::error(it)).ok()).collect();
    if format.json {
        return output::json(&packs);
    }
    output::table(["NAME", "DESCRIPTION"], packs.into_iter().map(|it| [it.name, it.description]))
}

fn show(pack: &Pack, format: Format) -> miette::Result<()> {
    if format.json {
        return output::json(pack);
    }
    output::line(format_args!("{}: {}", pack.name, pack.description))?;
    output::line(format_args!("  keeps_prompts: {}", pack.keeps_prompts))?;
    output::line(format_args!("  works_on_copy: {}", pack.works_on_copy))?;
    output::line(format_args!("  on_tamper: {}", pack.on_tamper))?;
    output::line(format_args!("  on_silence: {}", pack.on_silence))?;
    output::line(format_args!("  network: {}", serde_json::json!(pack.network)))?;
    if pack.rule_sets.is_empty() { Ok(()) } else { print_rules(&pack.rule_sets, |_, _| false) }
}
