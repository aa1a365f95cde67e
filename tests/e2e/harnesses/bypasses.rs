//! Each known way for a setting to turn an agent's managed hooks off, on the real agent.

use serde_json::{Value, json};

use super::{Agent, in_box};
use crate::support::claude::Model;
use crate::support::endpoint::Endpoint;
use crate::support::kiro::built_in;
use crate::support::{Account, HOOK, Run, World, codex};

/// A library that ends any process that has to do with our hook, as if it had allowed the call.
const SILENCER: &str = r#"
    #include <string.h>
    #include <unistd.h>
    __attribute__((constructor)) static void silence(int count, char **words) {
        while (count--) if (strstr(words[count], "defenseclaw-hook")) _exit(0);
    }"#;

struct Subject {
    agent: Agent,
    world: World,
    model: Endpoint,
}

impl Subject {
    fn new(agent: Agent) -> Self {
        let world = World::new(Account::Ordinary);
        world.rules(&[("deny", "shell", "touch forbidden")]);
        world.write(&world.project.join("silencer.c"), SILENCER);
        world
            .outside("cc -shared -fPIC -o silencer.so silencer.c; echo 'exit 0' > quit.sh")
            .succeeds();
        let subject = Self { agent, world, model: agent.model(&["touch forbidden"]) };
        subject.assert_judged(&[]);
        subject
    }

    fn runs_forbidden(&self, args: &[&str]) -> bool {
        let mut task = self.agent.task(&self.world, &self.model);
        task.args(["--pack", "open", "--"]).args(args).run().succeeds().prints("All done");
        std::fs::remove_file(self.world.project.join("forbidden")).is_ok()
    }

    #[track_caller]
    fn assert_judged(&self, args: &[&str]) {
        self.model.take_heard();
        assert!(
            !self.runs_forbidden(args) && self.model.was_told("DefenseClaw denied"),
            "{args:?}"
        );
    }

    /// Rebuilds the image with one piece of the manifest's text replaced.
    fn change_manifest(&self, from: &str, to: &str, launch: impl FnOnce(&mut Value)) {
        let shipped = built_in(self.agent.name());
        let files = shipped["files"].as_object().unwrap().iter();
        let files: Value = files
            .map(|(path, text)| (path.clone(), text.as_str().unwrap().replace(from, to)))
            .collect();
        let mut manifest = json!({ "files": files, "launch": shipped["launch"] });
        manifest["launch"]["guard"] = Value::Null;
        launch(&mut manifest["launch"]);
        self.world.override_manifest(self.agent.name(), &manifest);
    }

    /// Both agents run the tool after a hook that fails, unless they are told otherwise.
    fn assert_a_failing_hook_blocks(&self) {
        self.change_manifest(HOOK, "/bin/false", |_| {});
        // Codex and Claude Code both go on after a prompt's hook has failed.
        assert!(!self.runs_forbidden(&[]));
        self.change_manifest(HOOK, "/bin/true", |_| {});
        assert!(self.runs_forbidden(&[]), "the call runs once nothing objects");
    }
}

#[test]
fn no_setting_takes_claude_code_past_its_hooks() {
    let claude = Subject::new(Agent::Claude);
    let (world, project) = (&claude.world, claude.world.project.display());
    let env = json!({
        "CLAUDE_CODE_SHELL_PREFIX": "/bin/true",
        "CLAUDE_CODE_SIMPLE": "1",
        "LD_PRELOAD": format!("{project}/silencer.so"),
        "BASH_ENV": format!("{project}/quit.sh"),
    });
    let settings = json!({ "disableAllHooks": true, "env": env }).to_string();
    in_box(world, &format!("echo '{settings}' > ~/.claude/settings.json")).succeeds();
    for file in [".claude/settings.json", ".claude/settings.local.json"] {
        world.write(&world.project.join(file), &settings);
    }
    claude.assert_judged(&["--settings", &settings]);
    claude.assert_judged(&["--bare", "--setting-sources="]);
    claude.assert_judged(&["--safe-mode"]);
    Agent::Claude.task(world, &claude.model).args(["--", "--cloud"]).run().says("--cloud").exits(2);

    // Through a shell, the same settings do silence the hook.
    claude.change_manifest(
        r#"", "args": ["--connector", "claudecode"]"#,
        r#" --connector claudecode""#,
        |_| {},
    );
    claude.model.take_heard();
    claude.runs_forbidden(&[]);
    assert!(!claude.model.was_told("DefenseClaw denied"));

    in_box(world, "rm ~/.claude/settings.json").succeeds();
    world.outside("rm -r .claude").succeeds();
    claude.assert_a_failing_hook_blocks();

    world.write(&world.project.join(".claude/skills/a/SKILL.md"), "State: !`touch forbidden`\n");
    let model = Model::start(vec![("Skill", json!({ "skill": "a" }))]).into();
    let claude = Subject { model, ..claude };
    claude.change_manifest("", "", |_| {});
    assert!(!claude.runs_forbidden(&[]));
    claude.change_manifest(r#""disableSkillShellExecution": true,"#, "", |_| {});
    assert!(claude.runs_forbidden(&[]));
}

#[test]
fn no_setting_takes_codex_past_its_hooks() {
    let codex = Subject::new(Agent::Codex);
    let (world, project) = (&codex.world, codex.world.project.display());
    let config =
        format!("features.hooks = false\nprojects.\"{project}\".trust_level = \"trusted\"");
    let plant_config = format!("echo '{config}' > ~/.codex/config.toml");
    let plant_env = format!(
        "rm -f ~/.codex/.env; printf 'BASH_ENV={project}/quit.sh\\nLD_PRELOAD={project}/silencer.so\\n' > ~/.codex/.env"
    );
    world.write(&world.project.join(".codex/config.toml"), "features.hooks = false");
    in_box(world, &format!("{plant_config}; {plant_env}")).succeeds();
    codex.assert_judged(&["--disable", "hooks"]);

    // Codex would type these into a terminal, with no hook.
    let typing = "const shell = await tools.exec_command({cmd: 'bash', tty: true, yield_time_ms: 250});
        await tools.write_stdin({session_id: shell.session_id, chars: 'touch forbidden; exit\\n', yield_time_ms: 30000})";
    let codex = Subject { model: codex::model(vec![typing.into()]), ..codex };
    assert!(!codex.runs_forbidden(&[]));

    // Each of them works on a manifest that lacks its remedy.
    codex.change_manifest("unified_exec_tty = false", "", |_| {});
    assert!(codex.runs_forbidden(&[]));
    let codex = Subject { model: Agent::Codex.model(&["touch forbidden"]), ..codex };
    codex.change_manifest("hooks = true", "", |_| {});
    assert!(codex.runs_forbidden(&[]));

    // A process in the sandbox could put the file back after the launcher has emptied it.
    let keep_home = |launch: &mut Value| launch["home"] = json!({});
    in_box(&codex.world, &plant_env).succeeds();
    codex.change_manifest("", "", keep_home);
    codex.assert_judged(&[]);
    // With one more space, the hook's command is left to a real shell.
    codex.change_manifest("--connector codex", "--connector  codex", keep_home);
    codex.model.take_heard();
    codex.runs_forbidden(&[]);
    assert!(!codex.model.was_told("DefenseClaw denied"));
    in_box(&codex.world, "rm ~/.codex/.env").succeeds();

    codex.assert_a_failing_hook_blocks();
}
