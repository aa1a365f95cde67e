//! One static binary that answers to several names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use launchers::layout::{self, HOOK_NAME, LAUNCHER_SUFFIX};
use launchers::{boot, confined, files, hook, init, launch, relay, report, room};

fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let program = PathBuf::from(args.next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let args: Vec<OsString> = args.collect();

    if name == HOOK_NAME {
        return hook::main(&args);
    }
    // A login shell's name starts with a dash.
    if name.trim_start_matches('-') == "bash" {
        return launchers::shell::main(&name, &args);
    }
    if name.ends_with(LAUNCHER_SUFFIX) {
        return launch::main(&name, args);
    }
    match args.split_first() {
        Some((role, [])) if role == room::ROLE => room::main(),
        Some((role, rest)) if role == room::janitor::ROLE => room::janitor::main(rest),
        Some((role, [])) if role == room::covers::ROLE => room::covers::main(),
        Some((role, [folder])) if role == confined::service::ROLE => {
            confined::service::main(folder.as_ref())
        }
        Some((role, command)) if role == init::leader::ROLE => init::leader::main(command),
        Some((role, rest)) if role == relay::ROLE => relay::main(rest),
        Some((role, [scratch])) if role == files::service::ROLE => {
            files::service::main(scratch.as_ref())
        }
        Some((role, [])) if role == layout::HAN_MCP => hook::relay_han_mcp(),
        Some((role, args)) if role == launchers::ssh::ROLE => launchers::ssh::main(args),
        Some((role, [])) if role == layout::DOCKER_ROLE => boot::container::docker(),
        Some((role, [])) if role == layout::OPENSHELL_ROLE => boot::container::openshell(),
        Some((role, [])) if role == layout::ATTACH_ROLE => boot::container::attach(),
        Some((role, [])) if role == layout::CONTAINER_COVERS_ROLE => boot::container::cover(),
        Some((role, [])) if role == layout::MICROVM_ROLE => boot::machine::main(),
        _ => {
            report("This program is part of a sandbox. Start one with `defenseclaw sandbox run`.");
            ExitCode::from(2)
        }
    }
}
