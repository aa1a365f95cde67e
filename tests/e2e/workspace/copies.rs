//! `--copy` and `pull`.

use super::{picture, repository};
use crate::support::{Account, Outcome, World};

as_both_accounts!(apply_merges_files_and_takes_commits, unreturned_work_is_never_deleted);

impl World {
    /// Runs a script in the sandbox `name`, on a copy.
    #[track_caller]
    pub fn on_copy(&self, name: &str, script: &str) -> Outcome {
        self.run(&[
            "sandbox", "run", "shell", "--copy", "--name", name, "--", "bash", "-ec", script,
        ])
        .succeeds()
    }
}

fn apply_merges_files_and_takes_commits(account: Account) {
    let world = repository(account);
    world.host("echo hunter2 >.env; echo target >.gitignore; git add .gitignore; git commit -qm ignore; mkdir target; echo built >target/a");
    let before = picture(&world.project);
    let work = "ls -A; sed -i 1s/1/agents/ src/main.txt; git commit -qam committed; git branch side; git tag v1; rm README; echo new >new; mkdir target; touch target/b";
    world.on_copy("box", work).prints(".git\n.gitignore\nREADME\nsrc\n").says("sandbox pull box");
    assert_eq!(picture(&world.project), before);
    world.sandbox("review box").prints("deleted  README").prints(".git/refs/heads/main");

    world.host("sed -i '$s/20/users/' src/main.txt; echo staged >staged; git add staged");
    let edited = picture(&world.project);
    world.sandbox("pull box --apply").succeeds();
    assert_eq!(
        world.host("sed -n '1p;$p' src/main.txt; ls target; cat .env"),
        "agents\nusers\na\nhunter2\n"
    );
    assert_eq!(
        world.host("git log -1 --format='%an %s%d'; git status --short"),
        "A User committed (HEAD -> main, tag: v1, side)\n D README\n M src/main.txt\nA  staged\n?? .env\n?? new\n"
    );
    world.sandbox("pull").succeeds().says("nothing new");

    world.sandbox("undo").succeeds();
    assert_eq!(
        (picture(&world.project), world.host("git log -1 --format=%s%d")),
        (edited, "ignore (HEAD -> main)\n".into())
    );
    world.sandbox("delete box").exits(1).says("has not been brought back");
    world.sandbox("pull").succeeds();
    assert_eq!(world.host("cat new; git log -1 --format=%s"), "new\ncommitted\n");
}

#[test]
fn a_conflict_overwrites_nothing() {
    let conflicts = [
        ("echo agents >README", "echo users >README", "README"),
        ("rm README", "echo users >>README", "README"),
        ("echo agents >.env", "true", ".env"),
        ("rm -r src; touch src", "touch src/users", "src"),
        ("touch src/agents", "rm -r src; ln -s /tmp src", "src/agents"),
    ];
    for (agent, user, path) in conflicts {
        let world = repository(Account::Ordinary);
        world.host("echo hunter2 >.env");
        world.on_copy("box", &format!("{agent}; touch unrelated"));
        world.host(user);
        let before = picture(&world.project);
        world.sandbox("pull box --accept-risky").exits(1).says(&format!("have changed {path},"));
        assert_eq!(picture(&world.project), before);
    }
}

#[test]
fn a_branch_or_a_patch_leaves_the_files_alone() {
    let world = repository(Account::Ordinary);
    let work = r"echo a >a; git add a; git commit -qm committed; printf '\0\1' >$'bin\xff'; ln -s a link; rm README; mkdir README; echo b >README/b";
    world.on_copy("one", work);
    world.on_copy("two", work);
    world.host("git commit -q --allow-empty -m users");
    let before = picture(&world.project);
    world.sandbox("pull --branch").exits(1).says("2 sandboxes");
    world.sandbox("pull one --branch").succeeds().prints("dc/one");
    world.sandbox("pull two --patch-out ../work.patch").succeeds();
    assert_eq!(picture(&world.project), before);
    assert_eq!(
        world.host("git log --format=%s dc/one"),
        "Uncommitted work of the sandbox one\ncommitted\nfirst\n"
    );
    assert_eq!(
        world
            .host("git apply --index ../work.patch; git diff --cached --stat dc/one; cat README/b"),
        "b\n"
    );
    world.sandbox("delete one two").succeeds();
}

