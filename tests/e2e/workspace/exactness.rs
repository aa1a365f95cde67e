//! Over random trees and random damage, undo and pull are exact.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::picture;
use crate::support::{Account, World};

/// As bash reads them between `$'` and `'`.
const NAMES: &[&str] = &[
    "a",
    "b",
    "B",
    "build",
    "a.b",
    "-rf",
    "with space",
    r"new\nline",
    r"\xff\xfe",
    "é",
    r"e\xcc\x81",
    "*",
    r"\'q\'",
    r"back\\slash",
    ".hidden",
    "...",
    r"\e[0m",
    "a.lock",
];

fn seeds() -> std::ops::Range<u64> {
    0..crate::support::short_or_long(12, 1000)
}

/// A script of random steps. Many fail, as a path is missing or of the wrong kind, and that is fine.
fn script(random: &mut Rng, steps: usize) -> String {
    let path = |random: &mut Rng| {
        // Few names near the top, so that steps meet each other's files.
        let depth = random.usize(1..=3);
        let name = |depth| NAMES[random.usize(..if depth == 0 { 9 } else { NAMES.len() })];
        format!("./$'{}'", (0..depth).map(name).collect::<Vec<_>>().join("/"))
    };
    let step = |_| {
        let (one, other, number) = (path(random), path(random), random.u32(..1000));
        let mode =
            random.choice(["700", "755", "500", "644", "600", "444", "711", "1755"]).unwrap();
        let parent = format!("mkdir -p \"$(dirname {one})\"");
        match random.u8(..14) {
            0..=2 => format!("{parent}; echo {number} >{one}"),
            3 => format!("{parent}; seq {number} >>{one}"),
            4 => format!("{parent}; : >{one}"),
            5 => format!("mkdir -p {one}"),
            6 => format!("{parent}; ln -sfT /proc/nowhere/{other} {one}"),
            7 => format!("{parent}; ln {other} {one}"),
            8 => format!("[ -L {one} ] || chmod {mode} {one}"),
            9 => format!("rm -rf {one}"),
            10 => format!("mv -T {one} {other}"),
            11 => format!("rm -rf {one}; seq {number}000 >{one}"),
            // The same size and time, which a look at those alone would miss.
            12 => format!(
                "[ -s {one} ] && touch -r {one} ~/time && printf x 1<>{one} && touch -r ~/time {one}"
            ),
            _ => format!("rm -rf {one}; mkdir -p {one}/inner"),
        }
    };
    // We must be able to look at the result, whoever we are.
    let readable = r"find . -type d ! -perm -500 -exec chmod u+rx {} \;";
    format!(
        "exec 2>/dev/null\n{}\n{readable}; true",
        (0..steps).map(step).collect::<Vec<_>>().join("\n")
    )
}

fn random_world(seed: u64) -> (World, Rng) {
    let is_root = seed.is_multiple_of(3) && rustix::process::geteuid().is_root();
    let world = World::new(if is_root { Account::Root } else { Account::Ordinary });
    let mut random = Rng::with_seed(seed);
    world.outside(&script(&mut random, 60)).succeeds();
    (world, random)
}

#[test]
fn undo_and_redo_are_exact() {
    for seed in seeds() {
        let (world, mut random) = random_world(seed);
        let before = picture(&world.project);
        world.inside(&[], &script(&mut random, 40)).succeeds();
        let after = picture(&world.project);
        assert_ne!(before, after, "seed {seed}");
        world.sandbox("undo").succeeds();
        assert!(picture(&world.project) == before, "undo, seed {seed}");
        world.sandbox("undo --redo").succeeds();
        assert!(picture(&world.project) == after, "redo, seed {seed}");
    }
}

#[test]
fn pull_is_exact() {
    for seed in seeds() {
        let (world, mut random) = random_world(seed);
        for round in 0..2 {
            let work = script(&mut random, 30);
            world
                .run(&[
                    "sandbox", "run", "shell", "--copy", "--name", "box", "--", "bash", "-c", &work,
                ])
                .succeeds();
            let copy: PathBuf = world.state.join("store/sandboxes/box/home/work/project");
            world.sandbox("pull box --accept-risky").succeeds();
            let [mut ours, mut theirs] = [&world.project, &copy].map(|top| picture(top));
            // The top folder itself is not the agent's to give a mode.
            ours.remove(Path::new(""));
            theirs.remove(Path::new(""));
            assert!(ours == theirs, "seed {seed}, round {round}");
        }
        world.sandbox("delete box").succeeds();
    }
}
