//! Puts the five hooks and the MCP server into Kiro's files, beside the guard's, and takes them out.

use serde_json::json;
use strum::IntoEnumIterator;

use super::{Call, Event};
use crate::connector::edit::{Dialect, Editor, JsonFile};
use crate::connector::kiro::{Hook, HookSet, Kiro, OwnAgent, Trigger};
use crate::connector::settings::FailMode;
use crate::connector::setup::Outcome;
use crate::connector::{ConnectorError, path_text, this_program, windows};
use crate::home::{HOME_VARIABLE, Home};
use crate::text::quoted;

/// Of the set of hooks, and of the MCP server.
pub const NAME: &str = "defenseclaw-han";
const HANS_BRIDGE: &str = "kiro-plugin-han";
const SERVER: &str = "/mcpServers/defenseclaw-han";

pub fn install(home: &Home) -> Result<Outcome, ConnectorError> {
    let (mut editor, kiro) = (Editor::open(home)?, Kiro::from_env().ok_or(ConnectorError::NoHome)?);
    let program = this_program()?;
    let program = path_text(&program)?;
    // Kiro may be started without the variable.
    let state = std::env::var_os(HOME_VARIABLE).map(|_| path_text(home.root())).transpose()?;

    let hooks = hook_set(|arguments| command(program, state, arguments));
    let mut skipped = kiro.install(&mut editor, &hooks, OwnAgent::Extend);
    let mut server = json!({ "command": program, "args": ["han", "mcp"] });
    if let Some(state) = state {
        server["env"] = json!({ HOME_VARIABLE: state });
    }
    // Key by key, because Kiro keeps the user's choices, such as `disabled`, in the same entry.
    let fields = server.as_object().into_iter().flatten();
    let added =
        editor.add(&servers_file(&kiro), NAME, |servers| match servers.get(SERVER).is_object() {
            true => { fields }
                .try_for_each(|(key, value)| servers.set(&format!("{SERVER}/{key}"), value)),
            false => servers.set(SERVER, &server),
        });
    skipped.extend(added.err());
    let warnings =
        kiro.unhooked_default(&editor).into_iter().chain(rival(&kiro, &editor)).collect();
    Ok(Outcome { changed: editor.commit()?, skipped, warnings })
}

pub fn remove(home: &Home) -> Result<Outcome, ConnectorError> {
    let (mut editor, kiro) = (Editor::open(home)?, Kiro::from_env().ok_or(ConnectorError::NoHome)?);
    let mut skipped = kiro.remove(&mut editor, &hook_set(|_| String::new()), OwnAgent::Extend);
    skipped.extend(
        editor.withdraw(&servers_file(&kiro), NAME, |servers| servers.remove(SERVER)).err(),
    );
    Ok(Outcome { changed: editor.commit()?, skipped, ..Outcome::default() })
}

/// Whether the hooks file gets this call too. V3 runs both that and the agent's hooks.
pub(super) fn is_also_sent_to_hooks_file(call: &Call) -> bool {
    let has_file = |kiro: Kiro| kiro.hooks_file(&hook_set(|_| String::new())).path.exists();
    call.is_from_v3() && Kiro::from_env().is_some_and(has_file)
}

/// Han's own bridge in the user's default agent, which is theirs to remove.
fn rival(kiro: &Kiro, editor: &Editor) -> Option<String> {
    let path = kiro.custom_agent(editor).ok()??.file?.path;
    let has_bridge = String::from_utf8_lossy(&editor.read(&path).ok()??).contains(HANS_BRIDGE);
    has_bridge.then(|| {
        format!("{} also runs {HANS_BRIDGE}: remove it, or validators run twice", path.display())
    })
}

fn hook_set(command: impl Fn(&str) -> String) -> HookSet {
    let hook = |event: Event| Hook {
        trigger: match event {
            Event::AgentSpawn => Trigger::AgentSpawn,
            Event::UserPromptSubmit => Trigger::UserPromptSubmit,
            Event::PreToolUse => Trigger::PreToolUse,
            Event::PostToolUse => Trigger::PostToolUse,
            Event::Stop => Trigger::Stop,
        },
        description: format!("DefenseClaw runs Han's {} hooks", event.in_han()),
        agent_command: command(&format!("han {event} --from-agent")),
        file_command: command(&format!("han {event}")),
        timeout_seconds: event.patience().as_secs() as u32,
    };
    HookSet { name: NAME, hooks: Event::iter().map(hook).collect(), owns: is_ours }
}

fn command(program: &str, state: Option<&str>, arguments: &str) -> String {
    if cfg!(windows) {
        let launch = windows::Launch { program, arguments, state, fail_mode: FailMode::Open };
        return launch.command(&windows::system_root());
    }
    let state = state.map(|state| format!("{HOME_VARIABLE}={} ", quoted(state)));
    format!("{}{} {arguments}", state.unwrap_or_default(), quoted(program))
}

/// For the entries of an upgraded agent, which have lost their descriptions.
fn is_ours(command: &str) -> bool {
    let script = windows::decoded(command).unwrap_or_default();
    Event::iter().map(|event| format!("han {event} --from-agent")).any(|arguments| {
        command.ends_with(&format!(" {arguments}")) || script.contains(&format!("'{arguments}'"))
    })
}

fn servers_file(kiro: &Kiro) -> JsonFile {
    let path = kiro.root.join("settings").join("mcp.json");
    JsonFile { path, dialect: Dialect::Json, seed: "{}\n", has_our_name: false }
}
