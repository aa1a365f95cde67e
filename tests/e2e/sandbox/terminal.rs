//! The terminal cases, on a real one.

use crate::support::{Account, SHELL_PROMPT, Terminal, World, eventually};

as_both_accounts!(
    the_size_follows_the_window,
    ctrl_c_ends_the_whole_process_group,
    ctrl_z_suspends_and_fg_resumes,
    a_closed_terminal_can_be_reconnected,
);

fn the_size_follows_the_window(account: Account) {
    let world = World::new(account);
    let mut terminal = Terminal::open(&world);
    terminal.resize(30, 100);
    terminal.enter("$dc sandbox run shell -- sh -c 'trap \"stty size; exit\" WINCH; stty size; sleep 600 & wait'");
    terminal.expect("30 100").resize(41, 133).expect("41 133").expect(SHELL_PROMPT);
}

fn ctrl_c_ends_the_whole_process_group(account: Account) {
    let world = World::new(account);
    world.start_box(&[]);
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox exec box -- sh -c 'sleep 601 & sleep 602 | sleep 603'");
    eventually("all three run", || world.exec("pgrep -cx sleep").stdout == "3\n");
    terminal.press("\x03").expect_status(130);
    eventually("all three have ended", || world.exec("pgrep -cx sleep").stdout == "0\n");
    assert!(!terminal.is_raw());
}

fn ctrl_z_suspends_and_fg_resumes(account: Account) {
    let world = World::new(account);
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox run shell --name box -- sh -c 'echo ready-$((1+1)); read line; stty size; echo got-$line'");
    terminal.expect("ready-2");
    assert!(terminal.is_raw());

    terminal.press("\x1a").expect("Stopped").expect(SHELL_PROMPT);
    assert!(!terminal.is_raw());
    world.exec("ps -C sh -o stat=").prints("T");

    terminal.resize(50, 90).enter("fg");
    eventually("the terminal is the sandbox's again", || terminal.is_raw());
    eventually("the command runs", || world.exec("ps -C sh -o stat=").stdout.starts_with('S'));
    terminal.enter("word").expect("50 90").expect("got-word").expect_status(0);
}

fn a_closed_terminal_can_be_reconnected(account: Account) {
    let world = World::new(account);
    let mut first = Terminal::open(&world);
    first.enter("$dc sandbox run shell --name box").expect("sandbox@box");
    first.enter("kept=$((6*7)); echo before-$kept").expect("before-42");
    drop(first);

    let mut second = Terminal::open(&world);
    second.resize(33, 99).enter("$dc sandbox connect box").expect("before-42");
    second.enter("echo after-$kept; stty size").expect("after-42").expect("33 99");

    let mut third = Terminal::open(&world);
    third.enter("$dc sandbox connect box").expect("after-42");
    second.expect("taken over by another terminal").expect_status(1);
    third.enter("exit 7").expect_status(7);
    assert_eq!(world.listing(), ["box stopped"]);
}

#[test]
fn a_shell_inside_has_job_control() {
    let world = World::new(Account::Ordinary);
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox run shell --name box").expect("sandbox@box").enter("sleep 600");
    eventually("it sleeps", || world.exec("pgrep -x sleep").code == Some(0));
    terminal
        .press("\x1a")
        .expect("Stopped")
        .enter("echo still-$DEFENSECLAW_SANDBOX")
        .expect("still-box");
}

#[test]
fn redirected_streams_stay_apart_from_the_terminal() {
    let world = World::new(Account::Ordinary);
    let mut terminal = Terminal::open(&world);
    terminal.enter("$dc sandbox run shell --rm -- sh -c 'tty; echo x-$((1+1)) >&2' 2>errors");
    terminal.expect("/dev/pts/0").expect_status(0);
    assert!(std::fs::read_to_string(world.project.join("errors")).unwrap().ends_with("x-2\n"));
    terminal
        .enter("$dc sandbox run shell --rm -- echo a | od -An -c")
        .expect("a  \\n\r\n")
        .expect_status(0);
}

#[test]
fn the_clipboard_cannot_be_asked_for() {
    let world = World::new(Account::Ordinary);
    let mut terminal = Terminal::open(&world);
    let print = r"printf '\033[1mbold\033]52;c;?\007'";
    terminal.enter(print).expect("\x1b[1mbold\x1b]52;c;?\x07").expect(SHELL_PROMPT);
    terminal.enter(&format!("$dc sandbox run shell --name box -- {print}"));
    terminal.expect("\x1b[1mbold\x1b]520;c;?\x07").expect(SHELL_PROMPT);
    terminal.enter("$dc sandbox logs box").expect("\r\nbold\r\n");
}
