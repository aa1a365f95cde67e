//! Secrets are hidden, at the start and as the user saves them, and hiding damages nothing.

use super::repository;
use crate::support::{Account, World, eventually};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7hunter2\n-----END PRIVATE KEY-----\n";

as_both_accounts!(
    secrets_are_hidden_at_any_depth,
    an_agents_commit_holds_no_blanked_or_deleted_secret,
    what_the_user_saves_during_a_run_is_hidden_before_the_next_call,
    a_context_folders_secrets_are_hidden_too,
);

fn secrets_are_hidden_at_any_depth(account: Account) {
    let world = repository(account);
    world.host("mkdir tests; echo fixture >tests/.env; git add .; git commit -qm fixture");
    let secrets = [
        ".env",
        "a/b c/.env.local",
        "deploy/.aws/config",
        "a/ID_RSA",
        "infra/prod.tfvars",
        "settings/live",
    ];
    secrets.iter().for_each(|name| world.write(&world.project.join(name), "hunter2"));
    world.write(&world.project.join("server.pem"), KEY);
    world.write(&world.project.join(".npmrc"), "//registry.example/:_authToken=hunter2hunter2\n");
    world.host(
        "echo template >.env.example; echo certificate >ca.pem; ln -s settings/live .env.live",
    );
    let search = "grep -Rl hunter2 . 2>/dev/null | wc -l";
    assert_eq!(world.host(search), "9\n");

    assert_eq!(world.agent(search), "0\n");
    assert_eq!(
        world.agent("cat tests/.env .env.example ca.pem"),
        "fixture\ntemplate\ncertificate\n"
    );
    world.inside(&[], "echo x >.env || rm -f .env || mv .env x || ln .env y").exits(1);
    world.inside(&["--unmask", "*.tfvars", "--unmask", "./.env"], search).prints("2\n");
    world.sandbox("run shell -- true").succeeds().says("Hidden from it: .env, .npmrc");
    assert_eq!(world.host(search), "9\n");
}

fn an_agents_commit_holds_no_blanked_or_deleted_secret(account: Account) {
    let world = repository(account);
    world.host("echo KEY=placeholder >app.env; git add .; git commit -qm settings");
    world
        .host("echo KEY=hunter2 >app.env; mkdir 'o[d]d *'; echo hunter2 | tee .env 'o[d]d */.env'");
    for mode in ["", " --copy"] {
        let script = "cat app.env; date +%N >>work; git add -A; git commit -qm work; git show --name-only --format=";
        let run = world.run(
            &[
                &format!("sandbox run shell{mode} -- sh -c").split(' ').collect::<Vec<_>>()[..],
                &[script],
            ]
            .concat(),
        );
        assert_eq!(run.succeeds().stdout, "KEY=placeholder\nwork\n");
    }
    world.sandbox("pull").succeeds();
    assert_eq!(
        world.host("git show HEAD:app.env; cat app.env .env"),
        "KEY=placeholder\nKEY=hunter2\nhunter2\n"
    );
}

fn what_the_user_saves_during_a_run_is_hidden_before_the_next_call(account: Account) {
    let world = repository(account);
    world.host("echo old >.env");
    world.start_box(&[]);
    let search = "grep -rl -e hunter2 . | wc -l";
    let saves = [
        "echo hunter2 >.env.tmp~ && mv .env.tmp~ .env",
        "echo hunter2 >>.env",
        "mkdir -p new/deep && echo hunter2 >new/deep/.env.local",
        "mkdir ../made && echo hunter2 >../made/id_rsa && mv ../made .",
        "rm .env; echo hunter2 >.env",
    ];
    for save in saves {
        world.host(save);
        world.judge("ls").succeeds();
        assert_eq!(world.exec(search).stdout, "0\n", "after {save}");
    }
    world.write(&world.project.join("late.pem"), KEY);
    eventually("it is hidden with no call", || world.exec(search).stdout == "0\n");
    world.exec("mv new renamed && git add -A && git status --short").succeeds();
    assert_eq!(world.exec("git add -A; git status --short").stdout, "");
    assert_eq!(world.host(search), "4\n");
}

#[test]
fn a_secret_saved_while_no_gateway_ran_is_hidden_by_the_next() {
    let world = World::new(Account::Ordinary);
    let token = "_authToken=hunter2hunter2hunter2";
    // Long enough for the start to trust the folders' times.
    world.host("mkdir -p a/b/c d e/f g; touch d/.npmrc g/live; mkdir -p ~/other/f; echo hunter2 >~/other/f/.env; sleep 0.1");
    world.start_box(&[]);
    world.run(&["gateway", "stop"]).succeeds();
    world.host(&format!(
        "echo hunter2 | tee .env a/b/c/.env g/live; echo {token} >d/.npmrc; ln -s g/live .env.local
         rm -r e; mv ~/other e"
    ));
    world.judge("ls").succeeds();
    let search = "grep -rl hunter2 . | wc -l";
    assert_eq!((world.host(search), world.exec(search).stdout), ("5\n".into(), "0\n".into()));
}

