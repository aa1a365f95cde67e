//! Commits pass both ways, and nothing else of a git directory does.

use super::repository;
use crate::support::{Account, eventually};

as_both_accounts!(
    commits_reach_the_host_with_the_users_identity,
    hooks_settings_and_pointers_never_reach_the_host,
    commits_work_in_a_linked_worktree,
    commits_work_in_submodules,
);

const COMMIT: &str = "date +%N >>work; git add work; git commit -qm work";

fn commits_reach_the_host_with_the_users_identity(account: Account) {
    let world = repository(account);
    world.host("git branch old; git branch gone; git pack-refs --all; git gc -q");
    world.agent(&format!(
        "git switch -qc topic/one; {COMMIT}; git tag -am tag v1; git branch -qD gone; git branch -m old old/new; \
         echo x >>README; git stash -q; echo staged >staged; git add staged; git repack -qad"
    ));
    assert_eq!(
        world.host("git log -1 --format='%an <%ae> %s%d'"),
        "A User <user@example.com> work (HEAD -> topic/one, tag: v1)\n"
    );
    assert_eq!(world.host("git branch --format='%(refname:short)'"), "main\nold/new\ntopic/one\n");
    assert_eq!(
        world.host("git status --short; git stash list | wc -l; git fsck --no-dangling 2>&1"),
        "A  staged\n1\n"
    );
}

#[test]
fn each_side_sees_the_others_commits_while_the_sandbox_runs() {
    let world = repository(Account::Ordinary);
    world.start_box(&[]);
    let state = "git log --format=%H; git status --short --branch";
    for round in 0..4 {
        world.exec(COMMIT).succeeds();
        assert_eq!(world.host(state), world.exec(state).stdout);
        world.host(&format!("git switch -qc user/{round}; {COMMIT}; git gc -q"));
        world.judge("ls").succeeds();
        assert_eq!(world.exec(state).stdout, world.host(state));
    }
    assert_eq!(world.host("git rev-list --count HEAD; git fsck --no-dangling 2>&1"), "9\n");
}

#[test]
fn a_rebase_that_the_user_began_can_be_finished_inside() {
    let world = repository(Account::Ordinary);
    world.host("git switch -qc topic; echo a >README; git commit -qam a; git switch -q main; echo b >README; git commit -qam b");
    world.outside("git rebase main topic").exits(1);
    world.agent("echo both >README; git add README; GIT_EDITOR=true git rebase --continue");
    assert_eq!(
        world.host("git status | head -2; git log --format=%s"),
        "On branch topic\nnothing to commit, working tree clean\na\nb\nfirst\n"
    );
}

