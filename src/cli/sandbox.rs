//! `defenseclaw sandbox …`

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {}
}
