//! The commands for agents on the host, which every system has.

use std::process::ExitCode;

use super::{acp, connector, enterprise, han, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install or remove the hooks that guard an agent on the host
    #[command(after_help = "Example:\n  defenseclaw setup kiro --mode action")]
    Setup {
        /// With none, Kiro is set up if it is installed
        #[command(subcommand)]
        command: Option<connector::Setup>,
    },
    /// Check that Kiro is guarded on the host, by running its hooks
    #[command(after_help = "Example:\n  defenseclaw doctor --json")]
    Doctor(output::Format),
    /// Guard an agent that an editor runs over the Agent Client Protocol
    #[command(subcommand, after_help = "Example:\n  defenseclaw acp setup --client zed")]
    Acp(acp::Command),
    /// Keep Kiro guarded for every user of this machine
    #[command(subcommand, after_help = "Example:\n  sudo defenseclaw enterprise install")]
    Enterprise(enterprise::Command),
    /// Turn the host's hooks off and on
    #[command(subcommand, after_help = "Example:\n  defenseclaw guardrail disable --yes")]
    Guardrail(connector::Guardrail),
    /// Judge the event on standard input, as Kiro's hooks do
    #[command(after_help = "Example:\n  defenseclaw hook --connector kiro < event.json")]
    Hook(crate::connector::invocation::Options),
    /// Run Han's validation plugins, as Kiro's hooks
    #[command(subcommand, after_help = "Example:\n  defenseclaw han list")]
    Han(han::Command),
}

/// Answers a hook, and ends the process, if that is what it was started for.
pub fn hook_if_asked() {
    connector::hook_if_asked();
    han::hook_if_asked();
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::Setup { command } => command.map_or_else(connector::first_run, connector::setup),
        Command::Doctor(format) => connector::doctor(format),
        Command::Acp(command) => acp::run(command),
        Command::Enterprise(command) => enterprise::run(command),
        Command::Guardrail(command) => connector::guardrail(command),
        Command::Hook(_) => Err(miette::miette!("`hook` must be the first argument")),
        Command::Han(command) => han::run(command),
    }
}
