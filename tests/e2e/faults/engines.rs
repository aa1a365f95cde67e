//! Docker or QEMU is killed, with all that runs in it, at a random moment of a sandbox's life.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::drivers::engine::{DOCKERD, Engine};
use crate::drivers::subject::{Setting, Subject};
use crate::support::{Run, eventually, short_or_long};

/// The first round is timed with no kill.
fn try_killing(subject: &Subject, kill: impl Fn() + Sync, wait_for_engine: impl Fn()) {
    let mut random = fastrand::Rng::with_seed(1);
    let run = |script: &str| {
        let mut run = subject.command(&["sandbox", "run", "shell", "--copy", "--name", "box"]);
        run.args(subject.flags()).args(["--", "sh", "-c", script]).run()
    };
    let mut whole = None::<Duration>;
    for round in 0..=short_or_long(1, 25) {
        let (started, delay) = (Instant::now(), whole.map(|it| it.mul_f64(random.f64())));
        eprintln!("round {round}: after {delay:?}");
        let has_worked = std::thread::scope(|scope| {
            scope.spawn(|| delay.map(std::thread::sleep).map(|()| kill()));
            let worked = run(&format!("echo {round} >made-{round}"));
            let rest = ["pull box", "delete box"].map(|words| subject.sandbox(words).code);
            assert!(!rest.contains(&Some(101)) && worked.code != Some(101), "it panicked");
            worked.code == Some(0)
        });
        whole.get_or_insert(started.elapsed());
        wait_for_engine();

        if !subject.listing().is_empty() {
            subject.sandbox("pull box").succeeds();
            subject.sandbox("delete box").succeeds();
        }
        let made = std::fs::read_to_string(subject.project.join(format!("made-{round}")));
        assert!(!has_worked || made.unwrap() == format!("{round}\n"));
        assert!(subject.listing().is_empty());
    }
    eventually("no process is left", || subject.helpers().is_empty());
}

#[test]
fn qemu() {
    let Some(subject) = Subject::new(Setting::Microvm) else { return };
    let kill = || {
        let machines = subject.helpers().into_iter().filter(|it| it.1.contains("qemu-system"));
        machines.for_each(|(machine, _)| _ = kill_process(machine, Signal::KILL));
    };
    try_killing(&subject, kill, || {});
}

#[test]
fn docker() {
    let Some(mut subject) = Subject::without_engine(Setting::Docker) else { return };
    let start = DOCKERD.replace("exec unshare", "unshare --pid --fork --kill-child --mount-proc");
    let engine = Engine::start(&format!(
        "trap 'kill -KILL $!; wait; exit' TERM
         while :; do rm -rf pid run; {start} & echo $! >job; wait; done"
    ));
    subject.world.set_env("DOCKER_HOST", engine.host());
    let job = || std::fs::read_to_string(engine.socket.with_file_name("job")).unwrap();
    let kill = || {
        let victim = job();
        kill_process(Pid::from_raw(victim.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        eventually("another engine is starting", || job() != victim);
    };
    let answers = || {
        std::fs::set_permissions(&engine.socket, PermissionsExt::from_mode(0o666)).is_ok()
            && subject.program("docker").arg("ps").run().code == Some(0)
    };
    try_killing(&subject, kill, || eventually("the engine is back", answers));
    assert_eq!(subject.docker("ps --all --quiet").stdout, "");
}
