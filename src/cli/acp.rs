//! `defenseclaw acp …`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;

use super::connector::report;
use super::output::{self, Format};
use crate::acp::binding::{self, Client, ENTRY_NAME, Purpose};
use crate::acp::relay;
use crate::connector::invocation::Connector;
use crate::connector::settings::Mode;
use crate::connector::setup::Outcome;
use crate::home::Home;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add the guarded agent to an editor, and pin the programs that it runs
    #[command(
        after_help = "Example:\n  defenseclaw acp setup --client zed --agent kiro --activate"
    )]
    Setup {
        #[arg(long)]
        client: Client,
        #[arg(long, default_value = "kiro")]
        agent: Connector,
        /// Veto, and fail closed. Until then the guard only observes
        #[arg(long)]
        activate: bool,
        /// Go back to only observing
        #[arg(long, conflicts_with = "activate")]
        observe: bool,
        /// The kiro-cli to run, if it is not the one on PATH
        #[arg(long, value_name = "FILE")]
        agent_path: Option<PathBuf>,
    },
    /// Show each editor's entry, and whether its pins still hold
    #[command(after_help = "Example:\n  defenseclaw acp status --json")]
    Status(Format),
    /// Take the guarded agent out of an editor's settings
    #[command(after_help = "Example:\n  defenseclaw acp remove --client zed")]
    Remove {
        /// Only this one
        #[arg(long)]
        client: Option<Client>,
        #[arg(long, default_value = "kiro")]
        agent: Connector,
    },
    /// Run an agent behind the guard, on standard input and output
    #[command(after_help = "Example:\n  defenseclaw acp guard -- kiro-cli acp")]
    Guard {
        #[arg(long, default_value = "action")]
        mode: Mode,
        /// Start only if the programs are those that setup pinned in this file
        #[arg(long, value_name = "FILE")]
        contract_lock: Option<PathBuf>,
        #[arg(last = true, required = true, value_name = "AGENT")]
        command: Vec<OsString>,
    },
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    let home = Home::from_env()?;
    match command {
        Command::Setup { client, activate, observe, agent_path, .. } => {
            let mode = activate.then_some(Mode::Action).or(observe.then_some(Mode::Observe));
            let (binding, changed) = binding::setup(&home, client, mode, agent_path.as_deref())?;
            let summary =
                format!("Choose `{ENTRY_NAME}` in {client}. It is in {} mode.", binding.mode);
            report(Outcome { changed, ..Outcome::default() }, &summary)
        }
        Command::Remove { client, .. } => {
            let clients = client.as_ref().map_or(Client::value_variants(), std::slice::from_ref);
            let changed = binding::remove(&home, clients)?;
            let summary =
                if changed.is_empty() { "There was no entry." } else { "The entry is gone." };
            report(Outcome { changed, ..Outcome::default() }, summary)
        }
        Command::Status(format) => status(&home, format),
        Command::Guard { mode, contract_lock, command } => {
            let checked = contract_lock.map(|lock| binding::check(&lock, mode, &command));
            let Some((program, arguments)) = command.split_first() else { return Ok(2.into()) };
            let status = match checked.transpose()? {
                Some(Purpose::Login) => relay::run_in_terminal(program, arguments)?,
                _ => relay::run(&home, mode, program, arguments)?,
            };
            Ok(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into())
        }
    }
}

fn status(home: &Home, format: Format) -> miette::Result<ExitCode> {
    let statuses = binding::status(home)?;
    if format.json {
        output::json(&statuses)?;
    } else if statuses.is_empty() {
        output::line("No editor is set up.")?;
    }
    for binding::Status { binding, problems } in statuses.iter().filter(|_| !format.json) {
        let (client, mode, settings) = (binding.client, binding.mode, binding.settings.display());
        output::line(format_args!("{client}  kiro  {mode} mode  {settings}"))?;
        for (path, digest) in &binding.digests {
            output::line(format_args!("    {}  {}", digest.short(), path.display()))?;
        }
        problems.iter().try_for_each(|it| output::line(format_args!("    failed: {it}")))?;
    }
    Ok(u8::from(statuses.iter().any(|status| !status.problems.is_empty())).into())
}
