//! The rows whose peers are slow to set up: `docker run`, `exec` and `build`, and `srt`; and memory.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use crate::bench::{Bench, find};
use crate::drivers::{bases, engine};
use crate::timing::{Contender, race};

/// Names the archive that Claude Code's manifest pins.
const ARCHIVE: &str = "BENCHMARK_ARCHIVE";
const FURTHER_SANDBOXES: usize = 20;

pub fn run() {
    memory();
    if !rustix::process::geteuid().is_root() || !Path::new("/usr/sbin/dockerd").exists() {
        return println!("Docker and srt are left out: they need root and dockerd\n");
    }
    let bench = Bench::new();
    let base = bench.project.with_file_name("base.tar");
    fs::write(&base, bases::glibc().plain()).unwrap();
    succeed(docker(&bench, "import").arg(&base).arg("base"));
    bench.run(&["sandbox", "run", "shell", "--name", "bench", "-d"]);
    start(&bench);
    exec(&bench);
    match std::env::var_os(ARCHIVE) {
        Some(archive) => build(&bench, archive.as_ref()),
        None => println!("{ARCHIVE} is not set, so builds are left out\n"),
    }
}

fn start(bench: &Bench) {
    let ours = bench.command(&["sandbox", "run", "shell", "--rm", "--", "true"]);
    let mut run = docker(bench, "run --rm --network=none -v");
    run.arg(format!("{0}:{0}", bench.project.display())).args(["base", "true"]);
    let mut contenders =
        vec![Contender::new("defenseclaw", ours), Contender::new("docker run", run)];
    if let Some(srt) = find("srt") {
        let mut command = bench.program(srt);
        command.arg("true").env("PATH", std::env::var_os("PATH").unwrap());
        contenders.push(Contender::new("srt", command));
    }
    race("Start a sandbox, run `true`, remove it (200-file git project)", 20, contenders);
}

fn exec(bench: &Bench) {
    succeed(&mut docker(bench, "run -d --network=none --name=bench base sleep 1000"));
    let ours = Contender::new("defenseclaw", bench.command(&["sandbox", "exec", "bench", "true"]));
    let theirs = Contender::new("docker exec", docker(bench, "exec bench true"));
    race("Run `true` in a running sandbox", 50, vec![ours, theirs]);
    succeed(&mut docker(bench, "rm --force bench"));
}

fn build(bench: &Bench, archive: &Path) {
    let context = bench.project.with_file_name("context");
    fs::create_dir(&context).unwrap();
    fs::copy(archive, context.join("agent.tgz")).unwrap();
    fs::write(context.join("Dockerfile"), "FROM base\nADD agent.tgz /opt/\n").unwrap();
    let state = bench.project.with_file_name("state");
    let ours = || {
        let mut ours = bench.command(&["sandbox", "image", "build", "claudecode", "--from"]);
        ours.arg(context.join("agent.tgz")).env("DEFENSECLAW_HOME", &state);
        Contender::new("defenseclaw", ours)
    };
    let theirs = |words| {
        let mut build = docker(bench, words);
        build.arg(&context);
        Contender::new("docker build", build)
    };
    let mut empty_store = bench.program("rm");
    empty_store.arg("-rf").arg(&state);
    let title = format!(
        "Build an image from a {} MB archive",
        archive.metadata().unwrap().len() / 1_000_000
    );
    race(&format!("{title}, cold"), 3, vec![ours().after(empty_store), theirs("build --no-cache")]);
    race(&format!("{title}, cached"), 5, vec![ours(), theirs("build")]);
}

fn memory() {
    let bench = Bench::new();
    let store = bench.project.with_file_name(".defenseclaw/store");
    let names: Vec<_> = (0..=FURTHER_SANDBOXES).map(|number| format!("idle-{number}")).collect();
    let start = |name: &String| drop(bench.run(&["sandbox", "run", "shell", "-d", "--name", name]));
    let total = |field: &str, names: &[String]| {
        let doors = names.iter().map(|name| store.join("sandboxes").join(name).join("guest.sock"));
        doors
            .chain([store.join("gateway.sock")])
            .map(|socket| mebibytes(&socket, field))
            .sum::<f64>()
    };
    start(&names[0]);
    let (resident, first) = (total("Rss:", &names[..1]), total("Pss:", &names[..1]));
    names[1..].iter().for_each(start);
    let further = (total("Pss:", &names) - first) / FURTHER_SANDBOXES as f64;
    println!("Memory of all our processes\n  one idle sandbox{resident:8.1} MiB resident");
    println!("  each further one{further:8.1} MiB proportional\n");
    names.iter().for_each(|name| drop(bench.run(&["sandbox", "delete", name])));
}

/// Of the process that listens on a socket.
fn mebibytes(socket: &Path, field: &str) -> f64 {
    let peer = rustix::net::sockopt::socket_peercred(UnixStream::connect(socket).unwrap()).unwrap();
    let sums =
        fs::read_to_string(format!("/proc/{}/smaps_rollup", peer.pid.as_raw_nonzero())).unwrap();
    let kilobytes = sums.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kilobytes.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

fn docker(bench: &Bench, words: &str) -> Command {
    let mut docker = bench.program("docker");
    docker.args(words.split(' ')).env("DOCKER_HOST", engine::DOCKER.host());
    docker
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}
