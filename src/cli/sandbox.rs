//! `defenseclaw sandbox …`

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build and manage the images that sandboxes start from
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox image build kiro")]
    Image(super::image::Command),
    /// See and change the rules that sandboxes have
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox policy show")]
    Policy(super::policy::SandboxCommand),
    /// See and check packs of settings and rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox pack list")]
    Pack(super::pack::Command),
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::Image(command) => super::image::run(command),
        Command::Policy(command) => super::policy::run_for_sandboxes(command),
        Command::Pack(command) => super::pack::run(command),
    }
}
