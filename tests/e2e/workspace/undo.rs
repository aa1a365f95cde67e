//! `undo`, and what a snapshot holds.

use std::process::Stdio;
use std::time::Instant;

use super::{picture, repository};
use crate::support::{Account, World, with_input};

as_both_accounts!(
    all_comes_back_after_the_agent_deleted_everything_that_it_could,
    a_link_of_the_agents_is_never_written_through,
    what_is_too_large_is_read_only_unless_the_user_says_otherwise,
);

const GIT_STATE: &str = "git for-each-ref; cat .git/HEAD; git ls-files --stage; git stash list; git reflog; git fsck --no-dangling 2>&1";

fn all_comes_back_after_the_agent_deleted_everything_that_it_could(account: Account) {
    let world = repository(account);
    world.host(
        "git switch -qc unpushed; echo x >>README; git commit -qam unpushed; git switch -q main; echo y >>README; git stash -q
         echo '*.log' >.gitignore; echo kept >a.log; echo staged >b; git add b; echo more >>b; mkdir -m 500 empty
         ln -s nowhere link; echo hunter2 >src/.env; head -c 3M /dev/urandom >large; chmod 640 large",
    );
    let before = (picture(&world.project), world.host(GIT_STATE));
    world.inside(&[], "git branch -D unpushed; git stash clear; git reflog expire --expire=now --all; sleep 0.2; mv src gone
        chmod -R u+rwx .; rm -rf * .[!.]*; mkdir -p a/b; touch a/b/c; mkfifo pipe; chmod 0 a/b/c a/b a .");
    // The user's git then collects what nothing names any longer.
    world.program("chmod").current_dir("/").arg("700").arg(&world.project).status().unwrap();
    world.outside("git gc -q --prune=now");

    world.sandbox("undo").succeeds();
    assert_eq!((picture(&world.project), world.host(GIT_STATE)), before);
}

#[test]
fn an_undo_can_be_previewed_limited_to_paths_and_undone() {
    let world = World::new(Account::Ordinary);
    world.host("mkdir -p a/b; echo 1 | tee a/b/one a/b/two three");
    world.agent("rm -r a; echo agents >three");
    world.host("echo users >>three; echo users >four");
    let after = picture(&world.project);
    world.sandbox("undo --preview").prints("added    a/b/one").prints("deleted  four");
    assert_eq!(picture(&world.project), after);

    world.sandbox("undo a/b/one").succeeds();
    assert_eq!(world.host("find a -type f; cat three"), "a/b/one\nagents\nusers\n");
    world.sandbox("undo a/b/typo").exits(1).says("nothing has changed at");
    world.sandbox("undo ../elsewhere").exits(1).says("not in the project");
    world.sandbox("undo --redo").succeeds();
    assert_eq!(picture(&world.project), after);

    world.sandbox("undo").succeeds().says("undo --redo");
    assert_eq!(world.host("ls; cat three"), "a\nthree\n1\n");
    world.sandbox("undo").succeeds().says("Nothing has changed");
    world.sandbox("undo --redo").succeeds();
    assert_eq!(picture(&world.project), after);
}

#[test]
fn earlier_runs_can_be_reached_however_many_idle_ones_follow() {
    let world = World::new(Account::Ordinary);
    world.host("echo 1 >file");
    world.sandbox("run shell --name first -- rm file").succeeds();
    (0..25).for_each(|_| drop(world.agent("true")));
    world.sandbox("undo").says("Nothing has changed");
    world.sandbox("review first").prints("deleted  file");
    world.sandbox("undo --list").prints("first");
    world.sandbox("undo first").succeeds();
    assert!(world.has("file"));
}

#[test]
fn only_the_last_turns_can_be_taken_back() {
    let world = repository(Account::Ordinary);
    world.start_box(&[]);
    for turn in 1..=4 {
        world.judge("ls").succeeds();
        world
            .exec(&format!("echo {turn} >>turns; git add turns; git commit -qm {turn}"))
            .succeeds();
        // The last one is interrupted.
        if turn < 4 {
            with_input(&mut world.hook_command(), r#"{"hook_event_name":"stop"}"#).succeeds();
        }
    }
    world.sandbox("undo --turn 1").succeeds().says("Stopping the sandbox box");
    assert_eq!(world.host("cat turns; git log -1 --format=%s; git status --short"), "1\n2\n3\n3\n");
    world.sandbox("undo --turn 3").succeeds();
    assert_eq!(world.host("cat turns"), "1\n");
    world.sandbox("undo --turn 5").exits(1).says("the last run had 4");
}

fn a_link_of_the_agents_is_never_written_through(account: Account) {
    let world = World::new(account);
    world.host("mkdir folder ../outside; echo inside | tee folder/file file; echo outside >../outside/file");
    let before = picture(&world.project);
    world.agent("rm -r folder file; ln -s ../outside folder; ln -s ../outside/file file; ln -s ../outside new");
    world.sandbox("undo folder/file").succeeds();
    world.sandbox("undo").succeeds();
    assert_eq!(picture(&world.project), before);
    assert_eq!(world.host("cat ../outside/*"), "outside\n");
}

#[test]
fn only_ignored_build_folders_with_nothing_tracked_are_left_out() {
    let world = repository(Account::Ordinary);
    world.host(
        "mkdir target build dist cache .venv; echo 1 | tee {target,build,dist,cache,.venv}/file; echo '*' >.venv/.gitignore
         printf 'target\\ndist\\ncache\\n' >.gitignore; git add -f dist/file",
    );
    world.agent("echo 2 | tee {target,build,dist,cache,.venv}/file; echo build >>.gitignore");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host("cat {target,build,dist,cache,.venv}/file"), "2\n1\n1\n1\n2\n");
}

fn what_is_too_large_is_read_only_unless_the_user_says_otherwise(account: Account) {
    let world = World::new(account);
    world.host("mkdir -p data/sets; truncate -s 100G data/sets/huge; echo small >data/small");
    world
        .inside(&[], "echo x >data/small; echo x >>data/sets/huge")
        .exits(1)
        .says("data/sets/huge is read-only");
    world.inside(&["--writable", "huge"], "truncate -s 20M data/sets/huge").succeeds();
    world.inside(&["--undo-budget", "16M"], "rm data/sets/huge").exits(1);
    world.agent("rm data/sets/huge");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host("stat -c %s data/sets/huge"), "20971520\n");
}

