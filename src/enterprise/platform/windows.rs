//! Accounts, privileges and the scheduled tasks on Windows.
//!
//! LocalSystem cannot become a user who is not signed in, and must not write where a user can plant
//! a junction. So it only decides, and a second task, run as each user, does the work in their profile.

use std::io;
use std::path::{Path, PathBuf};

use super::removal::{self, GUARDIAN_TASK, USERS_TASK};
use super::worker::{Job, Outcome, Task};
use super::{Account, EnterpriseError, system_command};
use crate::connector::settings::MANAGED_PROGRAM;
use crate::connector::windows::{encoded, powershell, quoted};

const LOCAL_SYSTEM: &str = "S-1-5-18";
const ADMINISTRATORS: &str = "S-1-5-32-544";
const USERS: &str = "S-1-5-32-545";
/// Windows' own services, such as TrustedInstaller, which owns `C:\Program Files`.
const SERVICES: &str = "S-1-5-80-";

/// It stays for the users' task to take their hooks out with, and [`stop_service`] sees to it.
pub fn remove_program() -> io::Result<Option<PathBuf>> {
    Ok(None)
}

pub fn require_administrator() -> Result<(), EnterpriseError> {
    let groups = system_command(r"C:\Windows\System32\whoami.exe", &["/groups"])?;
    let is_elevated = ["S-1-16-12288", "S-1-16-16384"].iter().any(|level| groups.contains(level));
    is_elevated.then_some(()).ok_or(EnterpriseError::NotAdministrator)
}

/// Any user can create files in `C:\ProgramData`, and then owns them.
pub fn is_protected(path: &Path) -> bool {
    let path = quoted(&path.to_string_lossy());
    let owner = run(&format!(
        "(Get-Acl -LiteralPath {path}).GetOwner([Security.Principal.SecurityIdentifier]).Value"
    ));
    owner.is_ok_and(|it| {
        [LOCAL_SYSTEM, ADMINISTRATORS].contains(&it.trim()) || it.starts_with(SERVICES)
    })
}

pub fn protect(file: &Path) -> io::Result<()> {
    icacls(file, &["/setowner", &format!("*{ADMINISTRATORS}")])?;
    icacls(file, &["/reset"])?;
    protect_folder(file)
}

/// Lets users only read in the folder that `path` is in.
pub fn protect_folder(path: &Path) -> io::Result<()> {
    let [system, administrators, users] =
        [(LOCAL_SYSTEM, "F"), (ADMINISTRATORS, "F"), (USERS, "RX")]
            .map(|(who, rights)| format!("*{who}:(OI)(CI){rights}"));
    let folder = path.parent().unwrap_or(path);
    icacls(folder, &["/inheritance:r", "/grant:r", &system, &administrators, &users])
}

/// Everyone with a profile, and so everyone who has signed in.
pub fn accounts(_: &[&str]) -> io::Result<Vec<(Account, bool)>> {
    let listing = run(
        "Get-CimInstance Win32_UserProfile -Filter 'Special=false' | ForEach-Object { try {\
         $name=([Security.Principal.SecurityIdentifier]$_.SID).Translate([Security.Principal.NTAccount]);\
         $name.Value + '|' + $_.LocalPath } catch {} }",
    )?;
    let parse = |line: &str| {
        let (name, home) = line.split_once('|')?;
        Some((
            Account { name: name.rsplit('\\').next()?.into(), ids: None, home: home.into() },
            true,
        ))
    };
    Ok(listing.lines().filter_map(parse).collect())
}

pub fn distrust_of(account: &Account) -> Option<String> {
    (!account.home.is_dir()).then(|| format!("{} is not a folder", account.home.display()))
}

/// Discovery and verification only read. The rest follows when the user's own task sees their enrolment.
pub fn work_as(_: &Account, job: &Job) -> io::Result<Outcome> {
    Ok(if matches!(job.task, Task::Discover { .. } | Task::Verify) {
        job.run()
    } else {
        Outcome::default()
    })
}

pub fn service_files() -> Vec<(PathBuf, String)> {
    Vec::new()
}

pub fn start_service() -> io::Result<()> {
    let program = |words| format!("\"{MANAGED_PROGRAM}\" enterprise {words}");
    schedule(GUARDIAN_TASK, &program("reconcile"), &format!("-UserId {LOCAL_SYSTEM}"))?;
    schedule(USERS_TASK, &program("worker --own"), &format!("-GroupId {USERS}"))
}

/// The guardian's task gives way to one that removes the rest, once every profile is clean.
pub fn stop_service() -> io::Result<()> {
    let command =
        format!("{} -NoProfile -NonInteractive {}", powershell(), encoded(&removal::script()));
    schedule(GUARDIAN_TASK, &command, &format!("-UserId {LOCAL_SYSTEM}"))
}

/// Has `command` run every minute, in place of any task of that name.
fn schedule(name: &str, command: &str, principal: &str) -> io::Result<()> {
    // Without conhost, a window would open on the user's desktop every minute.
    let arguments = quoted(&format!("--headless {command}"));
    run(&format!(
        "Register-ScheduledTask -Force -TaskName '{name}' \
         -Action (New-ScheduledTaskAction -Execute C:\\Windows\\System32\\conhost.exe -Argument {arguments}) \
         -Trigger (New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes 1)) \
         -Settings (New-ScheduledTaskSettingsSet -AllowStartIfOnBatteries -MultipleInstances Parallel) \
         -Principal (New-ScheduledTaskPrincipal {principal})"
    ))
    .map(drop)
}

fn icacls(path: &Path, arguments: &[&str]) -> io::Result<()> {
    let path = path.to_string_lossy();
    system_command(r"C:\Windows\System32\icacls.exe", &[&[&*path], arguments].concat()).map(drop)
}

fn run(script: &str) -> io::Result<String> {
    let script = format!(
        "$ErrorActionPreference='Stop'; [Console]::OutputEncoding=[Text.UTF8Encoding]::new(); {script}"
    );
    system_command(&powershell(), &["-NoProfile", "-NonInteractive", "-Command", &script])
}
