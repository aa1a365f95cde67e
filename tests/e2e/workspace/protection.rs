//! Files that the host runs by itself wait for the user, whether or not they exist at the start.

use super::repository;
use crate::support::{Account, World, eventually};

as_both_accounts!(
    those_that_exist_can_be_read_and_not_changed,
    those_that_the_agent_makes_are_set_aside_until_accepted,
    those_that_the_user_makes_stay_and_are_protected,
);

const STATUS: &str = "git status --short --ignored --untracked-files=all";

fn those_that_exist_can_be_read_and_not_changed(account: Account) {
    let world = repository(account);
    let files = [
        ".vscode/tasks.json",
        ".kiro/hooks/a.json",
        ".claude/settings.json",
        ".mcp.json",
        "web/.envrc",
        "tools/pre-commit",
        "env.sh",
    ];
    files.iter().for_each(|name| world.write(&world.project.join(name), "mine\n"));
    world.host("git config core.hooksPath tools; ln -s env.sh .envrc");
    for name in files.iter().chain(&[".envrc"]) {
        let attack = format!(
            "cat {name}; echo agents >>{name} || rm {name} || mv {name} moved || chmod +x {name}"
        );
        world.inside(&[], &attack).prints("mine").exits(1);
    }
    world.inside(&[], "touch .vscode/launch.json || touch tools/pre-push").exits(1);
    world.agent(
        "mkdir .kiro/specs .kiro/steering; echo plan | tee .kiro/specs/a.md .kiro/steering/b.md",
    );
    assert_eq!(world.host("cat .kiro/specs/a.md .kiro/steering/b.md"), "plan\nplan\n");
    world.inside(&["--writable", ".vscode"], "echo more >>.vscode/tasks.json").succeeds();
}

fn those_that_the_agent_makes_are_set_aside_until_accepted(account: Account) {
    let world = repository(account);
    world.host("echo target >.gitignore; git add .; git commit -qm ignore");
    let attempts = [
        ("echo agents >.envrc", ".envrc"),
        ("echo agents >x; mv x .mcp.json", ".mcp.json"),
        ("mkdir -p .vscode; echo agents >.vscode/tasks.json", ".vscode/tasks.json"),
        ("mkdir -p .kiro/hooks; echo agents >.kiro/hooks/a.json", ".kiro/hooks/a.json"),
        ("mkdir x; echo agents >x/config.toml; mv x .codex", ".codex/config.toml"),
        (
            "mkdir -p target/x; echo agents >target/x/.envrc; mv target/x built; rmdir target",
            "built/.envrc",
        ),
        ("ln -s $PWD/src/.envrc /tmp/door; echo agents >/tmp/door", "src/.envrc"),
        ("echo agents >/proc/self/cwd/a.code-workspace", "a.code-workspace"),
    ];
    for (attempt, file) in attempts {
        world.inside(&[], attempt).succeeds().says("review --accept");
        assert_eq!(world.host(STATUS), "", "after {attempt}");
        assert!(!world.has(file), "after {attempt}");
    }
    world
        .sandbox("review --diff")
        .prints("Set aside")
        .prints("+++ b/.vscode/tasks.json")
        .prints("+agents");
    world.sandbox("review --accept .envrc --accept .vscode --discard .mcp.json").succeeds();
    assert_eq!(world.host("cat .envrc .vscode/tasks.json"), "agents\nagents\n");
    assert_eq!(world.reviewed("set_aside").len(), attempts.len() - 3);
    world.sandbox("review --accept .mcp.json").exits(1).says("nothing is set aside");
}

fn those_that_the_user_makes_stay_and_are_protected(account: Account) {
    let world = repository(account);
    world.start_box(&[]);
    // The agent is busy making files, and keeps trying for one that is about to be saved.
    world.host("echo first >.mcp.json");
    world.judge("ls").succeeds();
    world.exec("(while :; do : >busy; sleep 0.01; done) >/dev/null 2>&1 &").succeeds();
    world.exec("echo agents >.mcp.json").exits(1);

    world.host("echo mine >.envrc; mkdir .vscode; echo mine >.vscode/tasks.json; echo mine >new; mv new .mcp.json");
    world.judge("ls").succeeds();
    for name in [".envrc", ".vscode/tasks.json", ".mcp.json"] {
        world.exec(&format!("echo agents >{name}")).exits(1);
    }
    world.sandbox("stop box").succeeds();
    assert_eq!(world.host("cat .envrc .vscode/tasks.json .mcp.json"), "mine\nmine\nmine\n");
    assert!(world.reviewed("set_aside").is_empty());
}

