//! `han`: the five events, the MCP server, and what users ask about their plugins.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::process::ExitCode;

use launchers::wire::MAX_PAYLOAD_BYTES;
use miette::IntoDiagnostic;
use serde_json::json;

use super::output::{self, Format, note};
use crate::han::host::{self, Project};
use crate::han::{Answer, Event, mcp, trust};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hook: give the agent its guidelines
    AgentSpawn,
    /// Hook: give the agent the time
    UserPromptSubmit,
    /// Hook: run the gates on a tool call, and exit with 2 to block it
    PreToolUse,
    /// Hook: validate the files that a tool changed
    PostToolUse,
    /// Hook: validate what the conversation changed, and refuse the stop if that fails
    Stop,
    /// Serve the plugins' skills and disciplines over MCP, on standard input and output
    Mcp,
    /// Show the plugins that are enabled here, and what is wrong with any
    List(Format),
    /// Let the plugins and commands in this project's own files run on this machine
    Trust {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Take that back
    Untrust,
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::AgentSpawn => return hook(Event::AgentSpawn),
        Command::UserPromptSubmit => return hook(Event::UserPromptSubmit),
        Command::PreToolUse => return hook(Event::PreToolUse),
        Command::PostToolUse => return hook(Event::PostToolUse),
        Command::Stop => return hook(Event::Stop),
        Command::Mcp => serve()?,
        Command::List(format) => return list(&Project::current()?, format),
        Command::Trust { yes } => ask_for_trust(&Project::current()?, yes)?,
        Command::Untrust => trust::grant(&Project::current()?, &[]).into_diagnostic()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn hook(event: Event) -> miette::Result<ExitCode> {
    let mut payload = Vec::new();
    let answer = match io::stdin().take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut payload) {
        Ok(_) => host::answer(event, &payload),
        Err(error) => Answer::to_error(event, &error.into()),
    };
    // The status must arrive even if the agent has closed these.
    let _ = io::stdout().write_all(answer.stdout.as_bytes()).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(answer.stderr.as_bytes());
    Ok(answer.status.into())
}

fn serve() -> miette::Result<()> {
    for line in io::stdin().lock().split(b'\n') {
        // Anew each time, because the server outlives changes to the plugins.
        let reply = mcp::answer(&Project::current()?.bridge(), &line.into_diagnostic()?);
        output::raw(reply.unwrap_or_default().as_bytes())?;
    }
    Ok(())
}

fn list(project: &Project, format: Format) -> miette::Result<ExitCode> {
    let (plugins, problems) = (project.bridge().summaries(), project.catalog.complaints());
    if format.json {
        output::json(
            &json!({ "project": project.root, "plugins": plugins, "problems": problems }),
        )?;
    } else if plugins.is_empty() {
        note("No Han plugin is enabled here. `han plugin install --auto` picks some.");
    } else {
        let rows = plugins.into_iter().map(|plugin| {
            let hooks: Vec<_> = plugin.hooks.iter().map(|hook| hook.name).collect();
            [
                plugin.name.into(),
                plugin.origin.to_string(),
                plugin.skills.to_string(),
                hooks.join(" "),
            ]
        });
        output::table(["PLUGIN", "FROM", "SKILLS", "HOOKS"], rows)?;
    }
    problems.iter().for_each(|problem| note(format_args!("warning: {problem}")));
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn ask_for_trust(project: &Project, yes: bool) -> miette::Result<()> {
    let offers = trust::offers(project);
    if offers.is_empty() {
        note(format_args!("{} has no plugin or command of its own.", project.root.display()));
        return Ok(());
    }
    note("These would run as you, outside any sandbox:");
    for offer in &offers {
        note(format_args!("  {}", offer.what));
        offer
            .commands
            .iter()
            .flat_map(|it| it.lines())
            .for_each(|line| note(format_args!("    {line}")));
    }
    if !yes {
        miette::ensure!(
            io::stdin().is_terminal(),
            help = "read them, then add --yes",
            "there is no terminal to ask on"
        );
        note("Trust them until they change? [y/N]");
        let reply = io::stdin().lines().next().transpose().into_diagnostic()?.unwrap_or_default();
        miette::ensure!(
            matches!(&*reply.trim().to_lowercase(), "y" | "yes"),
            "nothing was trusted"
        );
    }
    trust::grant(project, &offers).into_diagnostic()?;
    note("Trusted. `defenseclaw han untrust` takes that back.");
    Ok(())
}
