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
