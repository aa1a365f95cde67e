//! A ref is one ref, whether or not git has packed it, and other worktrees' refs are left alone.

use super::repository;
use crate::support::{Account, World};

const REFS: &str = "git for-each-ref; git stash list; git fsck --no-dangling 2>&1";

fn commit(message: &str) -> String {
    format!("git commit -q --allow-empty -m {message}")
}

#[test]
fn the_users_packing_costs_the_agent_no_commit() {
    let world = repository(Account::Ordinary);
    world.start_box(&[]);
    // It is in the way of any copy of the user's file.
    world.exec(&format!("{}; touch .git/packed-refs.lock", commit("one"))).succeeds();
    world.host("git gc -q");
    world.judge("ls").succeeds();
    world.exec(&format!("{}; rm .git/packed-refs.lock", commit("two"))).succeeds();
    assert_eq!(world.host("git log --format=%s"), "two\none\nfirst\n");

    std::thread::scope(|scope| {
        let script = format!("set -e; for i in $(seq 40); do {}; done", commit("$i"));
        let agent = scope.spawn({
            let world = &world;
            move || world.exec(&script).succeeds()
        });
        while !agent.is_finished() {
            // It may meet a lock of ours.
            world.outside("git pack-refs --all");
        }
    });
    world.sandbox("stop box").succeeds();
    assert_eq!(world.host("git rev-list --count main; git for-each-ref | wc -l"), "43\n1\n");
}

#[test]
fn random_work_on_packed_and_loose_refs_is_mirrored_and_undone_exactly() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..3 {
        let world = repository(Account::Ordinary);
        world.host("git branch a/b; git branch c; git tag -am d d; git pack-refs --all");
        let before = world.host(REFS);
        world.start_box(&[]);
        for step in 0..16 {
            let name = random.choice(["a", "a/b", "c", "d"]).unwrap();
            let scripts = [
                format!("{}; git branch -f {name}", commit(&step.to_string())),
                format!("git tag -fam {step} {name}"),
                format!("git branch -D {name}; git tag -d {name}"),
                "git pack-refs --all".into(),
            ];
            let script = random.choice(&scripts).unwrap();
            if random.bool() {
                world.exec(script)
            } else {
                world.outside(script)
            };
            world.judge("ls").succeeds();
            assert_eq!(world.exec(REFS).stdout, world.host(REFS), "after {script}");
        }
        let after = world.host(REFS);
        world.host("git pack-refs --all");
        world.sandbox("undo").succeeds();
        assert_eq!(world.host("git for-each-ref; git stash list"), before);
        world.sandbox("undo --redo").succeeds();
        assert_eq!(world.host(REFS), after);
    }
}

fn with_other_worktree() -> World {
    let world = repository(Account::Ordinary);
    world.host("git branch old; git worktree add -q ../other -b theirs; git gc -q");
    world
}

#[test]
fn another_worktrees_branch_stays_and_a_commit_on_it_is_kept_apart() {
    let world = with_other_worktree();
    world.inside(&[], "git worktree prune; git checkout theirs").exits(128).says("already");
    world.agent("git update-ref -d refs/heads/theirs; git branch -qD old; git gc -q");
    let forced = "git update-ref refs/heads/theirs $(git commit-tree -m agents HEAD^{tree})";
    world.inside(&[], forced).succeeds().says("refs/defenseclaw/");
    assert_eq!(
        world.host("git log --format=%s theirs; git log --format=%s --glob=refs/defenseclaw"),
        "first\nagents\n"
    );
    assert_eq!(world.host("git branch --format='%(refname:short)'"), "main\ntheirs\n");
}

#[test]
fn undo_takes_back_the_agents_refs_and_leaves_the_work_in_other_worktrees() {
    for in_linked in [false, true] {
        let mut world = with_other_worktree();
        let mut elsewhere = world.home.join("other");
        if in_linked {
            std::mem::swap(&mut world.project, &mut elsewhere);
        }
        // What an agent did to the stash in an earlier run does not make it the agent's for good.
        world.agent("echo x >>README; git stash -q; git stash drop -q");
        world.agent(&format!("{}; git branch -qD old; git branch new/one", commit("agents")));
        world.host(&format!(
            "cd {}; {}; git switch -qc next; git tag mine; echo z >>README; git stash -q; git gc -q",
            elsewhere.display(),
            commit("users")
        ));
        let after = world.host(REFS);

        world.sandbox("undo").succeeds().prints("refs/heads/old");
        let [main, theirs] = if in_linked { ["users", "first"] } else { ["first", "users"] };
        assert_eq!(
            world.host("git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags; git stash list | wc -l"),
            format!("main {main}\nnext users\nold first\ntheirs {theirs}\nmine users\n1\n")
        );
        world.sandbox("undo --redo").succeeds();
        assert_eq!(world.host(REFS), after);
    }
}

#[test]
fn undoing_a_pull_removes_its_refs_beside_other_worktrees() {
    let world = with_other_worktree();
    let before = world.host(REFS);
    world.on_copy("box", &format!("{}; git branch side; git tag v1", commit("agents")));
    world.sandbox("pull").succeeds().prints("side");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host(REFS), before);
}

#[test]
fn undo_leaves_a_ref_that_the_user_moved_elsewhere_after_the_agent() {
    let world = with_other_worktree();
    world.agent("echo agents >README; git stash -q; git branch begun");
    world.host(&format!(
        "cd ../other; echo mine >README; git stash -q; git switch -q begun; {}; git switch -q theirs",
        commit("users")
    ));
    let before = world.host(REFS);
    world.sandbox("undo").succeeds();
    assert_eq!(world.host(REFS), before);
}

const COLLECT: &str = "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now";

#[test]
fn what_git_collects_after_a_run_or_an_undo_comes_back() {
    let world = repository(Account::Ordinary);
    let state =
        "git for-each-ref; git stash list -p; git diff --cached; git fsck --no-dangling 2>&1";
    world.host("for n in 1 2; do echo $n >README; git stash -q; done; echo staged >s; git add s; echo later >s");
    let before = world.host(state);
    world.agent("git stash drop -q; git commit -qam agents");
    world.host(COLLECT);
    world.agent("git tag second-run");
    world.host(&format!("echo mine >m; git add m; git commit -qm mine; {COLLECT}"));
    let after = world.host(state);

    world.sandbox("undo --to 1").succeeds();
    assert_eq!(world.host(state), before);
    world.host(COLLECT);
    world.sandbox("undo --redo").succeeds();
    assert_eq!(world.host(state), after);
}

#[test]
fn no_undo_points_a_ref_at_a_commit_that_is_gone() {
    let world = repository(Account::Ordinary);
    world.host("git branch doomed $(git commit-tree -m doomed HEAD^{tree})");
    world.agent("touch new");
    world.host(&format!("git branch -qD doomed; {COLLECT}"));
    world.sandbox("undo").exits(1).says("refs/heads/doomed").says("undo .");
    assert!(world.has("new"));
    world.sandbox("undo .").succeeds();
    assert_eq!(world.host("git status -s; git fsck 2>&1"), "");
}
