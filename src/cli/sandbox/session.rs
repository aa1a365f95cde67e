//! `run`, `connect` and `exec`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use launchers::layout::{CHANNEL_PORT, PROXY_PORT};

use crate::audit::Summary;
use crate::cli::output::{self, note};
use crate::egress::Allowed;
use crate::image::Base;
use crate::sandbox::drivers::Driver;
use crate::sandbox::lifecycle::Context;
use crate::sandbox::limits::{Cpu, Memory};
use crate::sandbox::run::{Ready, RunRequest, Task};
use crate::sandbox::session::{Console, Ending};
use crate::sandbox::{Folder, Name, Options, SandboxError, door};
use crate::workspace::{Choices, listed};

#[derive(clap::Args)]
pub struct Run {
    /// kiro, claudecode, codex, shell, or a manifest of your own
    harness: String,
    /// Name the sandbox, or take up the stopped one of this name
    #[arg(long)]
    name: Option<Name>,
    /// Make a new sandbox, even if this folder has a stopped one
    #[arg(long)]
    new: bool,
    /// Make a new sandbox, and delete it at the end
    #[arg(long)]
    rm: bool,
    /// Run in the background, and print the sandbox's name
    #[arg(short, long)]
    detach: bool,
    /// Ask nothing before the start or after the end
    #[arg(short, long)]
    yes: bool,
    /// What isolates the sandbox. By default native, or else the first local one that works
    #[arg(long)]
    driver: Option<Driver>,
    /// The system beneath the agent: host, pinned, an OCI reference or an OCI archive
    #[arg(long, default_value_t)]
    base: Base,
    /// The policy pack: open, balanced, strict or a file
    #[arg(long)]
    pack: Option<String>,
    /// Keep the agent's own permission prompts
    #[arg(long)]
    safe: bool,
    /// Set a variable, which the agent can read. With no value, pass your own
    #[arg(short, long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Admit a destination through the proxy. With a port, it may be a private one
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<Allowed>,
    /// Make this port of the host's loopback answer at 127.0.0.1 inside
    #[arg(long, value_name = "PORT", value_parser = host_port)]
    host_port: Vec<u16>,
    /// Work on a private copy of the project, which `pull` brings back
    #[arg(long)]
    copy: bool,
    /// Let the agent see the secret files that match, as a line of .gitignore would
    #[arg(long, value_name = "GLOB")]
    unmask: Vec<String>,
    /// Let the agent change what matches, though it is protected or too large to undo
    #[arg(long, value_name = "GLOB")]
    writable: Vec<String>,
    /// How much of the project a snapshot or a copy may hold [default: 2G]
    #[arg(long, value_name = "SIZE")]
    undo_budget: Option<Memory>,
    /// Let the agent read another folder, at its own path
    #[arg(long, value_name = "DIR")]
    context: Vec<PathBuf>,
    /// Limit the sandbox to this many cores' worth of time, such as 2 or 0.5
    #[arg(long, value_name = "CORES")]
    cpu: Option<Cpu>,
    /// Limit the sandbox's memory, such as 512M or 4G
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// Validate the agent's work with your Han plugins, inside the sandbox
    #[arg(long)]
    han: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    network: super::network::Flags,
    #[command(flatten)]
    mcp: super::mcp::Flags,
}

