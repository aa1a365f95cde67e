//! `defenseclaw gateway …`

use miette::IntoDiagnostic;
use serde_json::json;

use super::output::{self, Format};
use crate::gateway::{client, server};
use crate::home::Home;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show whether the gateway runs, and which sandboxes it serves
    #[command(after_help = "Example:\n  defenseclaw gateway status --json")]
    Status(Format),
    /// End the gateway. The next command that needs one starts another
    #[command(after_help = "Example:\n  defenseclaw gateway stop")]
    Stop,
    #[command(hide = true)]
    Serve,
    #[command(hide = true)]
    Tunnel { host: String, port: u16 },
}

pub fn run(command: Command) -> miette::Result<()> {
    let home = Home::from_env()?;
    match command {
        Command::Serve => server::serve(home),
        Command::Tunnel { host, port } => crate::egress::ssh::tunnel(&host, port).into_diagnostic(),
        Command::Stop => Ok(client::stop(&home).map(drop)?),
        Command::Status(format) => match (client::status(&home)?, format.json) {
            (None, true) => output::json(&json!({ "running": false })),
            (None, false) => output::line("not running"),
            (Some(status), true) => output::json(&json!({
                "running": true,
                "pid": status.pid,
                "version": status.version,
                "sandboxes": status.sandboxes,
            })),
            (Some(status), false) => {
                output::line(format_args!(
                    "running: process {}, version {}",
                    status.pid, status.version
                ))?;
                status
                    .sandboxes
                    .iter()
                    .try_for_each(|name| output::line(format_args!("serving {name}")))
            }
        },
    }
}
