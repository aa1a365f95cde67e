//! The command line on Windows: everything that needs no sandbox.

mod acp;
#[path = "sandbox/activity.rs"]
mod activity;
mod connector;
mod enterprise;
mod han;
mod host;
pub mod output;
mod pack;
mod policy;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::audit::{Log, Standing};
use crate::gateway::host::transport;
use crate::home::Home;

/// Guards coding agents on the host, and judges every tool call.
#[derive(Parser)]
#[command(name = "defenseclaw", version)]
enum Cli {
    #[command(flatten)]
    Host(host::Command),
    /// Try out and validate permission rules
    #[command(subcommand)]
    Policy(policy::Command),
    /// The audit log, its questions and the policy. Sandboxes do not run on Windows
    #[command(subcommand)]
    Sandbox(Sandbox),
    #[command(subcommand, hide = true)]
    Gateway(Gateway),
}

#[derive(Subcommand)]
enum Sandbox {
    /// Show the audit log
    Activity(activity::Activity),
    /// Admit the retry of a call that policy asked about
    Approve {
        name: String,
        id: i64,
        /// And every later one like it
        #[arg(long)]
        always: bool,
    },
    /// Show and change the rules
    #[command(subcommand)]
    Policy(policy::SandboxCommand),
    /// List, show and validate packs of rules
    #[command(subcommand)]
    Pack(pack::Command),
}

#[derive(Subcommand)]
enum Gateway {
    Serve,
}

pub fn main() -> ExitCode {
    host::hook_if_asked();
    run(Cli::parse()).unwrap_or_else(|report| {
        output::error(report.as_ref());
        ExitCode::FAILURE
    })
}

fn run(command: Cli) -> miette::Result<ExitCode> {
    match command {
        Cli::Host(command) => return host::run(command),
        Cli::Policy(command) => return policy::run(command),
        Cli::Sandbox(Sandbox::Policy(command)) => return policy::run_for_sandboxes(command),
        Cli::Sandbox(Sandbox::Pack(command)) => return pack::run(command),
        Cli::Gateway(Gateway::Serve) => transport::serve(&Home::from_env()?)?,
        Cli::Sandbox(Sandbox::Activity(args)) => activity::show(&Home::from_env()?, args)?,
        Cli::Sandbox(Sandbox::Approve { name, id, always }) => {
            let standing = if always { Standing::Always } else { Standing::Once };
            Log::open(&Home::from_env()?)?.answer(&name, id, Some(standing))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