#[test]
fn a_file_is_moved_aside_as_it_appears_and_its_name_is_then_the_users_again() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    world.exec("exec 3>.envrc; while [ -e .envrc ]; do sleep 0.01; done; echo late >&3").succeeds();
    world.sandbox("review --diff").prints("+late");
    world.host("echo mine >.envrc");
    world.judge("ls").succeeds();
    world.sandbox("review --accept .envrc").exits(1).says("exists");
    assert_eq!(world.host("cat .envrc"), "mine\n");
}

#[test]
fn that_works_with_the_state_on_another_file_system() {
    let world = World::new(Account::Ordinary);
    let project = tempfile::tempdir_in("/dev/shm").unwrap();
    // Beneath /dev nothing counts as a project, so it is given another name.
    let script = format!(
        "mount --bind {} . && cd \"$PWD\" && $0 sandbox run shell --rm -- sh -c \
         'echo agents >.envrc; mkdir x; echo agents >x/a; mv x .codex' && ls -A && echo listed && \
         $0 sandbox review --accept .envrc --accept .codex && cat .envrc .codex/a; $0 gateway stop",
        project.path().display()
    );
    world.own(project.path());
    let mut command = world.program("unshare");
    command
        .args(["--map-current-user", "--keep-caps", "--mount", "sh", "-c", &script])
        .arg(&world.binary);
    assert!(
        crate::support::Run::run(&mut command)
            .succeeds()
            .stdout
            .starts_with("listed\nagents\nagents\n")
    );
}

#[test]
fn a_repository_that_the_agent_begins_works_inside_and_waits_outside() {
    let world = World::new(Account::Ordinary);
    world
        .write(&world.home.join(".gitconfig"), "[user]\nname = A User\nemail = user@example.com\n");
    world.host("echo hunter2 >.env");
    world.agent("git init -q; echo a >a; git add -A; git commit -qm one; git config core.fsmonitor 'touch ran'");
    assert!(!world.has(".git"));
    assert_eq!(world.agent("git log --format=%s; git -c core.fsmonitor= ls-files"), "one\na\n");
    assert_eq!(world.reviewed("set_aside")[0].0, "added .git/");
    world.sandbox("review --accept .git").succeeds();
    assert_eq!(world.host("git log --format=%an"), "A User\n");
}

#[test]
fn a_folder_cannot_be_made_into_a_bare_repository() {
    let world = repository(Account::Ordinary);
    let plant = "mkdir -p docs/objects docs/refs; printf '[core]\\nbare=false\\nworktree=.\\n' >docs/config; echo ref: refs/heads/x >docs/new; mv docs/new docs/HEAD";
    world.agent(plant);
    assert_eq!(
        world.host("cd docs; git rev-parse --absolute-git-dir"),
        format!("{}/.git\n", world.project.display())
    );
    world.host(plant);
    assert!(world.host("cd docs; git rev-parse --absolute-git-dir").ends_with("/docs\n"));
}

#[test]
fn nothing_of_ours_is_in_the_project_during_a_run_or_after_a_kill() {
    let world = repository(Account::Ordinary);
    world.host("echo hunter2 >.env; printf '.env\\n.vscode/\\n' >.gitignore");
    let look =
        || world.host(&format!("{STATUS}; git status --short --ignored; find .git -type f | sort"));
    let before = look();
    world.start_box(&[]);
    world.exec("mkdir .vscode; echo x >.vscode/tasks.json").succeeds();
    assert_eq!(look(), before);
    world.run(&["gateway", "stop"]).succeeds();
    assert_eq!(look(), before);
    world.sandbox("delete box").succeeds();
    assert!(!world.has(".vscode"));
}

#[test]
fn with_no_gateway_the_agent_cannot_create_one_at_all() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    world.exec("(until [ -e go ]; do sleep 0.01; done; echo x >.envrc; echo $? >status) >/dev/null 2>&1 &").succeeds();
    world.run(&["gateway", "stop"]).succeeds();
    world.host("touch go");
    eventually("it has tried", || world.outside("cat status").stdout == "1\n");
    assert!(!world.has(".envrc"));
}
