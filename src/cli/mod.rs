//! The command line. It parses and prints; the features hold the logic.

mod acp;
mod connector;
mod enterprise;
mod gateway;
mod han;
mod host;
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
    #[command(flatten)]
    Host(host::Command),
    /// Try out and validate permission rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw policy check shell 'rm -rf ~'")]
    Policy(policy::Command),
    /// Inspect or end the process that judges calls and connections
    #[command(subcommand, after_help = "Example:\n  defenseclaw gateway status")]
    Gateway(gateway::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(defenseclaw completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    host::hook_if_asked();
    let result = match Cli::parse().command {
        Command::Sandbox(command) => sandbox::run(command),
        Command::Host(command) => host::run(command),
        Command::Policy(command) => policy::run(command),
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
