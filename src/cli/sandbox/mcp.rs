//! The flags about MCP servers, and the question about a project's own.

use miette::IntoDiagnostic;

use crate::cli::output::{self, note};
use crate::home::Home;
use crate::sandbox::imports::consent;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Leave out all MCP servers
    #[arg(long)]
    pub no_mcp: bool,
    /// Agree to the project's own MCP servers, as they are defined now
    #[arg(long, conflicts_with = "no_mcp")]
    project_mcp: bool,
}

impl Flags {
    pub fn obtain_consent(&self, home: &Home, harness: &str, may_ask: bool) -> miette::Result<()> {
        if self.no_mcp || !(self.project_mcp || may_ask && output::can_ask()) {
            return Ok(());
        }
        for offer in consent::offers(home, harness, ".".as_ref())? {
            if self.project_mcp {
                offer.settle(true).into_diagnostic()?;
            } else if offer.answer().is_none() {
                note(format_args!("The project defines the MCP server {}:", offer.name));
                note(format_args!("  {}", offer.definition));
                note("It gets the variables that it names, and its hosts are admitted.");
                offer.settle(output::confirm("Use it?")?).into_diagnostic()?;
            }
        }
        Ok(())
    }
}
