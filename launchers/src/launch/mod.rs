//! The launcher, which starts a harness the way that its manifest prescribes.

mod arguments;
mod environment;
mod home;
mod spec;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{fs, io};

use serde::de::DeserializeOwned;
pub use spec::{Guard, HomeSetup, Launch, Reset, Trust};

use crate::layout::{self, HOME, LAUNCH_FILE, SETTINGS_FILE};
use crate::report;
use crate::settings::Settings;

#[derive(Debug, thiserror::Error)]
enum LaunchError {
    #[error("{0} is refused: with it, the agent would run without DefenseClaw's hooks")]
    RefusedFlag(String),
    #[error(
        "{file} is missing or invalid ({cause}), and the agent would run without DefenseClaw's \
         hooks. Check your manifest, then remove the image with `defenseclaw sandbox image rm`"
    )]
    Unguarded { file: String, cause: String },
    #[error("cannot prepare {path}: {cause}")]
    Home { path: PathBuf, cause: io::Error },
    #[error("cannot run {program}: {cause}")]
    Exec { program: String, cause: io::Error },
}

pub fn main(name: &str, args: Vec<OsString>) -> ExitCode {
    let Err(error) = launch(args);
    report(format_args!("{name}: {error}"));
    ExitCode::from(if matches!(error, LaunchError::RefusedFlag(_)) { 2 } else { 1 })
}

fn launch(args: Vec<OsString>) -> Result<std::convert::Infallible, LaunchError> {
    let mut launch: Launch = read_json(LAUNCH_FILE)?;
    for (name, words) in &launch.args_if_set {
        if let Some(value) = std::env::var(name).ok().filter(|value| !value.is_empty()) {
            launch.command.extend(words.iter().map(|word| word.replace("{}", &value)));
        }
    }
    let settings: Settings = read_json(SETTINGS_FILE)?;
    let is_login =
        args.first().is_some_and(|first| launch.logins.iter().any(|name| first == &**name));

    let mut command = arguments::command_line(&launch, settings.safe, args)
        .map_err(LaunchError::RefusedFlag)?
        .into_iter();
    if let Some(guard) = &launch.guard {
        check_guard(guard)?;
    }
    home::prepare(HOME.as_ref(), &launch.home, &settings.guidance)
        .map_err(|(path, cause)| LaunchError::Home { path, cause })?;
    if is_login && settings.login_outside {
        report(
            "A Builder ID or Identity Center login is kept outside the sandbox. Any other is kept \
             in its home, where the agent can read it.",
        );
    } else if is_login {
        report("This login is kept in the sandbox's home, where the agent can read it.");
    }

    let program = command.next().unwrap_or_else(|| layout::shell().into());
    let env = environment::for_agent(&launch, &settings, std::env::vars_os());
    let cause = Command::new(&program).args(command).env_clear().envs(env).exec();
    Err(LaunchError::Exec { program: program.to_string_lossy().into(), cause })
}

fn check_guard(guard: &Guard) -> Result<(), LaunchError> {
    let document: serde_json::Value = read_json(&guard.file)?;
    for (pointer, expected) in &guard.expect {
        if document.pointer(pointer).and_then(|value| value.as_str()) != Some(expected) {
            let cause = format!("{pointer} is not `{expected}`");
            return Err(LaunchError::Unguarded { file: guard.file.clone(), cause });
        }
    }
    Ok(())
}

fn read_json<T: DeserializeOwned>(file: &str) -> Result<T, LaunchError> {
    fs::read(file)
        .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
        .map_err(|cause| LaunchError::Unguarded { file: file.into(), cause: cause.to_string() })
}