#[derive(clap::Args)]
struct TaskArgs {
    /// Give the agent one task, and end when it is done
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The agent's arguments. For `shell`, the command
    #[arg(last = true)]
    args: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Connect {
    name: Name,
    /// Open a shell and not the agent
    #[arg(long, conflicts_with_all = ["prompt", "args"])]
    shell: bool,
    /// First send the project's newer changes into the sandbox's copy
    #[arg(long)]
    refresh: bool,
    /// Ask nothing after the end
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    task: TaskArgs,
}

#[derive(clap::Args)]
pub struct Exec {
    name: Name,
    /// Give the command a terminal, even without one of our own
    #[arg(short, long, conflicts_with = "no_tty")]
    tty: bool,
    /// Give the command pipes, even on a terminal
    #[arg(long)]
    no_tty: bool,
    /// The folder to run in, from the project
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl From<TaskArgs> for Task {
    fn from(TaskArgs { prompt, args }: TaskArgs) -> Self {
        Self { prompt, args }
    }
}

pub fn run(context: Context, args: Run) -> miette::Result<ExitCode> {
    args.mcp.obtain_consent(context.home, &args.harness, !args.yes)?;
    let request = RunRequest {
        harness: args.harness,
        project: ".".into(),
        name: args.name,
        new: args.new,
        temporary: args.rm,
        detached: args.detach,
        options: args.network.add_to(Options {
            base: args.base,
            pack: args.pack,
            safe: args.safe,
            env: args.env.into_iter().collect(),
            allow: args.allow,
            host_ports: args.host_port,
            context: args.context,
            no_mcp: args.mcp.no_mcp,
            cpu: args.cpu,
            memory: args.memory,
            workspace: Choices {
                copy: args.copy,
                unmask: args.unmask,
                writable: args.writable,
                undo_budget: args.undo_budget.map(|size| size.bytes),
            },
            han: args.han.then(crate::han::User::from_env).transpose()?,
            ..Options::default()
        }),
        task: args.task.into(),
    };
    let ready = context.run_on(args.driver, &request)?;
    // A script that runs one command and keeps nothing has no use for a banner.
    if !ready.record.temporary || io::stderr().is_terminal() {
        banner(&ready);
    }
    view(context, ready, !args.yes)
}

pub fn connect(context: Context, args: Connect) -> miette::Result<ExitCode> {
    let ready =
        context.connect(&args.name, (!args.shell).then(|| args.task.into()), args.refresh)?;
    banner(&ready);
    view(context, ready, !args.yes)
}

pub fn exec(context: Context, args: Exec) -> miette::Result<ExitCode> {
    let mut console = Console::detect();
    if args.tty || args.no_tty {
        console = console.allocating(args.tty);
    }
    view(context, context.exec(&args.name, args.command, args.workdir.as_deref(), console)?, false)
}

fn view(context: Context, ready: Ready, may_ask: bool) -> miette::Result<ExitCode> {
    let (record, name) = (ready.record.clone(), ready.record.name.clone());
    let finished = match context.view(ready) {
        Ok(finished) => finished,
        Err(error) => {
            let Some(&SandboxError::Refused { status, .. }) = error.downcast_ref() else {
                return Err(error);
            };
            output::error(error.as_ref());
            return Ok(ExitCode::from(status));
        }
    };
    if let Some(summary) = finished.summary.as_ref().filter(|it| **it != Summary::default()) {
        summarise(&name, summary);
    }
    let is_over =
        finished.summary.is_some() && !door::is_running(&Folder::of(context.home, &name))?;
    if finished.holds_work {
        note(format_args!(
            "The work is in the sandbox {name}. Bring it back: defenseclaw sandbox pull {name}"
        ));
    } else if may_ask && is_over && !record.resolved.is_copy && Console::detect().can_prompt() {
        super::review::ask_to_keep(context, &record)?;
    }
    match finished.ending {
        Ending::Exited(status) => Ok(ExitCode::from(status)),
        Ending::Left => output::line(name).map(|()| ExitCode::SUCCESS),
    }
}

fn banner(Ready { record, resumed, hidden, .. }: &Ready) {
    let prompts = if record.resolved.safe { ", the agent's own prompts kept" } else { "" };
    note(format_args!(
        "{} sandbox {}: {} in {}{}, {} pack{prompts}",
        if *resumed { "Resuming" } else { "New" },
        record.name,
        record.harness,
        if record.resolved.is_copy { "a copy of " } else { "" },
        record.project.display(),
        record.resolved.pack,
    ));
    if !hidden.is_empty() {
        note(format_args!("Hidden from it: {}. `--unmask` reveals one.", listed(hidden)));
    }
}

fn summarise(name: &Name, summary: &Summary) {
    let count = |n: u32, noun| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
    note(format_args!(
        "{name}: {}, {} blocked; {} reached. Details: defenseclaw sandbox activity {name}",
        count(summary.calls, "tool call"),
        summary.blocked_calls,
        count(summary.hosts, "host"),
    ));
    summary.refused.iter().for_each(|reason| note(format_args!("  {reason}")));
    summary.alerts.iter().for_each(|alert| note(format_args!("  alert: {alert}")));
}

fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("the name is missing".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var(text).map(|value| (text.into(), value)).map_err(|e| e.to_string()),
    }
}

fn host_port(text: &str) -> Result<u16, String> {
    match text.parse() {
        Ok(PROXY_PORT) => Err("the sandbox's proxy is on that port".into()),
        Ok(CHANNEL_PORT) => Err("the sandbox's channel is on that port".into()),
        Ok(port @ 1..) => Ok(port),
        _ => Err("a port is a number from 1 to 65535".into()),
    }
}
