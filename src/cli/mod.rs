//! The command line. It parses and prints; the features hold the logic.

mod acp;
mod connector;
mod enterprise;
mod gateway;
mod han;
mod image;
pub mod output;
mod pack;
mod policy;
mod sandbox;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Runs coding agents in sandboxes and judges every tool call and connection on the host.
#[derive(Parser)]
#[command(name = "defenseclaw", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run agents in sandboxes, and manage them
    #[command(subcommand)]
    Sandbox(sandbox::Command),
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
    /// Try out and validate permission rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw policy check shell 'rm -rf ~'")]
    Policy(policy::Command),
    /// Run Han's validation plugins, as Kiro's hooks
    #[command(subcommand, after_help = "Example:\n  defenseclaw han list")]
    Han(han::Command),
    /// Inspect or end the process that judges calls and connections
    #[command(subcommand, after_help = "Example:\n  defenseclaw gateway status")]
    Gateway(gateway::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(defenseclaw completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    connector::hook_if_asked();
    han::hook_if_asked();
    let result = match Cli::parse().command {
        Command::Sandbox(command) => sandbox::run(command),
        Command::Setup { command } => command.map_or_else(connector::first_run, connector::setup),
        Command::Doctor(format) => connector::doctor(format),
        Command::Acp(command) => acp::run(command),
        Command::Enterprise(command) => enterprise::run(command),
        Command::Guardrail(command) => connector::guardrail(command),
        Command::Hook(_) => Err(miette::miette!("`hook` must be the first argument")),
        Command::Policy(command) => policy::run(command),
        Command::Han(command) => han::run(command),
        Command::Gateway(command) => gateway::run(command).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "defenseclaw", &mut script);
            output::raw(&script).map(|()| ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|report| {
        output::error(report.as_ref());
        ExitCode::FAILURE
    })
}
