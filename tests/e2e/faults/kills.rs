//! The command, the gateway or the guest is killed at a random moment of each kind of work.

use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};

use super::GATEWAY_SOCKET;
use crate::support::{Account, HOOK, World, eventually, short_or_long};
use crate::workspace::{picture, repository};

const WORK: &str =
    "for n in $(seq 40); do seq $n >made-$n; done; rm README; git add -A; git commit -qm work";

#[derive(Clone, Copy, Debug)]
enum Victim {
    Nobody,
    Command,
    Gateway,
    Guest,
}

struct Trial<'a> {
    world: &'a World,
    victim: Victim,
    /// How far into the work the kill comes.
    delay: Duration,
    took: Duration,
}

impl Trial<'_> {
    /// Returns when the command has ended, in whatever way.
    fn interrupt(&mut self, words: &[&str]) {
        let mut command = self.world.command(&["sandbox"]);
        let started = Instant::now();
        let mut child =
            command.args(words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(self.delay);
        let socket = match self.victim {
            Victim::Nobody => None,
            Victim::Command => child.kill().map(|()| None).unwrap(),
            Victim::Gateway => Some(GATEWAY_SOCKET),
            Victim::Guest => Some("store/sandboxes/box/guest.sock"),
        };
        if let Some(process) = socket.and_then(|socket| self.world.listener_of(socket)) {
            let _ = kill_process(process, Signal::KILL);
        }
        let status = child.wait().unwrap();
        assert_ne!(status.code(), Some(101), "it panicked");
        self.took = started.elapsed();
    }

    fn clear_up(&self) {
        if !self.world.listing().is_empty() {
            self.world.sandbox("delete box").succeeds();
        }
        assert!(self.world.listing().is_empty());
    }
}

/// Each trial has a project of its own, and the first is timed with no kill.
fn try_killing(seed: u64, victims: &[Victim], work: fn(&mut Trial)) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = repository(Account::Ordinary);
    world.inside(&[], "true").succeeds();
    let (original, mut whole) = (world.project.clone(), Duration::ZERO);
    for round in 0..=short_or_long(6, 100) {
        world.project = world.home.join(format!("project-{round}"));
        world.create_dir(&world.project);
        world.host(&format!("cp -a {}/. .", original.display()));
        let victim = if round == 0 { Victim::Nobody } else { victims[round % victims.len()] };
        let mut trial =
            Trial { world: &world, victim, delay: whole.mul_f64(random.f64()), took: whole };
        eprintln!("round {round}: {victim:?} after {:?}", trial.delay);
        work(&mut trial);
        trial.clear_up();
        whole = if round == 0 { trial.took } else { whole };
        world.host("git fsck --no-dangling");
    }
}

const ANYONE: [Victim; 3] = [Victim::Command, Victim::Gateway, Victim::Guest];

#[test]
fn during_a_build_and_a_first_start() {
    try_killing(1, &ANYONE, |trial| {
        trial.world.sandbox("image prune --all").succeeds();
        trial.interrupt(&["run", "shell", "--name", "box", "--", "true"]);
        trial.world.inside(&[], "cat README").succeeds().prints("read me");
    });
}

#[test]
fn during_a_run() {
    try_killing(2, &ANYONE, |trial| {
        let world = trial.world;
        let ask = |command| {
            format!("{HOOK} --connector kiro <<<'{}'", world.shell_payload("preToolUse", command))
        };
        let (allowed, denied) = (ask("ls"), ask("rm -rf /"));
        let calls = format!(
            "for _ in 1 2 3 4 5; do {allowed} && echo >>allowed; {denied} && touch denied; done"
        );
        let (before, logged) =
            (picture(&world.project), world.activity(&["--verdict", "allow"]).len());
        trial.interrupt(&[
            "run",
            "shell",
            "--name",
            "box",
            "--",
            "bash",
            "-c",
            &format!("{calls}; {WORK}; {calls}"),
        ]);
        eventually("it has stopped", || world.listing() != ["box running"]);

        let answered = std::fs::read(world.project.join("allowed")).unwrap_or_default().len();
        assert!(world.activity(&["--verdict", "allow"]).len() >= logged + answered);
        assert!(!world.project.join("denied").exists());
        if picture(&world.project) != before {
            world.sandbox("undo").succeeds();
        }
        assert_eq!(picture(&world.project), before);
        assert_eq!(world.host("git status --short --ignored; git log --format=%s"), "first\n");
    });
}

#[test]
fn during_a_pull() {
    try_killing(3, &ANYONE, |trial| {
        let world = trial.world;
        world.on_copy("box", WORK);
        trial.interrupt(&["pull", "box"]);
        world.sandbox("pull box").succeeds();
        let state =
            world.host("git status --short --ignored; git log --format=%s; ls made-* | wc -l");
        assert_eq!(state, "work\nfirst\n40\n");
    });
}

#[test]
fn during_an_undo() {
    try_killing(4, &ANYONE, |trial| {
        let world = trial.world;
        let before = picture(&world.project);
        world.start_box(&[]);
        world.exec(WORK).succeeds();
        let worked = picture(&world.project);
        trial.interrupt(&["undo"]);
        world.sandbox("undo").succeeds();
        assert_eq!(picture(&world.project), before);
        assert_eq!(world.host("git status --short --ignored; git log --format=%s"), "first\n");
        world.sandbox("undo --to 2").succeeds();
        assert_eq!(picture(&world.project), worked);
    });
}

#[test]
fn during_a_delete() {
    try_killing(5, &ANYONE, |trial| {
        let world = trial.world;
        world.start_box(&["--copy"]);
        world.exec(WORK).succeeds();
        trial.interrupt(&["delete", "box"]);
        world.sandbox("pull box").succeeds();
        trial.interrupt(&["delete", "box"]);
        assert_eq!(world.host("git status --short; git log --format=%s"), "work\nfirst\n");
    });
}
