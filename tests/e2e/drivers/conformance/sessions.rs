//! Pipes, terminals and signals.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::Subject;
use crate::support::archive::{noise, sha256};
use crate::support::{Terminal, eventually, with_input};

pub fn pipes_carry_every_byte(subject: &Subject) {
    let outcome = subject.exec("echo out; echo err >&2; exit 7").exits(7);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out\n", "err\n"));
    subject.sandbox("exec box no-such-program").exits(127);

    // More than OpenShell lets wait, for a command that is in no hurry.
    let data = noise(6 << 20);
    let mut keep =
        subject.command(&["sandbox", "exec", "box", "sh", "-c", "sleep 1; cat > /tmp/data"]);
    with_input(&mut keep, &data).succeeds();
    let back = subject.command(&["sandbox", "exec", "box", "cat", "/tmp/data"]).output().unwrap();
    assert_eq!(sha256(back.stdout), sha256(&data));

    // Much output takes another way out of the guest, which all that follows has to take too.
    let script = "echo start; cat /tmp/data; cat /tmp/data >&2; echo end; exit 3";
    let both = subject.command(&["sandbox", "exec", "box", "sh", "-c", script]).output().unwrap();
    assert!(both.stdout == [&b"start\n"[..], &data, b"end\n"].concat() && both.stderr == data);
    assert_eq!(both.status.code(), Some(3));
    let mut unwanted = started(subject, "echo; exec dd if=/dev/zero bs=65521");
    unwanted.stdout.take().unwrap().read_exact(&mut vec![0; 4 << 20]).unwrap();
    assert_eq!(unwanted.wait().unwrap().code(), Some(141));
    let is_gone = || subject.exec("grep -qa 'bs=6552[1]' /proc/[0-9]*/cmdline").code != Some(0);
    eventually("a writer ends with its reader", is_gone);
}

pub fn a_terminal_follows_the_window_and_takes_keys(subject: &Subject) {
    let mut terminal = Terminal::open(subject);
    terminal.enter("$dc sandbox connect box --shell").expect("sandbox@");
    terminal.enter("stty size").expect("24 80").resize(50, 132);
    terminal
        .enter("until [ \"$(stty size)\" != '24 80' ]; do sleep 0.1; done; stty size")
        .expect("50 132");
    terminal.enter("sh -c 'echo wait$((1+1)); exec sleep 600'").expect("wait2");
    terminal.press("\x1a").expect("Stopped").enter("kill -9 $(jobs -p)");
    terminal.enter("sh -c 'echo wait$((1+2)); exec sleep 600'").expect("wait3");
    terminal.press("\x03").expect("sandbox@").enter("exit 5").expect_status(5);
}

pub fn an_interrupt_ends_the_whole_command(subject: &Subject) {
    let is_there = || {
        subject.exec("cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -q 'sleep 60[1]'").code
            == Some(0)
    };
    let mut command = started(subject, "sleep 60$((0+1)) | (echo; cat)");
    eventually("the pipeline runs", is_there);
    kill_process(Pid::from_child(&command), Signal::INT).unwrap();
    assert_eq!(command.wait().unwrap().code(), Some(130));
    eventually("its first process has ended too", || !is_there());
}

pub fn a_session_outlives_gateway_and_transport(subject: &Subject) {
    let mut command = started(subject, "echo; cat");
    let (mut input, mut output) = (command.stdin.take().unwrap(), command.stdout.take().unwrap());
    let data = noise(3 << 20);
    std::thread::scope(|scope| {
        let data = &data;
        scope.spawn(move || input.write_all(data).unwrap());
        for (round, expected) in data.chunks(1 << 20).enumerate() {
            let mut echoed = vec![0; expected.len()];
            output.read_exact(&mut echoed).unwrap();
            assert!(echoed == expected);
            match round {
                0 => drop(subject.run(&["gateway", "stop"]).succeeds()),
                _ => subject.cut_transport(),
            }
        }
    });
    assert!(command.wait().unwrap().success());
    subject.judge("touch forbidden").exits(2).says("DefenseClaw denied");
    assert!(!subject.openshell_state().join("overflowed").exists());
}

pub fn a_signal_to_every_process_leaves_the_sandbox(subject: &Subject) {
    // It spares the main session, and the engine's own first process.
    let script = "trap '' TERM; cd /proc; for id in [0-9]*; do
        grep -qa -e 'guest.lead' -e 'docker-[i]nit' $id/cmdline || kill $id; done 2> /dev/null; echo sent";
    subject.exec(script).succeeds().prints("sent");
    subject.exec("true").succeeds();
}

/// Returns once the script has printed an empty line.
fn started(subject: &Subject, script: &str) -> Child {
    let mut command = subject.command(&["sandbox", "exec", "box", "bash", "-c", script]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}
