//! A command on pipes behaves as it would outside.

use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::archive::{noise, sha256};
use crate::support::{Account, Run, World, eventually, with_input};

#[test]
fn output_and_status_are_the_commands_own() {
    let world = World::new(Account::Ordinary);
    world.inside(&[], "true").succeeds();
    let outcome = world.inside(&[], "echo out; echo err >&2; exit 42").exits(42);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out\n", "err\n"));
    world.inside(&[], "kill -KILL $$").exits(137);
    world.sandbox("run shell --rm -- no-such-program").exits(127).says("no-such-program");
    world.sandbox("run shell --rm -- /etc/passwd").exits(126);
    assert!(world.listing().is_empty());
}

#[test]
fn arguments_and_large_binary_streams_pass_unchanged() {
    let world = World::new(Account::Ordinary);
    let odd = std::ffi::OsStr::from_bytes(b"-a b'\"$(x)\xff\n");
    let mut printf = world.command(&["sandbox", "run", "shell", "--rm", "--", "printf", "%s"]);
    assert_eq!(printf.arg(odd).output().unwrap().stdout, odd.as_bytes());

    let data = noise(20 << 20);
    let mut pipeline = world.program("sh");
    pipeline.args(["-c", "$0 sandbox run shell --rm -- cat | sha256sum"]).arg(&world.binary);
    with_input(&mut pipeline, &data).succeeds().prints(&sha256(&data));
}

#[test]
fn a_reader_that_leaves_or_a_command_that_never_reads_ends_the_run() {
    let world = World::new(Account::Ordinary);
    let binary = world.binary.display();
    world
        .outside(&format!("{binary} sandbox run shell --rm -- yes | head -1"))
        .succeeds()
        .prints("y\n");
    world.outside(&format!("yes | {binary} sandbox run shell --rm -- sleep 0.2")).succeeds();
    eventually("both sandboxes are gone", || world.listing().is_empty());
}

#[test]
fn signals_reach_the_whole_process_group_past_unread_input() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    for (signal, status) in
        [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)]
    {
        let mut command = world.command(&[
            "sandbox",
            "exec",
            "box",
            "sh",
            "-c",
            "sleep 601 & echo ready; sleep 602",
        ]);
        command.stdin(std::fs::File::open("/dev/zero").unwrap()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        eventually("both run", || world.exec("pgrep -cx sleep").stdout == "2\n");

        kill_process(Pid::from_child(&child), signal).unwrap();

        assert_eq!(child.wait().unwrap().code(), status);
        eventually("both have ended", || world.exec("pgrep -cx sleep").stdout == "0\n");
    }
}

#[test]
fn exec_returns_while_a_background_server_goes_on() {
    let world = World::new(Account::Ordinary);
    world.start_box(&["--env", "GREETING=hello"]);
    world.exec("(sleep 0.2; echo noise; touch alive; sleep 600) & mkdir sub").succeeds();
    eventually("the server has outlived its output", || world.project.join("alive").exists());
    world
        .command(&["sandbox", "exec", "box", "-w", "sub", "sh", "-c", "echo $GREETING $PWD"])
        .run()
        .prints("hello")
        .prints("/sub\n");
    world.sandbox("exec box --tty tty").succeeds().prints("/dev/pts/");
}

#[test]
fn output_and_errors_that_share_a_file_keep_their_order() {
    let world = World::new(Account::Ordinary);
    world.start_box(&[]);
    let script = "for i in $(seq 50); do echo out $i; echo error $i >&2; done";
    let outside = world.outside(&format!("sh -c '{script}' 2>&1")).stdout;
    let exec = format!("{} sandbox exec box -- sh -c '{script}' 2>&1", world.binary.display());
    assert_eq!(world.outside(&exec).succeeds().stdout, outside);
}

#[test]
fn a_full_disk_is_not_taken_for_a_reader_that_left() {
    let world = World::new(Account::Ordinary);
    let run = format!("{} sandbox run shell --rm -- echo a >/dev/full", world.binary.display());
    world.outside(&run).exits(1).says("No space left on device");
}
