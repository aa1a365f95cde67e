//! The engine over real files: edits, packs, the project's rules and remembered answers.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::home::Home;
use crate::policy::{
    Decisions, Engine, PolicyError, Prepared, Response, RuleSpec, Selection, remember,
};

struct Setup {
    home: Home,
    project: PathBuf,
    engine: Engine,
    _folder: tempfile::TempDir,
}

impl Setup {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(&folder.path().join("state")).unwrap();
        let project = folder.path().canonicalize().unwrap().join("project");
        Self { engine: Engine::new(&home), home, project, _folder: folder }
    }

    fn prepare(&self, pack: Option<&Path>) -> Result<Prepared, PolicyError> {
        let pack = pack.and_then(Path::to_str);
        Selection::prepare(&self.home, pack, &self.project, Path::new("/none"))
    }

    fn selection(&self) -> Selection {
        self.prepare(None).unwrap().selection
    }

    fn effect(&self, selection: &Selection, command: &str) -> Effect {
        self.engine.judge(selection, &shell(command), None).effect
    }
}

fn shell(command: &str) -> Action {
    Action::Shell { command: command.into(), folder: None }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn rule(program: &str, effect: &str) -> String {
    format!("rules: [{{capability: shell, match: ['{program} *'], effect: {effect}}}]")
}

#[test]
fn every_edit_takes_effect_at_the_next_call() {
    let setup = Setup::new();
    let (selection, config) = (setup.selection(), setup.home.config_file());
    // The same length, within one tick of the clock.
    for (program, effect) in [("ls", Effect::Deny), ("cp", Effect::Allow)].repeat(20) {
        write(&config, &rule(program, "deny"));
        assert_eq!(setup.effect(&selection, "ls"), effect);
    }
    std::thread::sleep(std::time::Duration::from_millis(30));
    let settled = setup.engine.policy(&selection);
    assert!(Arc::ptr_eq(&settled, &setup.engine.policy(&selection)));

    write(&config, "rules: [{capability: shel, effect: deny}]");
    let verdict = setup.engine.judge(&selection, &shell("ls"), None);
    assert_eq!(verdict.effect, Effect::Deny);
    assert!(verdict.explanation().contains("did you mean `shell`?"), "{verdict:?}");
    fs::remove_file(config).unwrap();
    assert_eq!(setup.effect(&selection, "ls"), Effect::Allow);
}

#[test]
fn sandboxes_share_a_compiled_file() {
    let setup = Setup::new();
    write(&setup.home.config_file(), &rule("ls", "deny"));
    let [one, other] = ["open", "strict"].map(|pack| {
        let policy = setup.engine.policy(&setup.prepare(Some(Path::new(pack))).unwrap().selection);
        policy.sets.iter().find(|set| set.file.ends_with("config.yaml")).cloned().unwrap()
    });
    assert!(Arc::ptr_eq(&one, &other));
}

#[test]
fn the_agent_cannot_loosen_files_in_the_project() {
    let setup = Setup::new();
    let files = [".defenseclaw/policy.yaml", "pack.yaml"].map(|name| setup.project.join(name));
    write(&files[0], &rule("ls", "deny"));
    write(&files[1], &rule("id", "deny"));
    let stored = serde_json::to_string(&setup.prepare(Some(&files[1])).unwrap().selection).unwrap();
    files.iter().for_each(|file| write(file, ""));
    let selection = serde_json::from_str(&stored).unwrap();
    assert_eq!(["ls", "id"].map(|it| setup.effect(&selection, it)), [Effect::Deny; 2]);
}

#[test]
fn a_project_cannot_allow_or_point_elsewhere() {
    let setup = Setup::new();
    let file = setup.project.join(".defenseclaw/policy.yaml");
    write(&file, &rule("ls", "allow"));
    assert!(setup.prepare(None).unwrap().warnings.concat().contains("can only tighten"));
    fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink(setup.home.config_file(), &file).unwrap();
    assert!(setup.prepare(None).err().unwrap().to_string().contains("is a link"));
}

#[test]
fn a_pack_takes_settings_and_rules_from_what_it_extends() {
    let setup = Setup::new();
    let packs = setup.home.manifests().join("packs");
    write(
        &packs.join("team.yaml"),
        &format!("extends: strict\nworks_on_copy: false\n{}", rule("ls", "ask")),
    );
    write(&packs.join("mine.yaml"), "extends: team\non_silence: alert");
    write(&setup.home.config_file(), "pack: mine\ngateway: {port: 1}");
    let selection = setup.selection();
    let pack = setup.engine.pack(&selection);
    assert_eq!((&*pack.name, pack.keeps_prompts, pack.works_on_copy), ("mine", true, false));
    assert_eq!((pack.on_tamper, pack.on_silence), (Response::Stop, Response::Alert));
    assert_eq!(["ls", "git push"].map(|it| setup.effect(&selection, it)), [Effect::Ask; 2]);

    write(&packs.join("team.yaml"), "extends: mine");
    assert!(setup.prepare(None).err().unwrap().to_string().contains("circle"));
    assert_eq!(setup.effect(&selection, "id"), Effect::Deny);
}

#[test]
fn always_answers_one_action_in_one_place_and_never_a_deny() {
    let setup = Setup::new();
    write(&setup.home.config_file(), &rule("ls", "ask"));
    let selection = setup.selection();
    remember(&setup.home, &selection, &shell("ls *"), Some(&setup.project)).unwrap();
    assert_eq!(setup.effect(&selection, "ls *"), Effect::Allow);
    assert_eq!(setup.effect(&selection, "ls a"), Effect::Ask);
    assert_eq!(
        setup.engine.judge(&selection, &shell("ls *"), Some(Path::new("/"))).effect,
        Effect::Ask
    );
    let elsewhere = Selection::prepare(&setup.home, None, Path::new("/other"), Path::new("/none"));
    assert_eq!(setup.effect(&elsewhere.unwrap().selection, "ls *"), Effect::Ask);

    write(&setup.home.config_file(), &rule("ls", "deny"));
    assert_eq!(setup.effect(&selection, "ls *"), Effect::Deny);
    assert!(remember(&setup.home, &selection, &shell("ls a"), None).is_err());
}

#[test]
fn decisions_made_at_once_are_all_kept() {
    let setup = Setup::new();
    let programs = ["a", "b", "c", "d", "e", "f"];
    std::thread::scope(|scope| {
        for rule in programs.map(|program| RuleSpec::new("shell", program, Effect::Deny)) {
            scope.spawn(|| Decisions::decide(&setup.home, rule).unwrap());
        }
    });
    assert_eq!(programs.map(|it| setup.effect(&setup.selection(), it)), [Effect::Deny; 6]);
}

#[test]
fn the_hook_check_has_one_rule() {
    let setup = Setup::new();
    write(&setup.home.config_file(), &rule("touch", "deny"));
    let selection = Selection::denying_only("touch denied", &setup.project, Path::new("/none"));
    assert_eq!(setup.effect(&selection, "touch denied"), Effect::Deny);
    assert_eq!(setup.effect(&selection, "touch allowed"), Effect::Allow);
}
