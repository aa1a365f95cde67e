//! The hook command for native Windows. It is plain text, so any system can render and test it.
//!
//! Kiro starts a hook through PowerShell, through `cmd.exe`, or directly, and only exit status 2
//! blocks. The path is inside an encoded script, where none of the three can misread it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::settings::FailMode;

const POWERSHELL: &str = r"WindowsPowerShell\v1.0\powershell.exe";
const ENCODED: &str = "-EncodedCommand";

pub struct Launch<'a> {
    pub program: &'a str,
    /// Plain words, none of which needs quoting.
    pub arguments: &'a str,
    /// The state folder, if it is not the usual one.
    pub state: Option<&'a str>,
    /// For a program that cannot be started.
    pub fail_mode: FailMode,
}

impl Launch<'_> {
    /// `system_root` is the Windows folder, such as `C:\Windows`.
    pub fn command(&self, system_root: &str) -> String {
        let system = format!(r"{}\System32", system_root.trim_end_matches('\\'));
        // PowerShell would report the status as 1 without the second line, which `cmd.exe` never reads.
        format!(
            "{system}\\cmd.exe /d /c {system}\\{POWERSHELL} -NoLogo -NoProfile -NonInteractive \
             -InputFormat None -OutputFormat Text {}\nexit $LASTEXITCODE",
            encoded(&self.script())
        )
    }

    fn script(&self) -> String {
        let Self { program, arguments, .. } = *self;
        let program = quoted(plain(program));
        let state = self.state.map(|it| format!("$env:DEFENSECLAW_HOME={}\n", quoted(plain(it))));
        let failure = self.fail_mode.status_without_program();
        // Constrained Language mode forbids the .NET calls. There the pipe makes PowerShell wait.
        format!(
            "$ProgressPreference='SilentlyContinue'\n\
             {}\
             trap {{ Write-Error -ErrorRecord $_ -ErrorAction Continue; exit {failure} }}\n\
             if ($ExecutionContext.SessionState.LanguageMode -ne 'FullLanguage') {{\n\
             & {program} {arguments} | Out-Host\n\
             exit $LASTEXITCODE\n\
             }}\n\
             $start=[Diagnostics.ProcessStartInfo]::new({program},'{arguments}')\n\
             $start.UseShellExecute=$false\n\
             $start.RedirectStandardError=$true\n\
             $hook=[Diagnostics.Process]::Start($start)\n\
             $hook.StandardError.BaseStream.CopyTo([Console]::OpenStandardError())\n\
             $hook.WaitForExit()\n\
             exit $hook.ExitCode",
            state.unwrap_or_default()
        )
    }
}

/// The arguments that have PowerShell run `script`.
pub fn encoded(script: &str) -> String {
    let bytes: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    format!("{ENCODED} {}", STANDARD.encode(bytes))
}

/// Without the prefix that a resolved path has, whose `?` PowerShell takes for a wildcard.
fn plain(path: &str) -> &str {
    path.strip_prefix(r"\\?\").filter(|rest| rest.get(1..2) == Some(":")).unwrap_or(path)
}

/// The script inside an encoded command, which earlier releases also wrote.
pub fn decoded(command: &str) -> Option<String> {
    let mut words = command.split_whitespace().skip_while(|it| !it.eq_ignore_ascii_case(ENCODED));
    let bytes = STANDARD.decode(words.nth(1)?.trim_matches('"')).ok()?;
    let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    String::from_utf16(&units).ok()
}

/// PowerShell takes the typographic single quotes for quotes too.
pub fn quoted(text: &str) -> String {
    let is_quote = |character| matches!(character, '\'' | '\u{2018}'..='\u{201b}');
    let doubled =
        text.chars().flat_map(|it| std::iter::repeat_n(it, 1 + usize::from(is_quote(it))));
    format!("'{}'", doubled.collect::<String>())
}

/// The system's own PowerShell on this machine, whatever `PATH` says.
pub fn powershell() -> String {
    format!(r"{}\System32\{POWERSHELL}", system_root())
}

/// The Windows folder of this machine.
pub fn system_root() -> String {
    std::env::var("SystemRoot").unwrap_or(r"C:\Windows".into())
}
