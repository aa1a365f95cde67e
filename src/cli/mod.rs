//! The command line. It parses and prints; the features hold the logic.

mod image;
pub mod output;
mod pack;
mod policy;
mod sandbox;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Try out and validate permission rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw policy check shell 'rm -rf ~'")]
    Policy(policy::Command),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Sandbox(command) => sandbox::run(command),
        Command::Policy(command) => policy::run(command),
    };
    result.unwrap_or_else(|report| {
        output::error(report.as_ref());
        ExitCode::FAILURE
    })
}
