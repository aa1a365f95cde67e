//! Our own long-lived processes.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// This program again, to be started apart from the caller's terminal and files.
pub fn ourselves() -> std::io::Result<Command> {
    // Not by its path, which an upgrade may have removed.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("defenseclaw");
    launchers::sys::daemon::start_detached(&mut command);
    Ok(command)
}
