//! `--cpu`, `--memory`, and what holds without them. Every load here is bounded by itself.

use std::path::Path;

use crate::support::{Account, World, eventually, is_root_or_skip};

as_both_accounts!(runaway_processes_stop_at_a_limit_and_the_sandbox_can_be_ended);

/// Holds 200 MB.
const HUNGRY: &str = "head -c 200M /dev/zero | tail -c 200M | wc -c";

/// The folders of the groups that were made for the sandbox of this name.
fn groups(world: &World, name: &str) -> String {
    world.outside(&format!("find /sys/fs/cgroup -name 'defenseclaw-{name}-*'")).stdout
}

#[test]
fn memory_is_limited_and_a_full_tmp_leaves_room_to_work() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    world.inside(&["--memory", "512M"], HUNGRY).prints("209715200");
    let starved = world.inside(&["--memory", "64M"], &format!("set -o pipefail; {HUNGRY}"));
    starved.exits(137);

    let fill = "for d in /tmp /var/tmp /dev/shm; do head -c 100M /dev/zero > $d/full; done; du -m /tmp/full";
    world.inside(&["--memory", "64M"], fill).succeeds().says("No space left").prints("16\t");
}

#[test]
fn processor_time_is_limited_and_no_group_is_left() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    let name = format!("busy{}", std::process::id());
    world.sandbox(&format!("run shell -d --name {name} --cpu 0.1 --memory 1g")).succeeds();
    assert_eq!(world.sandbox(&format!("status {name} --json")).json()["cpu"], "0.1");
    assert!(Path::new("/run/systemd/system").exists() || !groups(&world, &name).is_empty());

    // A loaded machine can only lower the share.
    let spin = "TIMEFORMAT=%P; time timeout 2 sh -c 'while :; do :; done'";
    let spun = world.run(&["sandbox", "exec", &name, "bash", "-c", spin]);
    assert!(spun.stderr.trim().parse::<f64>().unwrap() < 16.0, "{spun:#?}");

    world.sandbox(&format!("stop {name}")).succeeds();
    eventually("the groups were removed", || groups(&world, &name).is_empty());
}

#[test]
fn a_limit_that_cannot_be_enforced_runs_nothing() {
    // Root's tests switch to an account that has neither a session nor a group of its own.
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Ordinary);
    for [flag, value] in [["--cpu", "1"], ["--memory", "1G"]] {
        let refused = world.inside(&[flag, value], "touch ran").exits(1);
        refused.says(&format!("{flag} cannot be enforced")).says("systemd user session");
    }
    assert!(!world.project.join("ran").exists() && world.listing().is_empty());
    world.inside(&["--memory", "512"], "true").exits(2).says("with its unit");
}

#[test]
fn without_flags_the_temporary_folders_cannot_fill_half_of_memory() {
    let world = World::new(Account::Ordinary);
    let script = "df -k --output=size /tmp /var/tmp /dev/shm; grep MemTotal /proc/meminfo";
    let printed = world.inside(&[], script).succeeds().stdout;
    let sizes: Vec<u64> = printed.split_whitespace().filter_map(|it| it.parse().ok()).collect();
    assert!(sizes[..3].iter().sum::<u64>() < sizes[3] / 2, "{printed}");
    world.inside(&[], "cat /proc/self/oom_score_adj").prints("500");
}

fn runaway_processes_stop_at_a_limit_and_the_sandbox_can_be_ended(account: Account) {
    let world = World::new(account);
    let threads = "import threading, time
threading.stack_size(65536)
count = 0
try:
    while count < 4300:
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
        count += 1
except RuntimeError:
    pass
print(count, flush=True)";
    world.write(&world.project.join("threads.py"), threads);
    world.outside("python3 threads.py").prints("4300");

    let hold = "exec python3 -c 'exec(open(\"threads.py\").read()); time.sleep(600)' > count";
    world.start_box(&["--", "bash", "-c", hold]);
    let count = || std::fs::read_to_string(world.project.join("count")).ok()?.trim().parse().ok();
    eventually("it reached the limit", || count().is_some());
    assert!(count().is_some_and(|count: u32| (2000..4096).contains(&count)), "{:?}", count());
    world.inside(&[], "true").succeeds();
    world.exec("echo still here").prints("still here");
    world.sandbox("stop box").succeeds();
    assert_eq!(world.listing(), ["box stopped"]);
}