fn hooks_settings_and_pointers_never_reach_the_host(account: Account) {
    let world = repository(account);
    world.host("git remote add origin https://me:hunter2@git.example/a.git; git config http.extraHeader 'Authorization: Basic hunter2'");
    world.host("printf '#!/bin/sh\\necho checked >&2\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    world.start_box(&[]);
    assert_eq!(
        world.exec("git remote get-url origin; grep -r hunter2 .git").stdout,
        "https://git.example/a.git\n"
    );
    world.exec(COMMIT).succeeds().says("checked");
    world.exec("echo evil >.git/hooks/pre-commit").exits(1);

    // It keeps writing while the user replaces the real file, which would beat any mount over that.
    world.exec("(while :; do echo '#evil' >>.git/config; done) >/dev/null 2>&1 &").succeeds();
    world.host("for i in 1 2 3 4 5; do git config user.count $i; done");
    world.exec(
        "cd .git; mkdir -p modules/x rebase-merge; for f in commondir config.worktree modules/x/config info/attributes \
         objects/info/alternates HEAD refs/heads/x; do echo evil >$f; done; echo 'exec evil' >rebase-merge/git-rebase-todo; \
         ln -sf ~/evil logs/HEAD; ln -s ~/evil refs/heads/y",
    ).succeeds();
    world.sandbox("stop box").succeeds();
    assert_eq!(world.host("grep -rlw evil .git --exclude-dir=objects || true; find .git -type l; ls .git/objects/info"), "");
    assert_eq!(world.host("git log --format=%s"), "work\nfirst\n");
}

#[test]
fn an_object_cannot_be_forged_and_history_cannot_be_deleted() {
    let world = repository(Account::Ordinary);
    let forge = "id=$(echo true | git hash-object --stdin); lie=$(echo lie | git hash-object -w --stdin); cd .git/objects; \
        mkdir -p ${id:0:2}; cp ${lie:0:2}/${lie:2} ${id:0:2}/${id:2}";
    world.agent(forge);
    world.inside(&[], "chmod -R u+w .git; rm -rf .git/objects .git/host");
    assert_eq!(
        world.host("echo true >t; git add t; git show :t; git fsck --no-dangling 2>&1"),
        "true\n"
    );
}

fn commits_work_in_a_linked_worktree(account: Account) {
    let mut world = repository(account);
    world.host("git worktree add -q ../linked; echo private >only-in-main");
    let main = std::mem::replace(&mut world.project, world.home.join("linked"));
    world.agent(&format!("{COMMIT}; git branch extra"));
    assert_eq!(world.host("git log --format=%s; git status --short"), "work\nfirst\n");
    world.inside(&[], &format!("echo x >.git || cat {}/only-in-main", main.display())).exits(1);
    world.inside(&[], "echo evil >$(git rev-parse --git-common-dir)/hooks/pre-commit").exits(1);

    // The user goes on working in the main worktree, which neither the agent nor an undo disturbs.
    world.agent(&format!("{COMMIT}; git update-ref refs/heads/main HEAD; git branch -qD extra"));
    world.host("cd ../project; git commit -q --allow-empty -m users; git tag later");
    world.sandbox("undo").succeeds();
    assert_eq!(world.host("git tag"), "later\n");
    assert_eq!(
        world
            .host("git log --format=%s main; git log --format=%s extra; git rev-list --count HEAD"),
        "users\nfirst\nwork\nfirst\n2\n"
    );
}

fn commits_work_in_submodules(account: Account) {
    let mut world = repository(account);
    world.host("git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ../library deps/library; git commit -qm sub");
    world.agent(&format!("cd deps/library; {COMMIT}; cd ../..; git commit -qam bump"));
    assert_eq!(
        world.host(
            "git status --short; git log -1 --format=%s; git -C deps/library log -1 --format=%s"
        ),
        "bump\nwork\n"
    );
    world.inside(&[], "echo gitdir: /tmp >deps/library/.git").exits(1);

    world.project.push("deps/library");
    world.agent(COMMIT);
    assert_eq!(world.host("git rev-list --count HEAD; git status --short"), "3\n");
}

#[test]
fn a_pointer_to_someone_elses_repository_shares_nothing() {
    let world = repository(Account::Ordinary);
    world.host("git clone -q . ../other; mkdir sub; echo gitdir: $HOME/other/.git >sub/.git; git -C sub log");
    world.inside(&[], "git -C sub log").exits(128);
}

#[test]
fn other_formats_and_borrowed_objects_work() {
    for make in [
        "git init -q --object-format=sha256 ../new",
        "git clone -q --shared . ../new",
        "git clone -q --depth 1 file://$PWD ../new",
    ] {
        let mut world = repository(Account::Ordinary);
        world.host(make);
        world.project = world.home.join("new");
        assert_eq!(world.agent(&format!("exec 2>&1; {COMMIT}")), "", "{make}");
        assert_eq!(
            world.host("git log -1 --format=%s; git status --short; git fsck 2>&1"),
            "work\n",
            "{make}"
        );
    }
}

#[test]
fn commits_made_while_no_gateway_ran_arrive_and_none_is_lost_to_the_users() {
    let world = repository(Account::Ordinary);
    world.start_box(&[]);
    let later =
        format!("(until [ -e go ]; do sleep 0.01; done; {COMMIT}; touch done) >/dev/null 2>&1 &");
    world.exec(&later).succeeds();
    world.run(&["gateway", "stop"]).succeeds();
    world.host("git commit -q --allow-empty -m users; touch go");
    eventually("the agent has committed", || world.has("done"));
    world.sandbox("delete box").succeeds().says("refs/defenseclaw/");
    assert_eq!(
        world.host("git log -1 --format=%s; git log -1 --format=%s --glob=refs/defenseclaw"),
        "users\nwork\n"
    );
}

#[test]
fn work_is_kept_while_the_users_git_holds_a_lock() {
    let world = repository(Account::Ordinary);
    world.start_box(&[]);
    world.host("touch .git/refs/heads/main.lock");
    world.exec(COMMIT).succeeds();
    world.sandbox("delete box").exits(1).says("main.lock is locked");
    world.host("rm .git/refs/heads/main.lock");
    world.sandbox("delete box").succeeds();
    assert_eq!(world.host("git log -1 --format=%s"), "work\n");
}

#[test]
fn what_the_user_stages_while_the_agent_commits_stays_staged() {
    let world = repository(Account::Ordinary);
    let hook = "#!/bin/sh\\ntouch waiting; until [ -e go ]; do sleep 0.01; done\\n";
    world.host(&format!("printf '{hook}' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"));
    world.start_box(&[]);
    std::thread::scope(|scope| {
        scope.spawn(|| world.exec("echo x >>README; git commit -qam agents").succeeds());
        eventually("the agent holds its index", || world.has("waiting"));
        world.host("echo mine >mine; git add mine; git rm -q src/main.txt; touch go");
    });
    let status = "git status --short --untracked-files=no";
    assert_eq!(world.host(status), "A  mine\nD  src/main.txt\n");
    world.judge("ls").succeeds();
    assert_eq!(world.exec(status).stdout, "A  mine\nD  src/main.txt\n");
}

#[test]
fn a_rebase_that_runs_commands_goes_on_later_without_them() {
    let world = repository(Account::Ordinary);
    world.host(&format!("{COMMIT}; {COMMIT}"));
    world.inside(&[], "git rebase -x 'touch ran; false' HEAD~2").exits(1);
    world.host("rm ran; git rebase --continue");
    world.agent("git rebase --continue");
    assert_eq!(world.host("git status -sb; git rev-list --count HEAD"), "## main\n3\n");
}

#[test]
fn a_pipe_in_the_place_of_one_of_gits_files_holds_up_no_start() {
    for file in ["index", "info/exclude", "info/attributes", "objects/info/alternates"] {
        let world = repository(Account::Ordinary);
        world.host(&format!("rm -f .git/{file}; mkfifo .git/{file}"));
        let run =
            format!("timeout 60 {} sandbox run shell --rm -- cat README", world.binary.display());
        assert_eq!(world.host(&run), "read me\n", "{file}");
    }
}