#[test]
fn what_no_snapshot_holds_is_moved_back_or_set_aside_and_never_deleted() {
    let world = repository(Account::Ordinary);
    world.host("echo target >.gitignore; mkdir target; git clone -q . deps/library; truncate -s 100G deps/huge");
    world.agent("cd deps/library; git commit -q --allow-empty -m agents; cd ../..; mv deps target/hidden; touch deps; truncate -s 200G README");
    world.sandbox("undo").succeeds().says("README was too large");
    assert_eq!(world.host("git -C deps/library log --format=%s; git -C deps/library status --short; ls deps; cat README"), "first\nhuge\nlibrary\nread me\n");
    assert_eq!(world.reviewed("set_aside")[0].0, "added README");
}

#[test]
fn a_tree_too_deep_for_any_path_is_undone() {
    let world = World::new(Account::Ordinary);
    world.agent("for i in $(seq 40); do mkdir -p $(printf 'deep/%.0s' {1..50}); cd -P $(printf 'deep/%.0s' {1..50}) || break; done 2>/dev/null");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host("ls -A"), "");
}

#[test]
fn a_kill_during_undo_loses_neither_state() {
    let world = World::new(Account::Ordinary);
    let mut random = fastrand::Rng::with_seed(4);
    world.host(
        "for d in $(seq 10); do mkdir $d; for f in $(seq 30); do echo $d $f >$d/$f; done; done",
    );
    let before = picture(&world.project);
    world.agent("rm -r 1 2 3; for f in [4-7]/*; do echo changed >>$f; done; mv 8 moved");
    let after = picture(&world.project);
    let started = Instant::now();
    world.sandbox("undo").succeeds();
    let whole = started.elapsed();
    for _ in 0..10 {
        world.sandbox("undo --redo").succeeds();
        assert_eq!(picture(&world.project), after);
        let mut undo = world
            .command(&["sandbox", "undo"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.f64()));
        undo.kill().unwrap();
        undo.wait().unwrap();
        world.sandbox("undo").succeeds();
        assert_eq!(picture(&world.project), before);
    }
}

#[test]
fn a_snapshot_that_a_power_cut_damaged_is_never_restored_or_built_on() {
    let world = World::new(Account::Ordinary);
    world.host("echo 1 >file");
    world.agent("true");
    world.host("truncate -s 1 ~/.defenseclaw/store/projects/*/segments/*");
    world.sandbox("undo").exits(1).says("damaged");
    world.agent("rm file");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host("cat file"), "1\n");
}

#[test]
fn on_another_base_the_hosts_build_folders_stay_intact() {
    use crate::drivers::bases;

    let world = repository(Account::Ordinary);
    world.write(&world.home.join("base.tar"), bases::archive(&bases::glibc()));
    world.host("echo node_modules >.gitignore; mkdir node_modules; echo hosts >node_modules/a");
    let run = |script| {
        world.run(&["sandbox", "run", "shell", "--base", "../base.tar", "--", "sh", "-c", script])
    };
    assert_eq!(run("ls node_modules; echo agents >node_modules/a").succeeds().stdout, "");
    run("cat node_modules/a").prints("agents");
    assert_eq!(world.host("cat node_modules/a"), "hosts\n");
}
