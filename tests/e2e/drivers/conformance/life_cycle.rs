//! Stopping, starting and deleting.

use super::{Setting, Subject};
use crate::support::eventually;

pub fn prepare_project(subject: &Subject) {
    let git = "git -c user.name=a -c user.email=a@example.com";
    let script = format!(
        "git init -q && echo old > file && git add file && {git} commit -qm file && echo private > .env"
    );
    subject.outside(&script).succeeds();
}

/// At once from a live project, and by `pull` from a copy.
pub fn work_comes_back(subject: &Subject) {
    let seen = subject.exec("cat .env; cat file; git log --format=%s; echo new > file").succeeds();
    assert_eq!(seen.stdout, "old\nfile\n");
    let file = || std::fs::read_to_string(subject.project.join("file")).unwrap();
    if !matches!(subject.setting, Setting::Native | Setting::Docker) {
        assert_eq!(file(), "old\n");
        subject.sandbox("delete box").exits(1).says("pull");
        subject.sandbox("pull box -y").succeeds();
    }
    assert_eq!(file(), "new\n");
}

pub fn a_stop_ends_processes_and_keeps_the_home(subject: &Subject) {
    let background =
        "trap 'echo asked > ~/farewell; exit' TERM HUP; touch ~/ready; while :; do sleep 1; done";
    subject.exec(&format!("({background}) & until [ -e ~/ready ]; do sleep 0.1; done")).succeeds();
    subject.sandbox("stop box").succeeds();
    assert_eq!(subject.listing(), ["box stopped"]);
    subject.exec("true").exits(1).says("is stopped");

    // The sandbox ends with its command, which leaves a log.
    let again =
        subject.run(&["sandbox", "connect", "box", "--", "sh", "-c", "cat ~/farewell; exit 3"]);
    again.exits(3).prints("asked");
    assert_eq!(subject.listing(), ["box stopped"]);
    eventually("the log has it", || subject.sandbox("logs box").stdout.contains("asked"));

    subject.sandbox("start box").succeeds();
    subject.judge("touch forbidden").exits(2);
}

pub fn a_deletion_leaves_nothing(subject: &Subject) {
    let id = subject.box_id();
    let uses_engine = !matches!(subject.setting, Setting::Native | Setting::Microvm);
    let in_engine = || {
        let lists = ["ps -a --no-trunc", "volume ls", "images"];
        lists.iter().any(|list| subject.docker(list).stdout.contains(&id))
    };
    assert!(!uses_engine || in_engine());
    assert!(subject.setting == Setting::Native || !subject.helpers().is_empty());

    subject.sandbox("delete box").succeeds();
    assert_eq!(std::fs::read_dir(subject.state.join("store/sandboxes")).unwrap().count(), 0);
    assert!(!uses_engine || !in_engine());
    eventually("no process of its is left", || subject.helpers().is_empty());
}
