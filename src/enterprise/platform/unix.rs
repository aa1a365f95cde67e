//! Accounts, privileges and the service on Linux and macOS.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::worker::{Job, Outcome};
use super::{Account, EnterpriseError, LAUNCHD_PLIST, SYSTEMD_UNIT, system_command};
use crate::connector::child;
use crate::connector::settings::MANAGED_PROGRAM;

const IS_MACOS: bool = cfg!(target_os = "macos");
const UNIT: &str = "defenseclaw-guardian.service";
const PLIST: &str = "/Library/LaunchDaemons/defenseclaw.guardian.plist";
const PATIENCE: Duration = Duration::from_secs(30);
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub fn remove_program() -> io::Result<Option<PathBuf>> {
    let program = Some(PathBuf::from(MANAGED_PROGRAM)).filter(|program| program.exists());
    program.iter().try_for_each(fs_err::remove_file)?;
    for folder in Path::new(MANAGED_PROGRAM).ancestors().skip(1).take(2) {
        let _ = std::fs::remove_dir(folder);
    }
    Ok(program)
}

pub fn require_administrator() -> Result<(), EnterpriseError> {
    // Every user must be able to read what we write, whatever the administrator's own mask.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    rustix::process::geteuid().is_root().then_some(()).ok_or(EnterpriseError::NotAdministrator)
}

pub fn is_protected(path: &Path) -> bool {
    // macOS lets its administrators' group write to some system folders.
    let writers = |group| if group == 0 || (IS_MACOS && group == 80) { 0o002 } else { 0o022 };
    path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & writers(found.gid()) == 0)
}

pub fn protect(file: &Path) -> io::Result<()> {
    if file.metadata().is_ok_and(|found| (found.uid(), found.mode() & 0o777) == (0, 0o644)) {
        return Ok(());
    }
    chown(file, Some(0), Some(0))?;
    fs_err::set_permissions(file, Permissions::from_mode(0o644))
}

/// Every user's hook reads in it, and in the folder above it.
pub fn protect_folder(folder: &Path) -> io::Result<()> {
    let open_for_reading = |folder| fs_err::set_permissions(folder, Permissions::from_mode(0o755));
    folder.ancestors().take(2).try_for_each(open_for_reading)
}

/// Each with whether it has a shell to log in with. A directory service lists none of its users, so
/// the names and ids in `named` are also looked up.
pub fn accounts(named: &[&str]) -> io::Result<Vec<(Account, bool)>> {
    let account = |name: &str, user: &str, group: &str, home: &str, shell: &str| {
        let ids = Some((user.parse().ok()?, group.parse().ok()?));
        let can_log_in = !shell.ends_with("/nologin") && !shell.ends_with("/false");
        Some((Account { name: name.into(), ids, home: home.into() }, can_log_in))
    };
    if IS_MACOS {
        let listing = system_command("/usr/bin/dscacheutil", &["-q", "user"])?;
        let parse = |block: &str| {
            let field = |name: &str| block.lines().find_map(|it| it.strip_prefix(name));
            let [name, user, group, home, shell] =
                ["name: ", "uid: ", "gid: ", "dir: ", "shell: "].map(field);
            account(name?, user?, group?, home?, shell?)
        };
        return Ok(listing.split("\n\n").filter_map(parse).collect());
    }
    let parse = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, user, group, _, home, shell] => account(name, user, group, home, shell),
        _ => None,
    };
    let mut listing = system_command("getent", &["passwd"])?;
    if !named.is_empty() {
        // Its status is not 0 if any of them is unknown.
        let found = Command::new("getent").args(["passwd", "--"]).args(named).output()?;
        listing += &String::from_utf8_lossy(&found.stdout);
    }
    Ok(listing.lines().filter_map(parse).collect())
}

/// Why the account's home cannot be taken for its own, if so.
pub fn distrust_of(account: &Account) -> Option<String> {
    let (found, home) = (account.home.metadata().ok()?, account.home.display());
    if !found.is_dir() || Some(found.uid()) != account.ids.map(|(user, _)| user) {
        return Some(format!("{home} is not a folder of this user's"));
    }
    (found.mode() & 0o002 != 0).then(|| format!("anyone can write to {home}"))
}

pub fn work_as(account: &Account, job: &Job) -> io::Result<Outcome> {
    let (user, group) = account.ids.ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(MANAGED_PROGRAM);
    command.args(["enterprise", "worker"]).current_dir("/").env_clear();
    command.env("HOME", &account.home).env("USER", &account.name).env("PATH", PATH);
    // This also drops root's other groups.
    command.uid(user).gid(group);
    // It runs the user's kiro-cli, which must not get the administrator's terminal or files.
    launchers::sys::daemon::start_detached(&mut command);
    let output = child::run(&mut command, serde_json::to_vec(job)?, PATIENCE)?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        let said = String::from_utf8_lossy(&output.stderr);
        io::Error::other(format!("{}: {}", output.status, crate::text::shortened(said.trim(), 500)))
    })
}

pub fn service_files() -> Vec<(PathBuf, String)> {
    match IS_MACOS {
        true => vec![(PLIST.into(), LAUNCHD_PLIST.into())],
        false => vec![(Path::new("/etc/systemd/system").join(UNIT), SYSTEMD_UNIT.into())],
    }
}

pub fn start_service() -> io::Result<()> {
    if IS_MACOS {
        stop_service()?;
        return system_command("/bin/launchctl", &["bootstrap", "system", PLIST]).map(drop);
    }
    if !is_systemd_running() {
        return Err(io::Error::other("systemd is not running"));
    }
    let steps: [&[&str]; 3] = [&["daemon-reload"], &["enable", UNIT], &["restart", UNIT]];
    steps.iter().try_for_each(|step| system_command("systemctl", step).map(drop))
}

/// It may never have been started.
pub fn stop_service() -> io::Result<()> {
    if IS_MACOS {
        let _ = system_command("/bin/launchctl", &["bootout", "system", PLIST]);
    } else if is_systemd_running() {
        let _ = system_command("systemctl", &["disable", "--now", UNIT]);
    }
    Ok(())
}

fn is_systemd_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}
