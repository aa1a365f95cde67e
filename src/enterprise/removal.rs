//! The end of an uninstall on Windows. It is plain text, so any system can render and test it.
//!
//! Only a user's own task may write in their profile, and it runs when they next sign in. So that
//! task and its program must outlast the uninstall, and a script of LocalSystem's removes them later.

use super::worker::{MARK, STATE};

pub const GUARDIAN_TASK: &str = "DefenseClaw guardian";
pub const USERS_TASK: &str = "DefenseClaw user hooks";

/// It runs every minute, so a step that fails, as on a program that is still running, is tried again.
pub fn script() -> String {
    format!(
        r"$ErrorActionPreference='Stop'
if (Test-Path -LiteralPath 'C:\ProgramData\DefenseClaw\enterprise.yaml') {{ exit }}
foreach ($account in Get-CimInstance Win32_UserProfile -Filter 'Special=false') {{
  if (Test-Path -LiteralPath ($account.LocalPath + '\{STATE}\store\{MARK}')) {{ exit }}
}}
Unregister-ScheduledTask -TaskName '{USERS_TASK}' -Confirm:$false -ErrorAction SilentlyContinue
$folder='C:\Program Files\DefenseClaw'
if (Test-Path -LiteralPath $folder) {{ Remove-Item -LiteralPath $folder -Recurse -Force }}
Unregister-ScheduledTask -TaskName '{GUARDIAN_TASK}' -Confirm:$false
"
    )
}
