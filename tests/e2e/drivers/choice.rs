//! Which driver a user gets who names none, and what `doctor` says of each.

use serde_json::Value;

use super::subject::{Setting, Subject};
use crate::support::{Account, Outcome, Run, World};

/// Runs the binary where no user namespace can be made.
fn without_namespaces(subject: &Subject, args: &[&str]) -> Outcome {
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
    let mut command = subject.program("unshare");
    command.args(["--map-current-user", "--keep-caps", "sh", "-c", forbid, "sh"]);
    command.arg(&subject.binary).args(args).run()
}

fn finding(findings: &Outcome, check: &str) -> Value {
    findings.json().as_array().unwrap().iter().find(|it| it["check"] == check).unwrap().clone()
}

#[test]
fn native_is_taken_where_it_works_and_docker_where_it_does_not() {
    let Some(subject) = Subject::new(Setting::Docker) else { return };
    let run = ["sandbox", "run", "shell", "--rm", &subject.flags()[1], "--", "ls", "/.dockerenv"];
    assert!(!subject.run(&run).exits(1).stderr.contains("docker driver"));
    without_namespaces(&subject, &run).succeeds().says("Using the docker driver, as native");

    let findings = without_namespaces(&subject, &["sandbox", "doctor", "--json"]).succeeds();
    assert_eq!(finding(&findings, "docker")["health"], "ready");
    assert_eq!(finding(&findings, "native")["health"], "warning");
}

#[test]
fn a_remote_engine_is_never_chosen_unasked() {
    let Some(subject) = Subject::new(Setting::RemoteDocker) else { return };
    let run = ["sandbox", "run", "shell", "--rm", &subject.flags()[1], "--", "true"];
    without_namespaces(&subject, &run).exits(1).says("max_user_namespaces");
}

#[test]
fn doctor_gives_each_missing_driver_its_command() {
    let findings = World::new(Account::Ordinary).sandbox("doctor --json").succeeds();
    for (driver, remedy) in
        [("docker", "systemctl"), ("microvm", "DEBIAN_MIRROR"), ("openshell", "OpenShell")]
    {
        let found = finding(&findings, driver);
        assert!(
            found["health"] == "warning" && found["remedy"].as_str().unwrap().contains(remedy),
            "{found}"
        );
    }
    for (setting, driver) in [(Setting::Microvm, "microvm"), (Setting::Openshell, "openshell")] {
        let Some(subject) = Subject::new(setting) else { return };
        assert_eq!(finding(&subject.sandbox("doctor --json"), driver)["health"], "ready");
    }
}
