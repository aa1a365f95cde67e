//! What is particular to the openshell driver, against the stand-in.

use super::subject::{Setting, Subject};
use crate::support::eventually;

#[test]
fn nothing_runs_under_a_policy_that_has_a_network() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    let policy = "version: 1\nnetwork_policies:\n  everything:\n    endpoints: [{host: '*.test', port: 443}]\n";
    subject.write(&subject.openshell_state().join("global-policy"), policy);
    let refused = subject.inside("echo ran").exits(1).says("reach the network").says("everything");
    assert_eq!(refused.stdout, "");
    assert!(subject.listing().is_empty());

    std::fs::remove_file(subject.openshell_state().join("global-policy")).unwrap();
    subject.start_box(&[]);
    subject.write(&subject.openshell_state().join("global-policy"), policy);
    eventually("a rule that comes later stops it", || subject.listing() == ["box stopped"]);
    eventually("the log says why", || subject.sandbox("logs box").stdout.contains("the network"));
}

#[test]
fn a_sandbox_that_its_gateway_restarted_counts_as_stopped_and_keeps_its_files() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    subject.write(&subject.openshell_state().join("version"), "0.0.111");
    subject.start_box(&[]);
    subject.exec("echo kept > file").succeeds();
    let (name, restarting) = (subject.box_id(), subject.openshell_state().join("restarting"));
    subject.write(&restarting, "");
    subject.docker(&format!("restart -t0 dc-{name}"));
    std::fs::remove_file(restarting).unwrap();
    eventually("it counts as stopped", || subject.listing() == ["box stopped"]);
    subject.sandbox("start box").succeeds();
    subject.exec("cat file").prints("kept");

    subject.docker(&format!("kill dc-{name}"));
    eventually("it counts as stopped", || subject.listing() == ["box stopped"]);
    subject.sandbox("start box").exits(1).says("/sandbox/work");
    subject.write(&subject.openshell_state().join("inference"), "Provider: theirs");
    subject.inside("true").exits(1).says("inference.local");
}

#[test]
fn a_stop_waits_for_a_phase_in_which_openshell_allows_it() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    subject.start_box(&[]);
    subject.write(&subject.openshell_state().join("provisioning"), "abc");
    subject.sandbox("stop box").succeeds();
    assert!(!subject.docker("ps").stdout.contains(&subject.box_id()));
}

#[test]
fn another_version_is_refused() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    subject.write(&subject.openshell_state().join("version"), "0.2.0");
    subject.inside("true").exits(1).says("this is OpenShell 0.2.0");
}

#[test]
fn a_remote_gateway_runs_the_image_once_it_has_been_pushed() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    subject.write(&subject.openshell_state().join("endpoint"), "https://gateway.test");
    subject.inside("true").exits(1).says("defenseclaw sandbox image push");

    let registry = crate::image::registries::DockerRegistry::start(&subject, None);
    let pushed = subject.sandbox(&format!("image push shell {}/team/shell:1", registry.address));
    subject.inside("echo ran").succeeds().prints("ran");
    let pulled = std::fs::read_to_string(subject.openshell_state().join("pulled")).unwrap();
    assert_eq!(pulled, pushed.succeeds().stdout.trim());
}