#[test]
fn commits_that_have_diverged_from_the_users_get_a_branch() {
    let world = repository(Account::Ordinary);
    world.on_copy("box", "echo a >a; git add a; git commit -qm agents");
    world.host("git commit -q --allow-empty -m users");
    world.sandbox("pull box").succeeds().prints("dc/box-main");
    assert_eq!(
        world.host("git log -1 --format=%s; git log -1 --format=%s dc/box-main; cat a"),
        "users\nagents\na\n"
    );
}

#[test]
fn risky_files_need_consent_even_if_only_a_commit_has_them() {
    for work in ["echo x >.envrc", "echo x >.envrc; git add .; git commit -qm x; rm .envrc"] {
        let world = repository(Account::Ordinary);
        world.on_copy(
            "box",
            &format!("{work}; echo evil >.git/hooks/post-checkout; git config core.fsmonitor evil"),
        );
        for way in ["--apply", "--branch"] {
            world
                .sandbox(&format!("pull box {way}"))
                .exits(1)
                .says(".envrc")
                .says("--accept-risky");
        }
        assert_eq!(world.host("git status --short; git log --all --format=%s"), "first\n");
        world.sandbox("pull box --accept-risky").succeeds();
        assert_ne!(world.host("git status --short"), "");
        world.outside("grep -rw evil .git/config .git/hooks").exits(1);
    }
}

#[test]
fn refresh_sends_the_hosts_newer_changes_in() {
    let world = repository(Account::Ordinary);
    world.on_copy("box", "sed -i 1s/1/agents/ src/main.txt");
    world.host("sed -i '$s/20/users/' src/main.txt; git rm -q README; git commit -qam users; echo hunter2 >.env; echo new >new");
    let look = "sed -n '1p;$p' src/main.txt; git log -1 --format=%s; git status --short";
    let connect = |flags: &[&str]| {
        world.run(&[&["sandbox", "connect", "box"], flags, &["--", "sh", "-c", look]].concat())
    };
    connect(&[]).prints("agents\n20\nfirst\n");
    connect(&["--refresh"]).prints("agents\nusers\nusers\n M src/main.txt\n?? new\n");
    world.host("sed -i 1s/1/clash/ src/main.txt");
    connect(&["--refresh"]).exits(1).says("src/main.txt");
    world.host("git checkout -q src/main.txt");
    assert_eq!(world.sandbox("pull box").succeeds().stdout, "  changed  src/main.txt\n");
}

fn unreturned_work_is_never_deleted(account: Account) {
    let world = repository(account);
    world.inside(&["--copy"], "git status").succeeds();
    assert!(world.listing().is_empty());
    for work in ["touch new", "git commit -q --allow-empty -m x", "echo x >>README; git stash -q"] {
        world.inside(&["--copy", "--name", "box"], work).succeeds().says("sandbox pull box");
        world.sandbox("stop box").succeeds();
        assert_eq!(world.listing(), ["box stopped"]);
        world.sandbox("delete box -y").exits(1).says("has not been brought back");
        world.sandbox("pull box").succeeds();
        world.sandbox("delete box").succeeds();
    }
    world.on_copy("box", "touch unwanted");
    world.sandbox("delete box --force").succeeds();
}

#[test]
fn a_ref_alone_is_work_however_it_is_kept() {
    let world = repository(Account::Ordinary);
    world.host("git branch deep/er/side");
    let commit = "$(git commit-tree -m x HEAD^{tree})";
    for work in [
        format!("git update-ref refs/heads/deep/er/side {commit}"),
        format!("git tag new {commit}; git pack-refs --all"),
        format!("echo {commit} >.git/HEAD"),
    ] {
        world.on_copy("box", &work).says("sandbox pull box");
        world.sandbox("delete box --force").succeeds();
    }
    world.on_copy("box", "rm -rf .git; touch .git");
    world.sandbox("delete box").succeeds();
}

#[test]
fn worktrees_submodules_and_new_repositories_come_back() {
    let mut world = repository(Account::Ordinary);
    world.host("git clone -q . ../library; git worktree add -q ../linked; cd ../linked; git -c protocol.file.allow=always submodule add -q $HOME/library lib; git commit -qm sub");
    world.project = world.home.join("linked");
    world.on_copy("box", "commit() { touch x; git add x; git commit -qm $1; }; (cd lib; commit inner); git commit -qam outer; git init -q new; cd new; commit begun");
    world.sandbox("pull box").succeeds();
    assert_eq!(
        world.host(
            "for d in . lib new; do git -C $d log -1 --format=%s; git -C $d status --short; done"
        ),
        "outer\n?? new/\ninner\nbegun\n"
    );
}

