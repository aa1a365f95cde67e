//! The command line. It parses and prints; the features hold the logic.

mod acp;
mod connector;
mod enterprise;
mod gateway;
mod han;
mod host;
mod image;
pub mod output;
mod pack;
mod policy;
mod sandbox;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use miette::IntoDiagnostic;

/// Runs coding agents in sandboxes and judges every tool call and connection on the host.
#[derive(Parser)]
#[command(
    name = "defenseclaw",
    version,
    after_help = "Examples:\n  defenseclaw sandbox run kiro\n  defenseclaw sandbox undo"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run agents in sandboxes, and manage them
    #[command(subcommand, after_help = "Example:\n  defenseclaw sandbox run shell -- make test")]
    Sandbox(sandbox::Command),
    #[command(flatten)]
    Host(host::Command),
    /// Try out and validate permission rules
    #[command(subcommand, after_help = "Example:\n  defenseclaw policy check shell 'rm -rf ~'")]
    Policy(policy::Command),
    /// Inspect or end the process that judges calls and connections
    #[command(subcommand, after_help = "Example:\n  defenseclaw gateway status")]
    Gateway(gateway::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(defenseclaw completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a folder, for packages
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

pub fn main() -> ExitCode {
    host::hook_if_asked();
    let result = match Cli::parse().command {
        Command::Sandbox(command) => sandbox::run(command),
        Command::Host(command) => host::run(command),
        Command::Policy(command) => policy::run(command),
        Command::Gateway(command) => gateway::run(command).map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "defenseclaw", &mut script);
            output::raw(&script).map(|()| ExitCode::SUCCESS)
        }
        Command::ManPages { folder } => {
            let written = clap_mangen::generate_to(Cli::command(), folder);
            written.into_diagnostic().map(|()| ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|report| {
        output::error(report.as_ref());
        ExitCode::FAILURE
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command beneath this one whose help lacks an example of it that can be parsed.
    fn without_example(command: &clap::Command, path: &str) -> Vec<String> {
        // These are the same commands, with the same help.
        let path = &path.replace("enterprise acp ", "acp ");
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().filter_map(|it| it.get(it.find(path)?..)).collect();
        let parses = |example: &&str| {
            let words = shlex::split(example.trim_end_matches(')')).unwrap();
            Cli::try_parse_from(words.iter().take_while(|it| !["<", ">", "|"].contains(&&***it)))
                .is_ok()
        };
        let is_good = !examples.is_empty() && examples.iter().all(parses);
        let shown =
            command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
        let beneath =
            shown.flat_map(|it| without_example(it, &format!("{path} {}", it.get_name())));
        (!is_good).then(|| path.clone()).into_iter().chain(beneath).collect()
    }

    fn summaries(command: &clap::Command) -> Vec<String> {
        let own = format!("{}: {:?}", command.get_name(), command.get_about());
        [own].into_iter().chain(command.get_subcommands().flat_map(summaries)).collect()
    }

    #[test]
    fn deferred_arguments_replace_no_commands_summary() {
        let mut built = Cli::command();
        built.build();
        let built = summaries(&built);
        summaries(&Cli::command()).iter().for_each(|it| assert!(built.contains(it), "{it}"));
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        let mut command = Cli::command();
        command.build();
        assert_eq!(without_example(&command, "defenseclaw"), [""; 0]);
    }
}
