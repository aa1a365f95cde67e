//! `defenseclaw sandbox …`

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build and manage the images that sandboxes start from
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox image build kiro")]
    Image(super::image::Command),
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::Image(command) => super::image::run(command),
    }
}