#[test]
fn the_strict_pack_works_on_a_copy_whose_files_are_judged_as_the_projects() {
    let world = repository(Account::Ordinary);
    world.rules(&[("deny", "fs_write", &format!("{}/README", world.project.display()))]);
    world.start_box(&["--pack", "strict"]);
    world.exec("pwd; rm README").prints("/sandbox/work/project\n");
    assert!(world.has("README"));
    let payload = |file: &str| {
        world
            .shell_payload("preToolUse", &format!("echo >{file}"))
            .replace(world.project.to_str().unwrap(), "/sandbox/work/project")
    };
    crate::support::with_input(&mut world.hook_command(), payload("README")).exits(2);
    crate::support::with_input(&mut world.hook_command(), payload("other")).succeeds();
}

#[test]
fn a_subfolders_patch_applies_in_that_subfolder() {
    let mut world = repository(Account::Ordinary);
    world.project.push("src");
    world.on_copy("box", "echo agents >main.txt");
    world.sandbox("pull box --patch-out ../../work.patch").succeeds();
    assert_eq!(world.host("git apply ../../work.patch; cat main.txt"), "agents\n");
}

#[test]
fn every_new_stash_comes_back() {
    let world = repository(Account::Ordinary);
    let stash = "for n in $WORDS; do echo $n >README; git stash -q; done";
    world.host(&format!("WORDS='my own'; {stash}"));
    world.on_copy("box", &format!("WORDS='one two'; {stash}"));
    world.sandbox("pull box").succeeds();
    world.sandbox("delete box").succeeds();
    let kept = "git rev-parse --branches=dc | sed 's/$/:README/' | xargs git show | sort";
    assert_eq!(world.host(kept), "one\ntwo\n");
}

#[test]
fn refresh_takes_no_commit_from_the_agents_branch() {
    let returned = "git commit -q --allow-empty -m agents";
    for (work, head) in [(returned, "agents"), ("git switch -q old", "first")] {
        let world = repository(Account::Ordinary);
        world.host("git branch old; git commit -q --allow-empty -m second");
        world.on_copy("box", work);
        world.sandbox("pull box --branch").succeeds();
        world.host("git commit -q --allow-empty -m users");
        let refreshed = world.on_copy("box", "git log -1 --format=%s").says("host/HEAD");
        assert_eq!(refreshed.stdout.trim(), head);
    }
}

#[test]
fn only_an_undo_that_reaches_a_pull_takes_it_back() {
    let world = repository(Account::Ordinary);
    world.on_copy("box", "echo new >new");
    world.sandbox("pull box").succeeds();
    world.sandbox("undo").succeeds();
    world.sandbox("undo --redo").succeeds();
    world.host("rm new");
    world.agent("echo x >>README");
    world.sandbox("undo").succeeds();
    world.sandbox("pull box").succeeds().says("nothing new");

    world.on_copy("box", "touch one");
    world.sandbox("pull box").succeeds();
    world.on_copy("box", "touch two");
    world.sandbox("pull box").succeeds();
    world.sandbox("undo").succeeds();
    world.sandbox("delete box").exits(1).says("has not been brought back");
}

#[test]
fn pulls_that_are_undone_after_refreshes_can_be_made_again() {
    let world = repository(Account::Ordinary);
    for turn in 1..=3 {
        world.on_copy(
            "box",
            &format!("echo {turn} | tee README file-{turn}; git add .; git commit -qm {turn}"),
        );
        world.sandbox("pull box").succeeds();
    }
    world.on_copy("box", "true");
    let (pulled, log) = (picture(&world.project), world.host("git log"));
    for undo in ["undo", "undo --to 1"] {
        world.sandbox(undo).succeeds();
        world.sandbox("delete box").exits(1).says("has not been brought back");
        world.sandbox("pull box").succeeds();
        assert_eq!(
            (picture(&world.project), world.host("git log; git status -s")),
            (pulled.clone(), log.clone())
        );
    }
}

#[test]
fn refresh_follows_the_user_to_another_branch_and_moves_no_other() {
    let branches = "git branch --format='%(HEAD)%(refname:short) %(subject)'";
    for (work, expected) in [
        ("true", " main first\n*next users\n old first\n"),
        ("git switch -q old", " main first\n*old first\n"),
    ] {
        let world = repository(Account::Ordinary);
        world.host("git branch old");
        world.on_copy("box", work);
        world.host("git switch -qc next; git commit -q --allow-empty -m users");
        assert_eq!(world.on_copy("box", branches).stdout, expected);
    }
}
