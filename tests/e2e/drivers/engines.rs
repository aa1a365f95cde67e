//! Docker as users also have it: rootless, and on another machine. Each needs an account, so a lab.

use std::os::unix::fs::MetadataExt;

use super::conformance;
use super::docker::what_appears_in_a_run_is_covered;
use super::engine::Engine;
use super::subject::{Setting, Subject};
use crate::network::{lab, ssh};
use crate::support::{eventually, skip};

const DOCKERD: &str = "dockerd --config-file daemon.json --host unix://$PWD/socket --bridge none \
    --data-root $PWD/data --exec-root $PWD/run --pidfile $PWD/pid --iptables=false";
const CERTIFICATES: &str =
    "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    $new -subj /CN=ca -keyout ca.key -out ca.pem
    $new -subj /CN=both -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:git.test";

fn in_lab(setting: Setting) -> Option<Subject> {
    lab::enter()?;
    Subject::without_engine(setting)
}

#[test]
fn a_rootless_engine_conforms() {
    if !std::path::Path::new("/usr/bin/rootlesskit").exists() {
        return skip("rootlesskit is not installed");
    }
    let Some(mut subject) = in_lab(Setting::Docker) else { return };
    let id = subject.home.metadata().unwrap().uid();
    let engine = Engine::start(&format!(
        "echo me:*:{id}:{id}::/:/bin/sh >> /etc/passwd; echo me:200000:65536 | tee /etc/subuid /etc/subgid
         echo {{}} > daemon.json; chown {id} .; export XDG_RUNTIME_DIR=$PWD
         exec setpriv --reuid {id} --regid {id} --clear-groups rootlesskit --state-dir $PWD/kit \
         --copy-up /run --propagation rslave unshare --net {DOCKERD}"
    ));
    subject.world.set_env("DOCKER_HOST", engine.host());
    subject.docker("info").prints("rootless");

    conformance::from_start_to_deletion(&subject);
    subject.start_box(&[]);
    subject.exec("id -u; touch made").prints("0\n");
    assert_eq!(subject.project.join("made").metadata().unwrap().uid(), id);
    what_appears_in_a_run_is_covered(&subject);
}

#[test]
fn an_engine_is_reached_by_tls_and_by_ssh() {
    let Some(mut subject) = in_lab(Setting::RemoteDocker) else { return };
    let _server = ssh::git_host(&subject);
    subject.outside(&format!("mkdir ~/.docker ~/other; cd ~/.docker; {CERTIFICATES}")).succeeds();
    subject.outside(&format!("cd ~/other; {CERTIFICATES}")).succeeds();
    let keys = subject.home.join(".docker").display().to_string();
    let _engine = Engine::start(&format!(
        "echo {{}} > daemon.json; ln -s $PWD/socket /run/docker.sock
         exec {DOCKERD} --host tcp://0.0.0.0:2376 --tlsverify --tlscacert {keys}/ca.pem \
         --tlscert {keys}/cert.pem --tlskey {keys}/key.pem"
    ));

    subject.world.set_env("DOCKER_HOST", "git.test");
    subject.world.set_env("DOCKER_TLS_VERIFY", "1");
    subject.start_box(&["--ssh=git.test"]);
    // The sandbox keeps its own.
    subject.world.set_env("DOCKER_CERT_PATH", subject.home.join("other"));
    subject.inside("true").exits(1).says("cannot reach the Docker engine").says("certificate");
    let push = "git init -q repository; cd repository
        git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m 'from afar'
        git push -q me@git.test:project.git HEAD:main; cd ..; rm -rf repository";
    subject.exec(push).succeeds();
    subject.outside("git -C ~/project.git log main").prints("from afar");
    subject.sandbox("delete box").succeeds();

    subject.world.set_env("DOCKER_HOST", "ssh://me@git.test/run/other.sock");
    subject.inside("true").exits(1).says("must be unix:///PATH");
    subject.world.set_env("DOCKER_HOST", "ssh://me@localhost");
    subject.inside("true").exits(1).says("the host's key must be known");
    subject.world.set_env("DOCKER_HOST", "ssh://me@git.test");
    subject.start_box(&[]);
    subject.exec("echo made > made").succeeds();
    subject.kill_helper("dial-stdio");
    subject.judge("ls").succeeds();
    subject.sandbox("pull box -y").succeeds();
    assert!(subject.project.join("made").exists());
    subject.sandbox("delete box").succeeds();
    // The lab shows no process but its own.
    eventually("no ssh is left", || {
        subject.outside("ps -C ssh -o stat= | grep -v Z").stdout.is_empty()
    });
}
