//! `han`: the five events, the MCP server, and what users ask about their plugins.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use launchers::wire::MAX_PAYLOAD_BYTES;
use miette::IntoDiagnostic;
use serde_json::json;

use super::connector::{confirm, report};
use super::output::{self, Format, note};
use crate::han::host::{self, Project};
use crate::han::{Answer, Event, mcp, setup, trust};
use crate::home::Home;

const NO_PLUGINS: &str = "No plugin is enabled here: `han plugin install --auto` picks some.";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Hook: give the agent its guidelines
    #[command(after_help = "Example:\n  defenseclaw han agent-spawn < event.json")]
    AgentSpawn(Surface),
    /// Hook: give the agent the time
    #[command(after_help = "Example:\n  defenseclaw han user-prompt-submit < event.json")]
    UserPromptSubmit(Surface),
    /// Hook: run the gates on a tool call, and exit with 2 to block it
    #[command(after_help = "Example:\n  defenseclaw han pre-tool-use < event.json")]
    PreToolUse(Surface),
    /// Hook: validate the files that a tool changed
    #[command(after_help = "Example:\n  defenseclaw han post-tool-use < event.json")]
    PostToolUse(Surface),
    /// Hook: validate what the conversation changed, and refuse the stop if that fails
    #[command(after_help = "Example:\n  defenseclaw han stop < event.json")]
    Stop(Surface),
    /// Serve the plugins' skills and disciplines over MCP, on standard input and output
    #[command(after_help = "Example:\n  defenseclaw han mcp < requests.jsonl")]
    Mcp,
    /// Show the plugins that are enabled here, and what is wrong with any
    #[command(after_help = "Example:\n  defenseclaw han list --json")]
    List(Format),
    /// Let the plugins and commands in this project's own files run on this machine
    #[command(after_help = "Example:\n  defenseclaw han trust")]
    Trust {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Take that back
    #[command(after_help = "Example:\n  defenseclaw han untrust")]
    Untrust,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Surface {
    /// This hook is in an agent's file, so leave the event to `.kiro/hooks` if that gets it too
    #[arg(long)]
    from_agent: bool,
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::AgentSpawn(surface) => hook(Event::AgentSpawn, surface),
        Command::UserPromptSubmit(surface) => hook(Event::UserPromptSubmit, surface),
        Command::PreToolUse(surface) => hook(Event::PreToolUse, surface),
        Command::PostToolUse(surface) => hook(Event::PostToolUse, surface),
        Command::Stop(surface) => hook(Event::Stop, surface),
        Command::Mcp => serve()?,
        Command::List(format) => return list(&Project::current()?, format),
        Command::Trust { yes } => ask_for_trust(&Project::current()?, yes)?,
        Command::Untrust => trust::grant(&Project::current()?, &[]).into_diagnostic()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Answers an event as `setup han` spells it, without the time that building the parser takes.
pub fn hook_if_asked() {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if let [command, event, flags @ ..] = &words[..]
        && command == "han"
        && let Some(event) = event.to_str().and_then(|name| name.parse().ok())
        && flags.iter().all(|flag| flag == "--from-agent")
    {
        hook(event, Surface { from_agent: !flags.is_empty() });
    }
}

fn hook(event: Event, surface: Surface) -> ! {
    let mut payload = Vec::new();
    let answer = match io::stdin().take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut payload) {
        Ok(_) => host::answer(event, surface.from_agent, &payload),
        Err(error) => Answer::to_error(event, &error.into()),
    };
    // The status must arrive even if the agent has closed these.
    let _ = io::stdout().write_all(answer.stdout.as_bytes()).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(answer.stderr.as_bytes());
    std::process::exit(answer.status.into())
}

pub fn install(home: &Home) -> miette::Result<ExitCode> {
    let outcome = setup::install(home)?;
    let project = Project::current()?;
    project
        .catalog
        .complaints()
        .iter()
        .for_each(|problem| note(format_args!("warning: {problem}")));
    let here = match project.catalog.plugins.len() {
        0 => NO_PLUGINS.into(),
        1 => "1 plugin is enabled here.".into(),
        count => format!("{count} plugins are enabled here."),
    };
    report(outcome, &format!("Once restarted, Kiro runs Han's plugins. {here}"))
}

pub fn remove(home: &Home) -> miette::Result<ExitCode> {
    report(setup::remove(home)?, "Kiro does not run Han's plugins on the host.")
}

fn serve() -> miette::Result<()> {
    while let Some(line) = mcp::read_line(io::stdin().lock()).into_diagnostic()? {
        // Anew each time, because the server outlives changes to the plugins.
        let reply = mcp::answer(&Project::current()?.bridge(), &line);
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
        note(NO_PLUGINS);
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
        note(format_args!("{} has nothing that needs trust.", project.root.display()));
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
    confirm("Trust them until they change?", yes)?;
    trust::grant(project, &offers).into_diagnostic()?;
    note("Trusted. `defenseclaw han untrust` takes that back.");
    Ok(())
}
