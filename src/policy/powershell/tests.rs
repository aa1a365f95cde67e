//! Holds the reader to the real PowerShell, which here only parses and runs nothing.

use std::process::Command;

use serde_json::{Value, json};

use super::words::Reader;
use super::{Cmdlet, as_bash};

/// For each script, its commands' words and targets, or null if it is not valid.
const PARSE: &str = r#"
using namespace System.Management.Automation.Language
function Words($node) {
  if ($node -is [ArrayLiteralAst]) { $node.Elements | ForEach-Object { Words $_ } }
  elseif ($node -is [StringConstantExpressionAst]) { $node.Value } else { $node.Extent.Text }
}
ConvertTo-Json -Depth 4 -Compress @(foreach ($script in ConvertFrom-Json $env:SCRIPTS) {
  $errors = $null
  $tree = [Parser]::ParseInput($script, [ref]$null, [ref]$errors)
  if ($errors) { $null; continue }
  ,@($tree.FindAll({ $args[0] -is [CommandAst] }, $true) | ForEach-Object {
    ,@(@($_.CommandElements) + @($_.Redirections.Location) | Where-Object { $_ } | ForEach-Object { Words $_ })
  })
})"#;

fn pwsh(script: &str, scripts: &[String]) -> Option<Value> {
    let home = tempfile::tempdir().unwrap();
    let mut shell = Command::new("pwsh");
    shell.args(["-NoProfile", "-Command", script]).env("SCRIPTS", json!(scripts).to_string());
    shell.env("HOME", home.path()).env("POWERSHELL_TELEMETRY_OPTOUT", "1");
    let Ok(output) = shell.env("POWERSHELL_UPDATECHECK", "Off").output() else {
        assert!(std::env::var_os("CI").is_none(), "it needs pwsh");
        launchers::report("skipped: it needs pwsh");
        return None;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn whatever_is_read_whole_has_the_words_that_powershell_finds() {
    const PIECES: [&str; 40] = [
        " ", " ", " ", " ", " ", "a", "b", "x ", "é", "'", "'", "\"", "\"", "'c d'", "\"e;f\"",
        ";", "\n", "\r", "|", "&&", "&", "#", ",", "-", "--", ">", "2>&1", "1", "\\", ".", "=",
        "*", "@", "`", "‘", "\u{a0}", "[", ":", "+", "!",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let scripts = std::iter::repeat_with(|| {
        let pieces = (0..random.usize(2..12)).map(|_| PIECES[random.usize(..PIECES.len())]);
        String::from_iter(["a "].into_iter().chain(pieces))
    });
    let scripts: Vec<_> = scripts.filter(|script| as_bash(script).1).take(3000).collect();
    let Some(parsed) = pwsh(PARSE, &scripts) else { return };
    let valid = scripts.iter().zip(parsed.as_array().unwrap()).filter(|(_, it)| !it.is_null());
    assert!(valid.clone().count() > 2000);
    let differences = valid.filter_map(|(script, theirs)| {
        let mut reader = Reader::new(script);
        let commands =
            std::iter::from_fn(|| (!reader.is_done()).then(|| reader.command().unwrap()));
        let words = commands
            .map(|it| Vec::from_iter(it.words.into_iter().map(|it| it.text).chain(it.targets)));
        let ours = json!(words.collect::<Vec<_>>());
        (ours != *theirs).then(|| format!("{script:?}: {ours}, not {theirs}"))
    });
    assert_eq!(differences.take(30).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_name_of_powershells_own_passes_for_a_program() {
    let list = "$null = Get-Item .; ConvertTo-Json -InputObject (Write-Output (Get-Command -ListImported -CommandType Alias,Function,Cmdlet | ForEach-Object Name))";
    let Some(names) = pwsh(list, &[]) else { return };
    let names = names.as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    assert!(names.clone().count() > 200);
    let passed =
        names.filter(|name| Cmdlet::named(name).is_none() && as_bash(&format!("& '{name}'")).1);
    assert_eq!(passed.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn fuzzed() {
    let seeds =
        [r#"Get-Content -Path 'a''b',"c`té" | Remove-Item -Force; git log > x 2>&1 && & "d" # e"#];
    crate::fuzzing::fuzz_text(&seeds, |script| drop(as_bash(script)));
}
