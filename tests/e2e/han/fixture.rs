//! A user with Han plugins, and an agent's events.

use std::cell::{Cell, OnceCell};
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Account, HOOK, Outcome, World, with_input};

pub const SESSION: &str = "0b6f2c1e-5d0a-4c57-9d1b-7a3e8f4c2d10";
pub const BROKEN: &str = "#!/bin/sh\necho $1\n";
pub const FIXED: &str = "#!/bin/sh\necho \"$1\"\n";
pub const SHELLCHECK: &str = r#"
hooks:
  lint:
    event: [Stop, "PostToolUse:Edit|Write"]
    command: |
      "${CLAUDE_PLUGIN_ROOT}/scripts/lint.sh" ${HAN_FILES}
    if_changed: ["**/*.sh"]
    tip: Quote your variables.
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Host,
    Sandbox,
}

pub struct Han {
    world: World,
    place: Place,
    /// The sandbox starts with the first event.
    sandbox: OnceCell<()>,
    pub session: Cell<&'static str>,
}

impl Deref for Han {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// A command that adds a line to what [`Han::runs`] gives.
pub fn note(words: &str) -> String {
    format!(r#"echo {words} >> "$CLAUDE_PROJECT_DIR/runs.log""#)
}

/// A command that waits for a file of the project.
pub fn await_file(name: &str) -> String {
    format!(r#"until [ -e "$CLAUDE_PROJECT_DIR/{name}" ]; do sleep 0.02; done"#)
}

impl Han {
    pub fn new(place: Place) -> Self {
        Self::with(World::new(Account::Ordinary), place)
    }

    pub fn with(world: World, place: Place) -> Self {
        Self { world, place, sandbox: OnceCell::new(), session: Cell::new(SESSION) }
    }

    pub fn marketplace(&self) -> PathBuf {
        self.home.join(".claude/plugins/marketplaces/han")
    }

    pub fn change_json(&self, file: &Path, change: impl FnOnce(&mut Value)) {
        let mut value = fs::read(file).map_or(json!({}), |it| serde_json::from_slice(&it).unwrap());
        change(&mut value);
        self.write(file, value.to_string());
    }

    /// Lists a plugin in the marketplace at `top`, and gives its folder.
    pub fn list_in(&self, top: &Path, name: &str, source: &str) -> PathBuf {
        self.change_json(&top.join(".claude-plugin/marketplace.json"), |marketplace| {
            let mut plugins = marketplace["plugins"].as_array().cloned().unwrap_or_default();
            plugins.push(json!({ "name": name, "source": format!("./{source}") }));
            *marketplace = json!({ "name": "han", "plugins": plugins });
        });
        top.join(source)
    }

    pub fn enable(&self, settings: &Path, name: &str, is_on: bool) {
        self.change_json(settings, |it| it["enabledPlugins"][format!("{name}@han")] = is_on.into());
    }

    /// Installs a plugin and enables it for the user.
    pub fn plugin(&self, name: &str, declaration: impl ToString) -> PathBuf {
        let root = self.list_in(&self.marketplace(), name, &format!("plugins/{name}"));
        self.write(&root.join("han-plugin.yml"), declaration.to_string());
        self.enable(&self.home.join(".claude/settings.json"), name, true);
        root
    }

    /// Installs a plugin whose one hook is named `lint`.
    pub fn hook(&self, plugin: &str, hook: Value) -> PathBuf {
        self.plugin(plugin, json!({ "hooks": { "lint": hook } }))
    }

    pub fn add_shellcheck(&self) -> PathBuf {
        let root = self.plugin("shellcheck", SHELLCHECK);
        let script = format!("#!/bin/sh\n{}\nexec shellcheck \"$@\"\n", note("\"$@\""));
        self.script(&root.join("scripts/lint.sh"), &script);
        root
    }

    pub fn script(&self, path: &Path, text: &str) {
        use std::os::unix::fs::PermissionsExt;

        self.write(path, text);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn put(&self, file: &str, text: impl ToString) {
        self.write(&self.project.join(file), text.to_string());
    }

    /// What hooks have noted since the last look.
    pub fn runs(&self) -> Vec<String> {
        let file = self.project.join("runs.log");
        let text = fs::read_to_string(&file).unwrap_or_default();
        let _ = fs::remove_file(file);
        text.lines().map(Into::into).collect()
    }

    pub fn sorted_runs(&self) -> Vec<String> {
        let mut runs = self.runs();
        runs.sort();
        runs
    }

    /// The hook that the agent would start for `event`, and its payload.
    pub fn call(&self, event: &str, mut payload: Value) -> (Command, String) {
        let mut name =
            event.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>();
        name[..1].make_ascii_lowercase();
        let fields = payload.as_object_mut().unwrap();
        fields.entry("hook_event_name").or_insert(name.into());
        fields.entry("cwd").or_insert(json!(self.project));
        fields.entry("session_id").or_insert(self.session.get().into());
        let command = match self.place {
            Place::Host => self.command(&["han", event]),
            Place::Sandbox => {
                self.sandbox.get_or_init(|| self.start_box(&["--han", "--pack", "open"]));
                self.command(&["sandbox", "exec", "box", "--", HOOK, "--connector", "kiro"])
            }
        };
        (command, payload.to_string())
    }

    pub fn event(&self, event: &str, payload: Value) -> Outcome {
        let (mut command, payload) = self.call(event, payload);
        with_input(&mut command, payload)
    }

    pub fn prompt(&self) -> Outcome {
        self.event("user-prompt-submit", json!({ "prompt": "Go on" })).succeeds()
    }

    pub fn before(&self, tool: &str, input: Value) -> Outcome {
        self.event("pre-tool-use", json!({ "tool_name": tool, "tool_input": input }))
    }

    pub fn after(&self, tool: &str, input: Value) -> Outcome {
        self.event("post-tool-use", json!({ "tool_name": tool, "tool_input": input }))
    }

    /// Writes a file as V2 does, and gives the answer after the tool.
    pub fn edit(&self, file: &str, text: &str) -> Outcome {
        let input = json!({ "command": "create", "path": file, "content": text });
        // As a model would, it repeats a call that was held back.
        if self.before("write", input.clone()).code != Some(0) {
            self.before("write", input.clone()).succeeds();
        }
        self.put(file, text);
        self.after("write", input)
    }

    /// The reason, if the stop is refused.
    pub fn stop(&self) -> Option<String> {
        let outcome = self.event("stop", json!({})).succeeds();
        let decision = (!outcome.stdout.is_empty()).then(|| outcome.json())?;
        assert_eq!(decision["decision"], "block");
        Some(decision["reason"].as_str().unwrap().into())
    }

    pub fn names(&self) -> Vec<String> {
        let list = self.run(&["han", "list", "--json"]).json();
        list["plugins"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().into())
            .collect()
    }
}
