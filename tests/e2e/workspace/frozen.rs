//! The agent's git, where history changes files that the agent cannot.

use super::repository;
use crate::support::{Account, World};

as_both_accounts!(merges_go_through_and_no_later_commit_takes_them_back);

/// A branch `up` that changes, adds and deletes protected files.
fn with_upstream(account: Account) -> World {
    let world = repository(account);
    world.host(
        "mkdir .vscode; echo 1 | tee .mcp.json .vscode/changed .vscode/gone .envrc.example
         git add .; git commit -qm base; git checkout -qb up; git rm -q .vscode/gone
         echo 2 | tee .mcp.json .vscode/changed .vscode/new .envrc .envrc.example README
         git add .; git commit -qm up; git checkout -q main",
    );
    world
}

fn merges_go_through_and_no_later_commit_takes_them_back(account: Account) {
    let diverge = "git commit -q --allow-empty -m own";
    for way in [
        "git checkout -qb work up".into(),
        "git merge -q up".into(),
        format!("{diverge}; git merge -q --no-edit up"),
        format!("{diverge}; git rebase -q up"),
    ] {
        let world = with_upstream(account);
        world.start_box(&[]);
        assert_eq!(world.exec(&format!("set -e; {way}; git status -s")).succeeds().stdout, "");
        assert_eq!(
            world.host("git status -s; cat .mcp.json .envrc.example"),
            " D .envrc\n M .mcp.json\n M .vscode/changed\n D .vscode/new\n?? .vscode/gone\n1\n2\n"
        );
        assert_eq!(world.host("git ls-files -t | cut -c1 | sort -u"), "H\n");
        assert!(world.activity(&[]).iter().any(|it| it.to_string().contains(".vscode/changed")));

        world.host("git update-index --force-write-index");
        world.exec("set -e; touch new; git add -A; git commit -qam more").succeeds();
        assert_eq!(world.host("git diff --name-only up HEAD"), "new\n");
    }
}

#[test]
fn the_users_own_marks_and_changes_stay() {
    let world = with_upstream(Account::Ordinary);
    world.host(
        "echo mine | tee src/main.txt .mcp.json .vscode/untracked; git update-index --skip-worktree src/main.txt",
    );
    world.agent("touch new; git stash -qu; git merge -q up; git stash pop -q; git add -A; git commit -qm x; git reset -q --hard");
    assert_eq!(world.host("git ls-files -t | grep -v ^H"), "S src/main.txt\n");
    assert_eq!(world.host("cat src/main.txt .mcp.json .vscode/untracked"), "mine\n".repeat(3));
    assert_eq!(world.host("git diff --name-only up HEAD"), "new\n");

    world.agent("git switch -q --orphan empty");
    assert_eq!(world.host("cat src/main.txt"), "mine\n");
}

#[test]
fn a_blank_is_not_committed_even_if_gitignore_takes_it_in() {
    let world = repository(Account::Ordinary);
    world.host("echo '!.env*' >.gitignore; echo hunter2 >.env.early");
    world.start_box(&[]);
    world.host("echo hunter2 >.env.late");
    world.judge("ls").succeeds();
    world.exec("git add -A; git commit -qm all").succeeds();
    assert_eq!(world.host("git show --format= --name-only"), ".gitignore\n");
}

#[test]
fn a_blank_is_not_committed_from_a_folder_that_has_just_moved() {
    let world = repository(Account::Ordinary);
    world.host(
        "echo '!.env*' >.gitignore; mkdir -p 0/in; echo hunter2 >0/in/.env.test; touch 0/code
         echo fixture >src/.env.test; git add src; git commit -qm fixture",
    );
    world.agent(
        "for n in 1 2 3 4 5 6 7 8; do mv $((n - 1)) $n; ! git add -Af; git commit -qm $n; done
         echo edited >src/.env.test; git commit -qam edited",
    );
    assert_eq!(world.host("git log --format=%s -- '*/.env.test'"), "edited\nfixture\n");
    assert_eq!(world.host("git ls-files 8; cat 8/in/.env.test"), "8/code\nhunter2\n");
}

#[test]
fn a_blank_is_refused_where_git_cannot_be_told_to_pass_over_it() {
    let users_sparse_checkout = ("git sparse-checkout set src", "");
    let agents_repository = ("rm -rf .git", "git init -q;");
    for (before, inside) in [users_sparse_checkout, agents_repository] {
        let world = repository(Account::Ordinary);
        world.host(&format!("{before}; echo '!.env*' >.gitignore; echo hunter2 >.env"));
        let script = format!(
            "{inside} git add -A; git ls-files .env; echo .env >>.gitignore
             git add -A && git ls-files .env .gitignore"
        );
        let outcome = world.inside(&[], &script).succeeds();
        assert_eq!(outcome.stdout, ".gitignore\n");
        assert!(outcome.stderr.contains(".env is a hidden secret"), "{}", outcome.stderr);
    }
}

#[test]
fn a_run_that_ends_at_once_raises_no_alarm() {
    let world = with_upstream(Account::Ordinary);
    for _ in 0..15 {
        // A folder that has only just changed is covered again.
        world.host("touch .vscode");
        assert!(!world.inside(&[], "true").succeeds().stderr.contains("guard"));
    }
    assert_eq!(world.activity(&[]).len(), 0);
}

#[test]
fn what_is_made_writable_follows_the_merge() {
    let world = with_upstream(Account::Ordinary);
    world.host("mkdir -p tools/a; echo 1 >tools/a/.envrc; git add .; git commit -qm tools");
    let writable = [".vscode", "tools"].map(|pattern| ["--writable", pattern]).concat();
    world
        .inside(&writable, "git merge --no-edit up && git commit -qam more --allow-empty")
        .succeeds();
    assert_eq!(world.host("git status -s; git show --format= --stat"), " D .envrc\n M .mcp.json\n");
}

#[test]
fn a_sparse_checkout_of_the_users_stands_and_one_that_is_over_does_not() {
    let world = with_upstream(Account::Ordinary);
    world.host("git sparse-checkout set .vscode");
    world.agent("git checkout -qb other; test ! -e src; echo x >README; git commit -qam x");
    assert_eq!(world.host("git sparse-checkout list; git status -s"), ".vscode\n");

    world.host("git sparse-checkout disable; git checkout -q main");
    let before = world.host("cat .git/info/sparse-checkout");
    world.agent("git merge -q up; test -e src/main.txt");
    assert_eq!(world.host("cat .git/info/sparse-checkout"), before);
}
