//! What is particular to the docker driver.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::bases;
use super::engine::{DOCKER, Engine, PODMAN};
use super::subject::{Setting, Subject};
use crate::support::archive::sha256;
use crate::support::{Account, Run, eventually, skip, with_input};

as_both_accounts!(the_container_is_locked_down_and_its_files_are_the_users);

fn the_container_is_locked_down_and_its_files_are_the_users(account: Account) {
    let Some(subject) = Subject::with_account(Setting::Docker, account) else { return };
    subject.start_box(&[]);
    let described = subject.docker(&format!("inspect defenseclaw-{}", subject.box_id())).json();
    let limits = &described[0]["HostConfig"];
    assert_eq!((&limits["NetworkMode"], &limits["CapDrop"]), (&json!("none"), &json!(["ALL"])));
    assert_eq!((&limits["ReadonlyRootfs"], &limits["PidsLimit"]), (&json!(true), &json!(4096)));

    subject.exec("echo made > made; chmod u+s made");
    let [made, project] = ["made", "."].map(|it| subject.project.join(it).metadata().unwrap());
    assert_eq!((made.uid(), made.gid()), (project.uid(), project.gid()));
    assert!(made.uid() != 0 || made.mode() & 0o4000 == 0, "a way to root");
    what_appears_in_a_run_is_covered(&subject);
}

pub fn what_appears_in_a_run_is_covered(subject: &Subject) {
    // An editor saves by renaming, which takes a mount away.
    for save in ["echo first > .env", "echo second > next; mv next .env"] {
        subject.outside(&format!("{save}; echo seen > plain")).succeeds();
        subject.judge("ls").succeeds();
        assert_eq!(subject.exec("cat .env plain").succeeds().stdout, "seen\n");
    }
    subject.exec("echo mine > .env").says("Read-only");
    subject.exec("mkdir .vscode && echo mine > .vscode/tasks.json && cat .vscode/*").prints("mine");
    assert_eq!(subject.outside("cat .env; ls .vscode").stdout, "second\n");
}

#[test]
fn an_export_loads_and_is_then_not_loaded_again() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    // An image that no other test has.
    subject
        .override_manifest("shell", &json!({ "files": { "/etc/greeting": "from the archive" } }));
    subject.sandbox(&format!("image build shell {}", subject.flags()[1])).succeeds();
    let archive =
        subject.command(&["sandbox", "image", "export", "shell"]).output().unwrap().stdout;
    let loaded = with_input(subject.program("docker").arg("load"), archive).succeeds().stdout;
    let name = loaded.lines().find_map(|line| line.strip_prefix("Loaded image: ")).unwrap();
    subject.docker(&format!("run --rm --network=none {name} id")).prints("uid=1000(sandbox)");

    let run = subject.inside("cat /etc/greeting").succeeds().prints("from the archive");
    assert!(!run.stderr.contains("loading"), "{run:#?}");
}

#[test]
fn a_link_is_covered_and_not_followed() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    subject.outside("echo private > ../tasks && ln -s ../tasks .envrc").succeeds();
    subject.outside("cat .envrc").prints("private");
    assert_eq!(subject.inside("cat .envrc; rm .envrc").exits(1).stdout, "");
    assert!(subject.project.join(".envrc").is_symlink());
}

#[test]
fn teardown_takes_our_images_out_of_the_engine() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    // An image that no other test has.
    subject.override_manifest("shell", &json!({ "files": { "/etc/greeting": "to be removed" } }));
    subject.inside("true").succeeds();
    let planned = subject.sandbox("teardown --dry-run --json").json();
    let listing = format!("images --quiet {}", planned["images"][0]["image"].as_str().unwrap());
    assert_ne!(subject.docker(&listing).stdout, "");

    let mut teardown = subject.command(&["sandbox", "teardown", "-y"]);
    teardown.env("DOCKER_HOST", "unix:///elsewhere").run().succeeds().prints("Removed localhost/");
    assert_eq!(subject.docker(&listing).stdout, "");
}

#[test]
fn a_local_engine_works_on_a_copy_too() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    subject.start_box(&["--copy", "--memory=256M"]);
    subject.exec("echo made > made").succeeds();
    assert!(!subject.project.join("made").exists());
    subject.sandbox("pull box -y").succeeds();
    assert!(subject.project.join("made").exists());
    subject.exec("head -c 300m /dev/zero | tail -n1 > /dev/null").exits(137);
}

#[test]
fn the_same_guest_runs_on_musl() {
    for setting in [Setting::Native, Setting::Docker] {
        let Some(subject) = Subject::new(setting) else { return };
        subject.write(&subject.base(), bases::archive(&bases::musl()));
        let hook = format!(
            "echo '{}' | defenseclaw-hook --connector kiro",
            subject.shell_payload("preToolUse", "ls")
        );
        let script =
            format!("{} 2>&1; find /lib* -name 'libc.so*' | wc -l; {hook}", bases::musl_loader());
        subject.inside(&script).succeeds().prints("musl libc").prints("\n0\n");
        subject.assert_logged("call", "ls", "allow");
    }
}