#[test]
fn a_secret_stays_hidden_in_later_runs_wherever_the_agent_has_moved_its_folder() {
    let world = repository(Account::Ordinary);
    world.host("echo target >.gitignore; mkdir .aws a b; echo hunter2 | tee .aws/config a/.env b/live; ln -s b/live .env");
    world.agent("mv .aws plain; mkdir target; mv a target; rm .env");
    let search = "grep -rl hunter2 . | wc -l";
    assert_eq!(world.host(search), "3\n");
    for flags in [&[][..], &[], &["--copy"]] {
        world.inside(flags, search).prints("0\n");
    }
    world.inside(&["--unmask", "plain"], search).prints("1\n");
}

#[test]
fn the_agents_own_secret_is_visible_until_the_user_fills_it_in() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    world.exec("echo KEY= >.env; echo MORE= >>.env; cp .env draft").succeeds();
    // Onto a file that is there, it opens without asking to create.
    world.exec("cp draft .env").succeeds();
    world.judge("ls").succeeds();
    world.exec("cat .env").prints("KEY=\nMORE=\n");
    world.host("echo KEY=hunter2 >.env");
    world.judge("ls").succeeds();
    assert_eq!(world.exec("cat .env").succeeds().stdout, "");
}

fn a_context_folders_secrets_are_hidden_too(account: Account) {
    let world = World::new(account);
    world.host("git init -q ../library; cd ../library; echo code >a.c; echo hunter2 >.env; git remote add origin https://me:hunter2@git.example/x");
    let search = "cat ../library/a.c; grep -rl hunter2 ../library | wc -l";
    assert_eq!(world.host(search), "code\n2\n");
    world.inside(&["--context", "../library"], search).prints("code\n0\n");
}

#[test]
fn no_commit_takes_a_cover_for_the_file_after_the_index_has_changed() {
    let world = repository(Account::Ordinary);
    world.host("echo 1 >app.env; git add .; git commit -qm one; git switch -qc other; echo 22 >app.env; git commit -qam two");
    world.host("git switch -q main; echo hunter2 | tee app.env .env");
    world.start_box(&[]);
    world.host("git add .env");
    world.judge("ls").succeeds();
    world.exec("git checkout -q other; echo x >>README; git commit -qam work").succeeds();
    assert_eq!(world.host("git show HEAD:.env HEAD:app.env"), "hunter2\n22\n");
}

#[test]
fn no_chain_of_links_through_the_project_chooses_a_context_folder() {
    let world = World::new(Account::Ordinary);
    world.host("mkdir ../private; ln -s project/docs ../docs");
    world.agent("ln -s ../private docs");
    world.inside(&["--context", "../docs"], "true").exits(1).says("is now a link");
    world.inside(&["--context", "../private"], "true").succeeds();
}

#[test]
fn what_the_user_saves_in_a_folder_that_the_agent_has_just_moved_is_the_users() {
    let world = repository(Account::Ordinary);
    world.host("echo old >src/.env.old; mkdir .aws; echo old >.aws/config");
    world.start_box(&[]);
    world.exec("mv src lib; mv .aws plain").succeeds();
    world.host(
        "sed -i s/old/hunter2/ lib/.env.old plain/config; mkdir lib/new
         echo hunter2 | tee lib/.env lib/new/.env; echo mine >lib/.envrc",
    );
    world.judge("ls").succeeds();
    let search = "cat lib/.envrc; grep -rl hunter2 . | wc -l";
    assert_eq!(world.host(search), "mine\n4\n");
    assert_eq!(world.exec(search).stdout, "mine\n0\n");
}

#[test]
fn a_known_secret_stays_hidden_when_an_editor_replaces_it() {
    let world = World::new(Account::Ordinary);
    world.host("mkdir .aws; echo hunter2 >.aws/config");
    world.agent("mv .aws plain");
    let save = "sed -i s/hunter/hunter2/ plain/config";
    world.host(save);
    world.start_box(&[]);
    assert_eq!(world.exec("cat plain/config").succeeds().stdout, "");
    world.host(save);
    world.judge("ls").succeeds();
    assert_eq!(world.exec("cat plain/config").succeeds().stdout, "");
}

#[test]
fn a_known_secret_that_was_away_for_a_run_is_hidden_when_it_is_back() {
    let world = repository(Account::Ordinary);
    world.host("mkdir .aws; echo hunter2 >.aws/config");
    world.agent("mv .aws plain");
    world.host("git stash -qu");
    world.agent("true");
    assert_eq!(world.host("git stash pop -q >&2; cat plain/config"), "hunter2\n");
    assert_eq!(world.agent("cat plain/config"), "");
}
