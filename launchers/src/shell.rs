//! The account's shell, through which Codex starts both its commands and its hooks.
//!
//! A real shell can be made to run other code first, by variables such as those that Codex loads from
//! `~/.codex/.env`. This one is static and reads none, and answers a call of our hook by itself.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use crate::layout::{self, BIN_DIR, HOOK_NAME};
use crate::{hook, report};

/// As a shell does.
const NOT_FOUND: u8 = 127;

pub fn main(name: &str, args: &[OsString]) -> ExitCode {
    if let Some(connector) = connector_in(args) {
        return hook::main(&["--connector".into(), connector.into()]);
    }
    let login = name.starts_with('-').then_some("-l");
    let cause = Command::new(layout::shell()).args(login).args(args).exec();
    report(format_args!("cannot run {}: {cause}", layout::shell()));
    ExitCode::from(NOT_FOUND)
}

fn connector_in(args: &[OsString]) -> Option<&str> {
    let [flag, script] = args else { return None };
    let name = script.to_str()?.strip_prefix(&format!("{BIN_DIR}/{HOOK_NAME} --connector "))?;
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ((flag == "-c" || flag == "-lc") && is_word).then_some(name)
}
