//! Starts, review, undo and copies in projects of three sizes, beside one `stat` walk of each.

use std::fs;
use std::time::Instant;

use crate::bench::Bench;

const SIZES: [usize; 3] = [200, 10_000, 100_000];
const ROUNDS: usize = 7;
const START: [&str; 6] = ["sandbox", "run", "shell", "--rm", "--", "true"];

pub fn run() {
    let headings = ["walk", "first start", "later start", "review", "undo", "first copy", "pull"];
    println!(
        "Projects in git, with a secret and a build folder; a run changes 1% of the files (ms)"
    );
    println!("  {:>8}{}", "files", headings.map(|heading| format!("{heading:>13}")).concat());
    for files in SIZES {
        let times = measure(files).map(|milliseconds| format!("{milliseconds:13.1}"));
        println!("  {files:8}{}", times.concat());
    }
    println!();
}

fn measure(files: usize) -> [f64; 7] {
    let bench = Bench::with_files(files);
    fs::create_dir(bench.project.join("target")).unwrap();
    fs::write(bench.project.join(".gitignore"), "target\n").unwrap();
    fs::write(bench.project.join(".env"), "KEY=value\n").unwrap();
    // The image and the gateway are there before a project's first start.
    bench.run(&["sandbox", "doctor"]);
    let time = |args: &[&str]| milliseconds(|| drop(bench.run(args)));
    let first = time(&START);

    let change = "find src -name 'file-*00.rs' -exec sed -i '1i changed' {} +";
    let mut walk = bench.program("find");
    walk.args([".", "-name", ".git", "-prune", "-o", "-size", "+1000G", "-print"]);
    let mut rounds: [Vec<f64>; 4] = Default::default();
    for _ in 0..ROUNDS {
        rounds[0].push(milliseconds(|| assert!(walk.status().unwrap().success())));
        rounds[1].push(time(&START));
        bench.run(&["sandbox", "run", "shell", "--rm", "--", "sh", "-c", change]);
        rounds[2].push(time(&["sandbox", "review"]));
        rounds[3].push(time(&["sandbox", "undo"]));
    }
    let [walk, later, review, undo] = rounds.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });

    let copy = time(&["sandbox", "run", "shell", "--copy", "--name", "bench", "-d"]);
    bench.run(&["sandbox", "exec", "bench", "sh", "-c", change]);
    [walk, first, later, review, undo, copy, time(&["sandbox", "pull", "bench"])]
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}
