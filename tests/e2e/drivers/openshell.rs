//! What is particular to the openshell driver, against the stand-in.

use super::subject::{Setting, Subject};

#[test]
fn nothing_runs_under_a_policy_that_has_a_network() {
    let Some(subject) = Subject::new(Setting::Openshell) else { return };
    let policy = "version: 1\nnetwork_policies:\n  everything:\n    endpoints: [{host: '*.test', port: 443}]\n";
    subject.write(&subject.openshell_state().join("global-policy"), policy);
    let refused = subject.inside("echo ran").exits(1).says("reach the network").says("everything");
    assert_eq!(refused.stdout, "");
    assert!(subject.listing().is_empty());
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
