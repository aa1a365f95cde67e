//! Many sandboxes and hooks at once, and one sandbox that misbehaves.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use launchers::layout::{HOOK_SOCKET, PROXY_PORT};
use serde_json::json;

use crate::support::{Account, HOOK, Run, World, eventually, short_or_long};

fn in_parallel(count: usize, job: impl Fn(usize) + Sync) {
    let job = &job;
    std::thread::scope(|scope| (0..count).for_each(|index| drop(scope.spawn(move || job(index)))));
}

/// Each has a project that denies the command `only-N`, and no other.
fn start_numbered(world: &World, number: usize) {
    let project = world.home.join(format!("project-{number}"));
    let rule =
        json!({ "capability": "shell", "effect": "deny", "match": [format!("only-{number} *")] });
    world.write(&project.join(".defenseclaw/policy.yaml"), json!({ "rules": [rule] }).to_string());
    let run = ["sandbox", "run", "shell", "-d", "--name", &format!("box-{number}")];
    world.command(&run).current_dir(project).run().succeeds();
}

#[test]
fn no_verdict_is_lost_wrong_or_another_sandboxes_and_nothing_leaks() {
    let (sandboxes, clients, hooks) = short_or_long((8, 16, 3200), (100, 64, 100_000));
    const WAVES: usize = 4;
    let pairs = (hooks as usize).div_ceil(WAVES * clients * 2);
    let world = World::new(Account::Ordinary);
    world.inside(&[], "true").succeeds();
    let idle_descriptors = world.gateway_descriptors();
    in_parallel(sandboxes, |number| start_numbered(&world, number));

    let sandbox_of = |wave: usize, client: usize| (wave * clients + client) % sandboxes;
    let mut kilobytes = Vec::new();
    for wave in 0..WAVES {
        in_parallel(clients, |client| {
            let own = sandbox_of(wave, client);
            let ask = |number: usize| {
                let call = json!({ "hook_event_name": "preToolUse", "tool_name": "shell", "tool_input": { "command": format!("only-{number} x") } });
                format!("{HOOK} --connector kiro <<<'{call}' 2>/dev/null; echo -n $?")
            };
            let script =
                format!("for _ in $(seq {pairs}); do {}; {}; done", ask(own), ask(own + 1));
            let asked =
                world.run(&["sandbox", "exec", &format!("box-{own}"), "bash", "-c", &script]);
            assert_eq!(asked.succeeds().stdout, "20".repeat(pairs));
        });
        kilobytes.push(world.gateway_kilobytes());
    }
    // By the end of the second wave, every sandbox has been used.
    assert!(kilobytes[WAVES - 1] < kilobytes[1] + 4096, "{kilobytes:?}");

    let (mut expected, mut logged) = (BTreeMap::new(), BTreeMap::new());
    for own in (0..WAVES * clients).map(|turn| turn % sandboxes) {
        for (number, verdict) in [(own, "deny"), (own + 1, "allow")] {
            let key = json!([format!("box-{own}"), format!("only-{number} x"), verdict]);
            *expected.entry(key.to_string()).or_insert(0) += pairs;
        }
    }
    for entry in world.activity(&[]) {
        let key = json!([entry["sandbox"], entry["subject"], entry["verdict"]]);
        *logged.entry(key.to_string()).or_insert(0) += 1;
    }
    assert_eq!(logged, expected);

    in_parallel(sandboxes, |number| {
        drop(world.sandbox(&format!("delete box-{number}")).succeeds())
    });
    // The first start's own may still have been open when they were counted.
    eventually("the descriptors are closed", || {
        world.gateway_descriptors() <= idle_descriptors + 2
    });
}

#[test]
fn a_sandbox_that_stalls_floods_and_sends_nonsense_troubles_no_other() {
    let world = World::new(Account::Ordinary);
    world.add_probe();
    world.start_box(&[]);
    world.judge("ls").succeeds();
    let (gateway, kilobytes) = (world.gateway_folder(), world.gateway_kilobytes());

    let proxy = format!("127.0.0.1:{PROXY_PORT}");
    let abuse =
        ["sandbox", "run", "shell", "--name", "bad", "--", "./probe", "abuse", HOOK_SOCKET, &proxy];
    let mut abuser =
        world.command(&abuse).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut said = BufReader::new(abuser.stdout.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "stalling");
    for _ in 0..short_or_long(20, 2000) {
        world.judge("ls").succeeds();
        world.judge("rm -rf /").exits(2).says("built-in");
    }
    world.inside(&[], "true").succeeds();
    assert!(world.gateway_kilobytes() < kilobytes + (100 << 10));
    assert_eq!((abuser.try_wait().unwrap(), world.gateway_folder()), (None, gateway));
    world.sandbox("stop bad").succeeds();
    abuser.wait().unwrap();
}
