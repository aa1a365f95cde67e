//! A state folder that is full, read-only or damaged, and a gateway of another version.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use super::GATEWAY_SOCKET;
use crate::support::{Account, HOOK, Outcome, Run, World, is_root_or_skip};
use crate::workspace::repository;

/// Runs a script in which the state folder is a small disk, and `dc` is our program.
fn on_small_disk(world: &World, script: &str) -> Outcome {
    let prelude = r#"state=~/.defenseclaw; dc() { "$0" "$@"; }
        mkdir $state; mount -t tmpfs -o size=32m,mode=700 tmpfs $state
        trap 'mount -o remount,rw $state; dc sandbox delete box --force; dc gateway stop' EXIT"#;
    let script = format!("{prelude}\n{script}");
    world.program("unshare").args(["-m", "bash", "-ec", &script]).arg(&world.binary).run()
}

#[test]
fn on_a_full_disk_nothing_runs_unrecorded_and_room_heals_it() {
    if !is_root_or_skip() {
        return;
    }
    let world = repository(Account::Root);
    world.write(&world.project.join("call"), world.shell_payload("preToolUse", "ls"));
    let script = format!(
        "ask() {{ dc sandbox exec box -- {HOOK} --connector kiro <call; }}
         dc sandbox run shell --name box -d; ask
         cat /dev/zero >$state/filler 2>/dev/null || :
         while ask; do :; done
         dc sandbox run shell --rm -- touch ran || echo refused
         rm $state/filler; ask; test ! -e ran
         dc sandbox run shell --rm -- touch ran; dc sandbox list --json | grep -c '\"name\"'"
    );
    let outcome = on_small_disk(&world, &script).succeeds().prints("refused\n1\n");
    outcome.says("disk is full").says("No space left on device");
}

#[test]
fn a_read_only_state_folder_is_named() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    let refused =
        "mount -o remount,bind,ro $state; dc sandbox run shell -- touch ran || echo refused
                   mount -o remount,bind,rw $state";
    for earlier in [":", "dc sandbox run shell --rm -- true; dc gateway stop"] {
        let outcome = on_small_disk(
            &world,
            &format!("{earlier}; {refused}; dc sandbox run shell --name box -d"),
        );
        outcome
            .succeeds()
            .prints("refused")
            .says("Read-only file system")
            .says("hint: set DEFENSECLAW_HOME");
        world.host("rmdir ~/.defenseclaw; test ! -e ran");
    }
}

#[test]
fn a_damaged_audit_log_is_kept_and_a_new_one_begun() {
    // Its header, and all that follows its first page.
    for offset in [0, 4096] {
        let world = World::new(Account::Ordinary);
        world.start_box(&[]);
        world.judge("ls").succeeds();
        world.run(&["gateway", "stop"]).succeeds();
        // The last reader to leave folds the journal into the file.
        world.activity(&[]);
        let file =
            std::fs::File::options().write(true).open(world.state.join("store/audit.db")).unwrap();
        file.write_all_at(&vec![0x55; (file.metadata().unwrap().len() - offset) as usize], offset)
            .unwrap();
        world.sandbox("activity").exits(1).says("audit log is damaged");

        world.judge("pwd").succeeds();
        world.assert_logged("call", "pwd", "allow");
        world.sandbox("activity").prints("was damaged");
        assert_eq!(world.host("ls ~/.defenseclaw/store/audit-damaged-*.db | wc -l"), "1\n");
    }
}

/// A stand-in for a gateway of this protocol, which refuses every request as it would ours.
fn other_gateway(world: &World, protocol: u8) -> Child {
    let program = format!(
        "from socketserver import *
class Refuse(BaseRequestHandler):
    def handle(self): self.request.recv(99) and self.request.send(bytes([5, 0, 0, 0, 0, {protocol}, 0, 0, 1]))
server = ThreadingUnixStreamServer('{GATEWAY_SOCKET}', Refuse)
print(flush=True)
server.serve_forever()"
    );
    world.create_dir(&world.state.join("store"));
    let mut python = world.program("python3");
    python.args(["-c", &program]).current_dir(&world.state).stdout(Stdio::piped());
    let mut child = python.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    child
}

#[test]
fn an_older_gateway_is_replaced_and_a_newer_one_is_named() {
    let world = World::new(Account::Ordinary);
    let mut newer = other_gateway(&world, 99);
    world.inside(&[], "touch ran").exits(1).says("newer DefenseClaw").says("gateway stop");
    world.run(&["gateway", "stop"]).succeeds();
    newer.wait().unwrap();

    world.host(&format!("test ! -e ran; rm ~/.defenseclaw/{GATEWAY_SOCKET}"));
    let mut older = other_gateway(&world, 0);
    world.inside(&[], "true").succeeds();
    older.wait().unwrap();

    // Ours, in turn, tells a command of release 99 to replace it.
    let mut stream = UnixStream::connect(world.state.join(GATEWAY_SOCKET)).unwrap();
    stream.write_all(&[5, 0, 0, 0, 1, 99, 0, 0, 4]).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert_eq!(reply[..5], [5, 0, 0, 0, 0]);
}