#[test]
fn the_engine_of_the_current_context_is_used_and_kept() {
    let Some(mut subject) = Subject::new(Setting::Docker) else { return };
    let context = json!({ "Name": "mine", "Endpoints": { "docker": { "Host": DOCKER.host() } } });
    let file = format!(".docker/contexts/meta/{}/meta.json", sha256("mine"));
    subject.write(&subject.home.join(file), context.to_string());
    subject.write(&subject.home.join(".docker/config.json"), r#"{"currentContext": "mine"}"#);
    subject.world.set_env("DOCKER_HOST", "");
    subject.start_box(&[]);

    let elsewhere = format!("unix://{}/absent", subject.home.display());
    subject.world.set_env("DOCKER_HOST", elsewhere);
    subject.sandbox("stop box").succeeds();
    subject.sandbox(&format!("run shell --name box -d {}", subject.flags()[1])).succeeds();
    subject.inside("true").exits(1).says("cannot reach the Docker engine").says("systemctl");
}

#[test]
fn a_sandbox_on_another_engine_is_taken_up_only_by_name() {
    let Some(mut subject) = Subject::new(Setting::RemoteDocker) else { return };
    let run = format!("run shell --copy {} -- true", subject.flags().join(" "));
    subject.sandbox(&run).succeeds().says("New sandbox");
    subject.world.set_env("DOCKER_HOST", DOCKER.host());
    for _ in 0..2 {
        subject.sandbox(&run).succeeds();
        assert_eq!(subject.listing().len(), 2);
    }
}

#[test]
fn a_killed_relay_leaves_a_sandbox_that_starts_again() {
    let Some(subject) = Subject::new(Setting::RemoteDocker) else { return };
    subject.start_box(&[]);
    subject.exec("echo kept > ~/file").succeeds();
    subject.kill_helper("relay");
    eventually("it counts as stopped", || subject.listing() == ["box stopped"]);
    subject.sandbox("start box").succeeds();
    subject.exec("cat ~/file").prints("kept");

    let container = format!("defenseclaw-{}", subject.box_id());
    subject.docker(&format!("kill {container}"));
    eventually("it counts as stopped", || subject.listing() == ["box stopped"]);
    subject.sandbox("run shell --name box --driver native").exits(1).says("uses the docker driver");
    subject.sandbox("delete box --force").succeeds();
    assert!(!subject.docker("volume ls").stdout.contains(&container));
}

#[test]
fn podmans_socket_serves_too() {
    if !std::path::Path::new("/usr/bin/podman").exists() {
        return skip("podman is not installed");
    }
    let Some(mut subject) = Subject::new(Setting::Docker) else { return };
    let podman = Engine::start(PODMAN);
    subject.world.set_env("DOCKER_HOST", podman.host());
    subject.start_box(&[]);
    subject.judge("ls").succeeds();
    subject.exec("touch made; cat /proc/self/status").prints("CapEff:\t0000000000000000");
    assert_eq!(
        subject.project.join("made").metadata().unwrap().uid(),
        subject.project.metadata().unwrap().uid()
    );
    what_appears_in_a_run_is_covered(&subject);
    subject.sandbox("delete box --force").succeeds();
    assert_eq!(subject.docker("ps -aq").stdout, "");
}

#[test]
fn stored_placements_lead_to_their_container() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    subject.start_box(&[]);
    let file = subject.box_folder().join("placement.json");
    let particulars = [(super::engine::DOCKER.host(), "@ENGINE@"), (subject.box_id(), "@ID@")];
    let general =
        particulars.iter().fold(std::fs::read_to_string(&file).unwrap(), |text, (value, mark)| {
            text.replace(value, mark)
        });
    subject.write(&subject.home.join("general"), general);
    crate::stored::keep("placement.json", &subject.home.join("general"));
    subject.sandbox("delete box").succeeds();

    for fixture in crate::stored::fixtures("placement.json") {
        subject.start_box(&[]);
        let (text, id) = (std::fs::read_to_string(fixture).unwrap(), subject.box_id());
        subject.write(&file, text.replace("@ENGINE@", &particulars[0].0).replace("@ID@", &id));
        subject.sandbox("delete box").succeeds();
        assert!(!subject.docker("ps --all --no-trunc").stdout.contains(&id));
    }

    let loaded = subject.state.join("store/loaded").read_dir().unwrap().next().unwrap().unwrap();
    let (loaded, engine) = (loaded.path(), &particulars[0].0);
    subject.write(&loaded, std::fs::read_to_string(&loaded).unwrap().replace(engine, "@ENGINE@"));
    crate::stored::keep("loaded.json", &loaded);
    for fixture in crate::stored::fixtures("loaded.json") {
        let text = std::fs::read_to_string(fixture).unwrap();
        subject.write(&loaded, text.replace("@ENGINE@", engine));
        let planned = subject.sandbox("teardown --dry-run --json").json();
        assert!(text.contains(planned["images"][0]["image"].as_str().unwrap()));
    }
}
