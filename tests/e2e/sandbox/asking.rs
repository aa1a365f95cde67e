//! Calls that wait for the user.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::support::kiro::shell_call;
use crate::support::{Account, HOOK, Terminal, World};

const QUESTION: &str = "then Enter: ";

fn asking() -> World {
    let world = World::new(Account::Ordinary);
    world.rules(&[("ask", "shell", "touch *")]);
    world
}

/// Types as a person does: after having read the question.
fn answer(terminal: &mut Terminal, subject: &str, keys: &str) {
    terminal.expect("the agent is waiting").expect(subject).expect(QUESTION);
    std::thread::sleep(Duration::from_millis(700));
    terminal.enter(keys);
}

fn open_questions(world: &World) -> Vec<Value> {
    world.sandbox("approvals --json").succeeds().json().as_array().unwrap().clone()
}

#[test]
fn the_user_answers_once_always_or_no_in_the_agents_terminal() {
    let world = asking();
    world.install_kiro();
    let script =
        world.script_kiro(&["touch a", "touch a", "touch b", "touch b", "touch c"].map(shell_call));
    let mut terminal = Terminal::open(&world);
    terminal
        .enter(&format!("$dc sandbox run kiro -y -e KIRO_API_KEY=x {script}"))
        .expect("Kiro is ready")
        .enter("Go");

    answer(&mut terminal, "touch a", "o");
    answer(&mut terminal, "touch a", "n");
    terminal.expect("said no");
    answer(&mut terminal, "touch b", "a");
    answer(&mut terminal, "touch c", "\x03");
    terminal.expect("All done").enter("/quit").expect("5 tool calls, 2 blocked").expect_status(0);

    assert_eq!(["a", "b", "c"].map(|name| world.project.join(name).exists()), [true, true, false]);
    world.run_kiro(&[shell_call("touch b")], &["--new"]).says("1 tool call, 0 blocked");
}

#[test]
fn the_agent_cannot_answer_or_draw_over_the_question() {
    let world = asking();
    world
        .write(&world.project.join("call"), world.shell_payload("preToolUse", "touch a '\x1b[2J'"));
    let script = format!(
        "{HOOK} --connector kiro <call & until [ -e asked ]; do sleep 0.01; done
        echo y; echo y >/dev/tty; echo drawn-over; touch printed; wait $!; echo verdict=$?"
    );
    world.write(&world.project.join("agent.sh"), script);
    let mut terminal = Terminal::open(&world);
    terminal
        .enter("$dc sandbox run shell -- sh agent.sh")
        .expect(r"touch a '\u{1b}[2J'")
        .expect(QUESTION);
    world.write(&world.project.join("asked"), "");
    crate::support::eventually("the agent has printed", || world.project.join("printed").exists());
    std::thread::sleep(Duration::from_millis(700));

    // What a terminal sends when it is asked for a mode, and for a title that the agent chose.
    terminal.press("\x1b[?1;2$y\x1b]ly\r\x1b\\").enter("").enter("n");

    terminal.expect("then Enter: no").expect("drawn-over").expect("verdict=2");
}

#[test]
fn with_nobody_attached_it_is_a_denial_that_says_how_to_approve_a_retry() {
    let world = asking();
    world.start_box(&[]);
    let denial = world.judge("touch a").exits(2).says("nobody is attached");
    world.judge("touch a").exits(2);
    let [question] = &open_questions(&world)[..] else { panic!("a retry is the same question") };
    let approve = format!("approve box {}", question["id"]);
    denial.says(&format!("`defenseclaw sandbox {approve}`"));

    world.run(&["gateway", "stop"]).succeeds();
    world.sandbox(&format!("approve other {}", question["id"])).exits(1).says("no open question");
    world.sandbox(&approve).succeeds();
    world.judge("touch b").exits(2);
    world.judge("touch a").succeeds();
    world.judge("touch a").exits(2);
    world.sandbox(&approve).exits(1);

    world.sandbox(&format!("approve box {} --always", open_questions(&world)[0]["id"])).succeeds();
    world.judge("touch b").succeeds();
    world.judge("touch b").succeeds();
}

#[test]
fn while_approvals_are_watched_a_call_waits_until_just_before_its_timeout() {
    let world = asking();
    world.start_box(&[]);
    let mut watch = world.command(&["sandbox", "approvals", "--watch", "--json"]);
    let mut watcher = watch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(watcher.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    let mut questions = BufReader::new(watcher.stdout.take().unwrap()).lines();

    let mut ask = |command: &str, verb: Option<&str>| {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| world.judge(command));
            let question: Value =
                serde_json::from_str(&questions.next().unwrap().unwrap()).unwrap();
            assert_eq!(question["subject"], command);
            verb.map(|verb| world.sandbox(&format!("{verb} box {}", question["id"])).succeeds());
            call.join().unwrap()
        })
    };
    ask("touch a", Some("approve")).succeeds();
    ask("touch b", Some("reject")).exits(2).says("said no");
    ask("touch c", None)
        .exits(2)
        .says("did not answer in time")
        .says("defenseclaw sandbox approve box");
    watcher.kill().unwrap();
    watcher.wait().unwrap();
}

#[test]
fn a_deleted_sandboxs_question_is_neither_listed_nor_approved() {
    let world = asking();
    world.start_box(&[]);
    world.judge("touch a").exits(2);
    let id = open_questions(&world)[0]["id"].clone();
    world.sandbox("delete box").succeeds();
    world.start_box(&[]);
    assert_eq!(open_questions(&world).len(), 0);
    world.sandbox(&format!("approve box {id}")).exits(1).says("approvals --watch");
}
