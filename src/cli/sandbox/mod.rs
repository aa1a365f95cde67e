//! `defenseclaw sandbox …`

mod activity;
mod approvals;
mod inspect;
mod mcp;
mod network;
mod pull;
mod review;
mod session;
mod setup;
mod teardown;
mod undo;

use std::process::ExitCode;

use super::output::{self, Format};
use crate::gateway::protocol::Answer;
use crate::home::Home;
use crate::sandbox::drivers::relay;
use crate::sandbox::lifecycle::Context;
use crate::sandbox::{Folder, Name};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run an agent or a command on the current folder, in a sandbox
    #[command(after_help = "Examples:\n  defenseclaw sandbox run kiro\n  \
        defenseclaw sandbox run claudecode -p 'Fix the failing test'\n  \
        defenseclaw sandbox run shell --rm -- make test")]
    Run(Box<session::Run>),
    /// Return to a sandbox's agent, or open a shell beside it
    #[command(after_help = "Example:\n  defenseclaw sandbox connect app-k3x9 --shell")]
    Connect(session::Connect),
    /// Run a command in a running sandbox
    #[command(after_help = "Example:\n  defenseclaw sandbox exec app-k3x9 -- git status")]
    Exec(session::Exec),
    /// List the sandboxes
    #[command(visible_alias = "ls", after_help = "Example:\n  defenseclaw sandbox list --json")]
    List(Format),
    /// Show a sandbox's state and settings
    #[command(after_help = "Example:\n  defenseclaw sandbox status app-k3x9")]
    Status(inspect::Status),
    /// Show what a sandbox's agent printed
    #[command(after_help = "Example:\n  defenseclaw sandbox logs app-k3x9 -f")]
    Logs(inspect::Logs),
    /// Start a sandbox with no agent in it, for `exec`
    #[command(after_help = "Example:\n  defenseclaw sandbox start app-k3x9")]
    Start { name: Name },
    /// End everything in a sandbox, and keep its home
    #[command(after_help = "Example:\n  defenseclaw sandbox stop app-k3x9")]
    Stop(Names),
    /// Stop a sandbox and remove its home. The project stays
    #[command(visible_alias = "rm", after_help = "Example:\n  defenseclaw sandbox delete app-k3x9")]
    Delete {
        #[command(flatten)]
        names: Names,
        /// Delete it even if it holds work that has not been pulled
        #[arg(long)]
        force: bool,
    },
    /// List what the last run changed, the risky changes first
    #[command(after_help = "Examples:\n  defenseclaw sandbox review --diff\n  \
        defenseclaw sandbox review --accept .vscode")]
    Review(review::Args),
    /// Take back what the last run did to the project
    #[command(after_help = "Examples:\n  defenseclaw sandbox undo --preview\n  \
        defenseclaw sandbox undo --turn 1\n  defenseclaw sandbox undo src/main.rs")]
    Undo(undo::Args),
    /// Bring back the work done on a copy
    #[command(after_help = "Example:\n  defenseclaw sandbox pull app-k3x9 --branch")]
    Pull(pull::Args),
    /// Show the tool calls and connections that were judged
    #[command(after_help = "Examples:\n  defenseclaw sandbox activity -f\n  \
        defenseclaw sandbox activity --verdict deny --since 2h --json > denials.jsonl")]
    Activity(activity::Activity),
    /// List the calls that need your approval
    #[command(after_help = "Example:\n  defenseclaw sandbox approvals --watch")]
    Approvals(approvals::List),
    /// Let a call go ahead, or its retry
    #[command(after_help = "Example:\n  defenseclaw sandbox approve app-k3x9 4 --always")]
    Approve {
        #[command(flatten)]
        question: approvals::Question,
        /// Do not ask about this call again in this project
        #[arg(long)]
        always: bool,
    },
    /// Refuse a call
    #[command(after_help = "Example:\n  defenseclaw sandbox reject app-k3x9 4")]
    Reject(approvals::Question),
    /// Let sandboxes reach a host, at once
    #[command(after_help = "Example:\n  defenseclaw sandbox unblock git.example.com")]
    Unblock(network::Unblock),
    /// Show the hosts that a sandbox has reached, and the bytes each way
    #[command(after_help = "Example:\n  defenseclaw sandbox destinations app-k3x9")]
    Destinations(network::Destinations),
    /// Settle once which hosts sandboxes may reach, and build images
    #[command(after_help = "Example:\n  defenseclaw sandbox setup --allow git.example.com")]
    Setup(setup::Setup),
    /// Remove every sandbox, and all that was made for them. Projects stay
    #[command(after_help = "Example:\n  defenseclaw sandbox teardown --dry-run")]
    Teardown(teardown::Args),
    /// Check that this machine can run sandboxes
    #[command(after_help = "Example:\n  defenseclaw sandbox doctor")]
    Doctor(Format),
    /// Build and manage the images that sandboxes start from
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox image build kiro")]
    Image(super::image::Command),
    /// See and change the rules that sandboxes have
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox policy show")]
    Policy(super::policy::SandboxCommand),
    /// See and check packs of settings and rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox pack list")]
    Pack(super::pack::Command),
    #[command(hide = true)]
    Relay { name: Name },
}

#[derive(clap::Args)]
pub struct Names {
    #[arg(required = true, value_name = "NAME")]
    names: Vec<Name>,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    let home = &Home::from_env()?;
    let context = Context { home, note: &|text| output::note(text) };
    match command {
        Command::Run(args) => return session::run(context, *args),
        Command::Connect(args) => return session::connect(context, args),
        Command::Exec(args) => return session::exec(context, args),
        Command::Doctor(format) => return inspect::doctor(context, format),
        Command::Image(command) => return super::image::run(context, command),
        Command::Policy(command) => return super::policy::run_for_sandboxes(command),
        Command::Pack(command) => return super::pack::run(command),
        Command::Relay { name } => Ok(relay::serve(&Folder::of(home, &name))?),
        Command::List(format) => inspect::list(home, format),
        Command::Status(args) => inspect::status(home, args),
        Command::Logs(args) => inspect::logs(home, args),
        Command::Start { name } => context.start(&name),
        Command::Stop(args) => args.names.iter().try_for_each(|name| context.stop(name)),
        Command::Delete { names, force } => {
            names.names.iter().try_for_each(|name| context.delete(name, force))
        }
        Command::Review(args) => review::run(context, args),
        Command::Undo(args) => undo::run(context, args),
        Command::Pull(args) => pull::run(context, args),
        Command::Unblock(args) => network::unblock(home, args),
        Command::Destinations(args) => network::destinations(home, args),
        Command::Teardown(args) => teardown::run(context, args),
        Command::Setup(args) => setup::run(context, args),
        Command::Activity(args) => activity::show(home, args),
        Command::Approvals(args) => approvals::list(home, args),
        Command::Approve { question, always: true } => question.answer(home, Answer::Always),
        Command::Approve { question, always: false } => question.answer(home, Answer::Once),
        Command::Reject(question) => question.answer(home, Answer::No),
    }
    .map(|()| ExitCode::SUCCESS)
}
