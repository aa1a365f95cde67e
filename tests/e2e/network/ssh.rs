//! git over ssh, against OpenSSH's own server.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use super::lab::{self, Daemon, Squid};
use super::site::{Site, reply};
use super::tools::push_and_clone;
use crate::support::{World, eventually};

const URL: &str = "me@git.test:project.git";

/// The user has a key, and an account with a repository at `git.test`.
pub fn git_host(world: &World) -> Daemon {
    let (id, home) = (world.home.metadata().unwrap().uid(), world.home.display());
    let accounts = std::fs::read_to_string("/etc/passwd").unwrap();
    std::fs::write("/etc/passwd", format!("{accounts}me:*:{id}:{id}::{home}:/bin/sh\n")).unwrap();
    let script = "cd; git init -q --bare project.git; mkdir -m 700 .ssh
        for key in .ssh/id_ed25519 host; do ssh-keygen -qt ed25519 -N '' -f $key; done
        cp .ssh/id_ed25519.pub .ssh/authorized_keys; echo git.test $(cat host.pub) > .ssh/known_hosts";
    world.outside(script).succeeds();
    let mut server = Command::new("/usr/sbin/sshd");
    server.args(["-D", "-f", "/dev/null", "-oPidFile=none", "-oAcceptEnv=GIT_PROTOCOL", "-h"]);
    Daemon::start(server.arg(world.home.join("host")), 22)
}

#[test]
fn git_fetches_and_pushes_once_granted_with_no_key_inside() {
    let Some(world) = lab::enter() else { return };
    let _server = git_host(&world);
    world.start_box(&["--allow=git.test:22"]);
    world.exec(&format!("git ls-remote {URL}")).exits(128).says("`--ssh git.test:22`");
    world.sandbox("approve box 1").succeeds();
    world.exec(&format!("git ls-remote {URL}")).succeeds();
    world.sandbox("delete box").succeeds();

    world.start_box(&["--ssh=git.test"]);
    world.exec(&push_and_clone(URL)).succeeds().prints("from git");
    world.outside("git -C ~/project.git show main:file").prints("from git");
    world.exec("git ls-remote me@git.test:absent").says("does not appear to be a git repository");
    world.exec("git ls-remote me@other.test:project.git").says("`--ssh other.test:22`");
    world.exec("$GIT_SSH_COMMAND me@git.test 'touch ran'").exits(255).says("other than a git");
    assert!(!world.home.join("ran").exists());
    world.outside("ssh me@git.test 'touch ran'").succeeds();
    assert_eq!(world.files_with("PRIVATE KEY"), [""; 0]);
    assert!(!world.exec("env").stdout.contains("SSH_AUTH_SOCK"));

    world.sandbox("policy block git.test").succeeds();
    world.exec(&format!("git ls-remote {URL}")).exits(128).says("source: user");
}

#[test]
fn git_over_ssh_uses_the_users_agent_and_goes_through_squid() {
    let Some(world) = lab::enter() else { return };
    let (_server, squid) = (git_host(&world), Squid::start());
    let (binary, url) = (world.binary.display(), Squid::URL);
    world.write(&world.project.join("push"), push_and_clone(URL));
    let script = format!(
        "ssh-add ~/.ssh/id_ed25519; rm ~/.ssh/id_ed25519
        HTTPS_PROXY={url} {binary} sandbox run shell --rm --ssh git.test -- bash push"
    );
    world.write(&world.home.join("session"), script);
    world.outside("ssh-agent sh ~/session").succeeds().prints("from git");
    eventually("squid logs the tunnel", || squid.has_served("CONNECT git.test:22"));
}

#[test]
fn git_over_ssh_takes_a_proxy_behind_tls_and_says_when_it_has_to_go_directly() {
    let Some(world) = lab::enter() else { return };
    let unwilling = Site::new(|_| reply(403, ""));
    let (_server, squid) = (git_host(&world), Squid::encrypted(&unwilling));
    std::fs::write("/run/root.pem", &unwilling.root).unwrap();
    let list = |proxy: &str| {
        let env = [("HTTPS_PROXY", proxy), ("CURL_CA_BUNDLE", "/run/root.pem")];
        world.start_box_with(&env, &["--ssh=git.test"]);
        let run = world.exec(&format!("git ls-remote {URL}")).succeeds();
        world.sandbox("stop box").succeeds();
        run
    };
    assert_eq!(list(Squid::TLS_URL).stderr, "");
    eventually("squid logs the tunnel", || squid.has_served("CONNECT git.test:22"));
    list(&format!("http://127.0.0.1:{}", unwilling.listen("127.0.0.1:0")))
        .says("it answered 403; connecting directly");
}
