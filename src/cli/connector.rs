//! `setup`, `guardrail`, `doctor` and `hook`: Kiro on the host.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use launchers::wire::host::{FAIL_MODE_VARIABLE, HostReply};
use miette::miette;

use super::output::{self, Format};
use crate::connector::doctor;
use crate::connector::invocation::{Connector, Invocation};
use crate::connector::settings::{FailMode, Mode, Stance};
use crate::connector::setup::{self, Choices, Outcome};
use crate::gateway::host::client;
use crate::home::Home;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Setup {
    /// Install the hooks for Kiro IDE and Kiro CLI
    #[command(after_help = "Example:\n  defenseclaw setup kiro --mode action")]
    Kiro {
        /// Observe at first, and after that whatever it was
        #[arg(long)]
        mode: Option<Mode>,
        /// What a failure inside DefenseClaw does; closed in action mode, otherwise open
        #[arg(long, value_name = "MODE")]
        fail_mode: Option<FailMode>,
        /// Also copy the hooks file here, for a Kiro IDE older than 1.0.182
        #[arg(long, value_name = "FOLDER")]
        workspace: Option<PathBuf>,
        /// Accepted for scripts; this command asks nothing
        #[arg(short, long)]
        yes: bool,
    },
    /// Have Kiro run Han's validation plugins
    #[command(after_help = "Example:\n  defenseclaw setup han")]
    Han {
        /// Accepted for scripts; this command asks nothing
        #[arg(short, long)]
        yes: bool,
    },
    /// Take hooks out, and give Kiro's files back as they were
    #[command(after_help = "Example:\n  defenseclaw setup remove kiro --yes --force")]
    Remove {
        name: Installed,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Remove it even though it is the last connector
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Installed {
    Kiro,
    Han,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Guardrail {
    /// Put the hooks back, with the settings that they had
    #[command(after_help = "Example:\n  defenseclaw guardrail enable")]
    Enable(Switch),
    /// Take the hooks out, and keep their settings
    #[command(after_help = "Example:\n  defenseclaw guardrail disable --connector kiro --yes")]
    Disable(Switch),
}

#[derive(clap::Args)]
pub struct Switch {
    /// Only this one
    #[arg(long)]
    connector: Option<Connector>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn setup(command: Setup) -> miette::Result<ExitCode> {
    let home = Home::from_env()?;
    match command {
        Setup::Kiro { mode, fail_mode, workspace, .. } => {
            activated(&home, setup::install(&home, Choices { mode, fail_mode, workspace })?)
        }
        Setup::Han { .. } => super::han::install(&home),
        Setup::Remove { name: Installed::Han, .. } => super::han::remove(&home),
        Setup::Remove { name: Installed::Kiro, yes, force } => {
            confirm("Remove Kiro's hooks and their settings?", yes || !force)?;
            report(setup::remove(&home, force)?, "Kiro is not guarded on the host.")
        }
    }
}

pub fn first_run() -> miette::Result<ExitCode> {
    let home = Home::from_env()?;
    activated(&home, setup::install_if_present(&home)?)
}

pub fn doctor(format: Format) -> miette::Result<ExitCode> {
    let report = doctor::examine(&Home::from_env()?);
    let status = u8::from(report.findings.iter().any(|finding| finding.is_failure)).into();
    if format.json {
        return output::json(&report).map(|()| status);
    }
    let mode = report.mode.map_or("not guarded".into(), |mode| format!("{mode} mode"));
    let managed = if report.is_managed { ", managed" } else { "" };
    output::line(format_args!("{}  {mode}{managed}  {}", report.connector, report.found))?;
    for surface in &report.proven {
        output::line(format_args!("    ready: the {surface} hook ran, and its call was judged"))?;
    }
    report.findings.iter().try_for_each(|it| output::line(format_args!("    {it}")))?;
    Ok(status)
}

pub fn guardrail(command: Guardrail) -> miette::Result<ExitCode> {
    let home = Home::from_env()?;
    match command {
        Guardrail::Enable(_) => activated(&home, setup::switch(&home, true)?),
        Guardrail::Disable(Switch { yes, .. }) => {
            confirm("Stop guarding Kiro on the host?", yes)?;
            let summary = "Kiro is not guarded until `defenseclaw guardrail enable`.";
            report(setup::switch(&home, false)?, summary)
        }
    }
}

/// Runs the hook if that is the command. It comes before the parser, which takes longer than the
/// whole hook and has exit statuses of its own.
pub fn hook_if_asked() {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().is_some_and(|command| command == "hook") {
        let arguments: Vec<_> = words.collect();
        if !arguments.iter().any(|word| word == "--help" || word == "-h") {
            let fail_mode = std::env::var(FAIL_MODE_VARIABLE).ok();
            client::hook(Invocation { arguments, fail_mode }, finish);
        }
    }
}

fn finish(reply: HostReply) -> ! {
    if !reply.message.is_empty() {
        output::note(&reply.message);
    }
    std::process::exit(reply.status.into())
}

fn activated(home: &Home, outcome: Outcome) -> miette::Result<ExitCode> {
    let Stance { mode, fail_mode, .. } = Stance::of(Some(home.root()), false);
    let summary = format!(
        "Kiro is guarded in {mode} mode, and fails {fail_mode}. \
         Restart Kiro CLI, or run `/agent swap defenseclaw`, so that `/hooks` lists the hooks."
    );
    report(outcome, &summary)
}

/// Lists what changed. It fails if a file had to be left alone.
pub fn report(outcome: Outcome, summary: &str) -> miette::Result<ExitCode> {
    for path in &outcome.changed {
        let verb = if path.exists() { "wrote  " } else { "removed" };
        output::line(format_args!("{verb} {}", path.display()))?;
    }
    outcome.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    outcome.skipped.iter().for_each(|error| output::error(error));
    if !outcome.skipped.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    output::line(summary).map(|()| ExitCode::SUCCESS)
}

pub fn confirm(question: &str, is_answered: bool) -> miette::Result<()> {
    if is_answered {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(miette!(help = "add --yes", "there is no terminal to ask on: {question}"));
    }
    miette::ensure!(output::confirm(question)?, "nothing was changed");
    Ok(())
}
