//! The guard's own hooks, and the script that they run.

use std::path::{Path, PathBuf};

use launchers::wire::host::MANAGED_FLAG;

use super::edit::Editor;
use super::kiro::{Hook, HookSet, Trigger};
use super::settings::{FailMode, Settings};
use super::{ConnectorError, path_text, windows};
use crate::home::{HOME_VARIABLE, Home};
use crate::text::quoted;

const SCRIPT: &str = "kiro-hook.sh";
const RELAY: &str = "defenseclaw-relay";
const HEADER: &str = "#!/bin/sh\n# Written by `defenseclaw setup`, which replaces any change.\n";
const STUB: &str =
    "# Kiro is no longer guarded, but a running session may still call this.\nexit 0\n";
const V3: &str = " --hook-surface v3";
/// Kiro's default is about ten seconds, after which it runs the tool.
const TIMEOUT_SECONDS: u32 = 30;

const HOOKS: [(Trigger, &str); 4] = [
    (Trigger::UserPromptSubmit, "DefenseClaw prompt inspection"),
    (Trigger::PreToolUse, "DefenseClaw tool-use inspection"),
    (Trigger::PostToolUse, "DefenseClaw tool-use audit"),
    (Trigger::Stop, "DefenseClaw session stop"),
];

pub struct Guard<'a> {
    pub home: &'a Home,
    pub program: &'a Path,
    pub fail_mode: FailMode,
    pub is_managed: bool,
}

impl Guard<'_> {
    pub fn hooks(&self) -> Result<HookSet, ConnectorError> {
        Ok(hook_set(&self.command("")?, &self.command(V3)?))
    }

    /// For a workspace's copy of the hooks file.
    pub fn workspace_hooks(&self) -> Result<HookSet, ConnectorError> {
        Ok(hook_set("", &self.command(&format!("{V3} --workspace-copy"))?))
    }

    pub fn stage_script(&self, editor: &mut Editor) -> Result<(), ConnectorError> {
        if cfg!(windows) {
            return Ok(());
        }
        let (program, state) = (path_text(self.program)?, path_text(self.home.root())?);
        let (program, state, arguments) = (quoted(program), quoted(state), self.arguments(""));
        let status = self.fail_mode.status_without_program();
        let mut script = format!(
            "{HEADER}program={program}\n\
             export {HOME_VARIABLE}={state}\n\
             if [ ! -x \"$program\" ]; then\n  \
               echo \"DefenseClaw is no longer at $program: run its setup again.\" >&2\n  \
               exit {status}\n\
             fi\n"
        );
        #[cfg(target_os = "linux")]
        {
            use launchers::relay::ROLE;

            editor.write_program(&relay(self.home), crate::image::GUEST.into())?;
            script += &format!(
                "# A static program, which starts faster and leaves anything unusual to the other.\n\
                 relay=${HOME_VARIABLE}/hooks/{RELAY}\n\
                 [ -x \"$relay\" ] && exec \"$relay\" {ROLE} {status} \"$program\" {arguments} \"$@\"\n"
            );
        }
        script += &format!("exec \"$program\" {arguments} \"$@\"\n");
        stage_script(editor, self.home, script)
    }

    fn command(&self, flags: &str) -> Result<String, ConnectorError> {
        if !cfg!(windows) {
            return Ok(format!("{}{flags}", quoted(path_text(&script(self.home))?)));
        }
        let launch = windows::Launch {
            program: path_text(self.program)?,
            arguments: &self.arguments(flags),
            state: Some(path_text(self.home.root())?),
            fail_mode: self.fail_mode,
        };
        Ok(launch.command(&windows::system_root()))
    }

    fn arguments(&self, flags: &str) -> String {
        arguments(flags, self.is_managed)
    }
}

/// The hooks for a Windows machine, as rendered on any.
pub fn windows_hooks(program: &str, fail_mode: FailMode, is_managed: bool) -> HookSet {
    let command = |flags| {
        let arguments = &arguments(flags, is_managed);
        windows::Launch { program, arguments, state: None, fail_mode }.command(r"C:\Windows")
    };
    hook_set(&command(""), &command(V3))
}

/// Enough to find the guard's entries, though not to write them.
pub fn any_hooks() -> HookSet {
    hook_set("", "")
}

/// Leaves a script that does nothing, if there was a script.
pub fn stage_stub(editor: &mut Editor, home: &Home) -> Result<(), ConnectorError> {
    editor.write(&relay(home), None)?;
    match editor.read(&script(home))? {
        Some(_) => stage_script(editor, home, format!("{HEADER}{STUB}")),
        None => Ok(()),
    }
}

pub fn script(home: &Home) -> PathBuf {
    home.root().join("hooks").join(SCRIPT)
}

fn relay(home: &Home) -> PathBuf {
    script(home).with_file_name(RELAY)
}

fn stage_script(editor: &mut Editor, home: &Home, text: String) -> Result<(), ConnectorError> {
    let path = script(home);
    let copy = path.with_extension("sh.previous");
    // Cisco's product has a script of its own at this path.
    let foreign = editor.read(&path)?.filter(|old| !old.starts_with(HEADER.as_bytes()));
    if foreign.is_some() && !copy.exists() && !Settings::path(home).exists() {
        editor.write(&copy, foreign)?;
    }
    Ok(editor.write_program(&path, text.into_bytes())?)
}

fn arguments(flags: &str, is_managed: bool) -> String {
    let managed = if is_managed { format!(" {MANAGED_FLAG}") } else { String::new() };
    format!("hook --connector kiro{flags}{managed}")
}

fn hook_set(agent_command: &str, file_command: &str) -> HookSet {
    let hook = |(trigger, description): (_, &str)| Hook {
        trigger,
        description: description.into(),
        agent_command: agent_command.into(),
        file_command: file_command.into(),
        timeout_seconds: TIMEOUT_SECONDS,
    };
    HookSet { name: "defenseclaw", hooks: HOOKS.map(hook).into(), owns: runs_our_hook }
}

/// A command of the user's that only mentions our script, or wraps it, is theirs.
fn runs_our_hook(command: &str) -> bool {
    let script = windows::decoded(command).unwrap_or_else(|| command.to_owned());
    if script.to_lowercase().contains(".exe") {
        return script.to_lowercase().contains("defenseclaw") && script.contains("--connector");
    }
    let path = command.split(" --").next().unwrap_or_default();
    let bare = path.trim_matches(['\'', '"']);
    let is_one_word = bare != path || !bare.contains(" /") && !bare.contains([';', '|', '&']);
    is_one_word && bare.starts_with(['/', '~']) && bare.ends_with(&format!("/hooks/{SCRIPT}"))
}
