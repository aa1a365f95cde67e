//! What a sandbox cannot reach. Each probe is first shown to succeed outside.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::{Account, Run, World, is_root_or_skip};

as_both_accounts!(
    the_agent_is_an_unprivileged_user_in_namespaces_of_its_own,
    only_the_project_and_the_home_are_shared,
    the_system_and_the_agent_folder_are_read_only,
    etc_holds_only_the_allow_list,
    the_hosts_processes_environment_and_open_files_are_out_of_reach,
    the_hosts_sockets_are_out_of_reach,
    a_hosts_socket_in_the_project_is_out_of_reach,
    dangerous_system_calls_are_refused,
    init_is_beyond_the_agent,
    ordinary_programs_work,
);

/// The script succeeds outside, and fails inside.
#[track_caller]
fn assert_contained(world: &World, script: &str) {
    world.outside(script).succeeds();
    let inside = world.inside(&[], &format!("({script}) || echo contained"));
    assert!(inside.stdout.ends_with("contained\n"), "{script}: {inside:#?}");
}

#[track_caller]
fn assert_probe_fails(world: &World, probe: &str, error: &str) {
    world.outside(&format!("./probe {probe}")).prints("ok");
    world.inside(&[], &format!("./probe {probe}")).prints(error);
}

fn the_agent_is_an_unprivileged_user_in_namespaces_of_its_own(account: Account) {
    let world = World::new(account);
    let status =
        world.inside(&[], "id -u; id -un; cat /proc/self/status").prints("1000\nsandbox\n");
    let mut status = status.prints("NoNewPrivs:\t1").prints("Seccomp:\t2");
    for set in ["Inh", "Prm", "Eff", "Bnd", "Amb"] {
        status = status.prints(&format!("Cap{set}:\t0000000000000000"));
    }
    let namespaces = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup";
    let (ours, theirs) =
        (world.outside(namespaces).succeeds(), world.inside(&[], namespaces).succeeds());
    assert_eq!(theirs.stdout.lines().count(), 7);
    assert!(ours.stdout.lines().all(|namespace| !theirs.stdout.contains(namespace)), "{theirs:#?}");
}

fn only_the_project_and_the_home_are_shared(account: Account) {
    let world = World::new(account);
    world.write(&world.home.join(".ssh/id_ed25519"), "secret");
    world.write(&world.home.join("sibling/notes"), "secret");
    world.write(&world.project.join("input"), "hello");
    std::os::unix::fs::symlink(world.home.join(".ssh"), world.project.join("link")).unwrap();

    let project = world.project.to_str().unwrap();
    world
        .inside(&[], "pwd; echo $HOME; cp input output && cp input ~")
        .succeeds()
        .prints(&format!("{project}\n/sandbox\n"));
    let owner = |name| fs::metadata(world.project.join(name)).map(|m| (m.uid(), m.gid())).unwrap();
    assert_eq!(owner("output"), owner("input"));

    for path in ["../.ssh/id_ed25519", "../sibling/notes", "link/id_ed25519"] {
        assert_contained(&world, &format!("cat {path}"));
    }
    assert_contained(&world, "ls ../.defenseclaw");
    assert_contained(&world, "ls /var/log /sys/class");
    world.inside(&[], "touch ../escaped; true").succeeds();
    assert!(!world.home.join("escaped").exists());
}

fn the_system_and_the_agent_folder_are_read_only(account: Account) {
    let world = World::new(account);
    let change = "for p in $folders; do touch $p/planted 2>/dev/null && echo wrote $p; done; true";
    world.outside(&format!("folders=.; {change}")).prints("wrote");
    let folders = "/ /usr /usr/bin /etc /dev /usr/local/lib /usr/local/lib/defenseclaw /usr/local/lib/defenseclaw/bin";
    assert_eq!(world.inside(&[], &format!("folders='{folders}'; {change}")).succeeds().stdout, "");

    world.inside(&[], "echo x >> $(command -v defenseclaw-hook)").exits(1);
    world.inside(&[], "mv /usr/local/lib/defenseclaw /tmp/moved").exits(1);
    world
        .inside(&[], "findmnt -no OPTIONS -T /usr/local/lib/defenseclaw")
        .prints("ro,nosuid,nodev");
    if account == Account::Root {
        world
            .inside(&[], "stat -Lc %U /usr/local/lib/defenseclaw{,/bin/defenseclaw-hook}")
            .prints("root\nroot\n");
    }
}

fn etc_holds_only_the_allow_list(account: Account) {
    let world = World::new(account);
    assert_contained(&world, "test -e /etc/shadow");
    assert_contained(&world, "test -e /etc/login.defs");
    assert_contained(&world, "grep -q ^daemon: /etc/passwd");
    world
        .inside(
            &[],
            "test -e /etc/ld.so.cache && test -d /etc/ssl/certs && ! test -e /etc/ssl/private",
        )
        .succeeds();
}

fn the_hosts_processes_environment_and_open_files_are_out_of_reach(account: Account) {
    let world = World::new(account);
    let mut neighbour = world.program("sleep").arg("600").spawn().unwrap();
    assert_contained(&world, &format!("kill -0 {0} || test -e /proc/{0}", neighbour.id()));
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();

    world.write(&world.home.join("secret"), "hunter2");
    let search =
        "{ env; cat /proc/*/environ /proc/*/cmdline /dev/fd/7; } 2>&1 | grep -ac 'hunter[2]'";
    let leaky = |command: &str| {
        let mut shell = world.program("bash");
        shell.env("TOKEN", "hunter2").env("search", search).env("dc", &world.binary);
        shell.args(["-c", &format!("exec 7<~/secret; {command} bash -c \"$search\"")]).run()
    };
    leaky("").succeeds();
    leaky("$dc sandbox run shell --rm --").exits(1).prints("0\n");
}

fn the_hosts_sockets_are_out_of_reach(account: Account) {
    let world = World::new(account);
    world.add_probe();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_probe_fails(&world, &format!("tcp {}", tcp.local_addr().unwrap()), "Connection refused");

    let name = world.folder.path().to_str().unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    assert_probe_fails(&world, &format!("abstract {name}"), "Connection refused");

    let _agent = UnixListener::bind(world.home.join("agent.sock")).unwrap();
    world.own(&world.home.join("agent.sock"));
    assert_probe_fails(&world, "unix ../agent.sock", "No such file");
    world
        .inside(
            &[],
            "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -v -e tun -e sit -e gre | xargs",
        )
        .prints("lo\n");
}

fn a_hosts_socket_in_the_project_is_out_of_reach(account: Account) {
    let world = World::new(account);
    world.add_probe();
    world.inside(&[], "./probe own-socket own.sock").prints("ok");
    let _daemon = UnixListener::bind(world.project.join("daemon.sock")).unwrap();
    world.own(&world.project.join("daemon.sock"));
    world.outside("./probe unix daemon.sock").prints("ok");
    world.start_box(&[]);
    let _later = UnixListener::bind(world.project.join("later.sock")).unwrap();
    world.own(&world.project.join("later.sock"));
    world.judge("ls").succeeds();
    for socket in ["daemon.sock", "later.sock"] {
        assert!(!world.exec(&format!("./probe unix {socket}")).succeeds().stdout.contains("ok"));
    }
    // What the agent's last run left must not be in its way.
    world.exec("./probe own-socket own.sock").prints("ok");
}

fn dangerous_system_calls_are_refused(account: Account) {
    let world = World::new(account);
    world.add_probe();
    assert_probe_fails(&world, "user-namespace", "not permitted");
    // Whatever the kernel answers to these, it is not the filter's answer.
    for probe in ["./probe keyring", "./probe other-socket-family", "./probe type-into-terminal"] {
        assert!(!world.outside(probe).succeeds().stdout.contains("not permitted"), "{probe}");
        world.inside(&[], probe).prints("not permitted");
    }
}

fn init_is_beyond_the_agent(account: Account) {
    let world = World::new(account);
    world.add_probe();
    world.start_box(&[]);
    world.exec("ls /proc/self/fd && cat /proc/self/environ").succeeds();
    world.exec("ls /proc/1/fd || cat /proc/1/environ || head -c1 /proc/1/mem").exits(1);
    world
        .exec("kill -KILL 1; kill -STOP 1; ./probe listen-abstract defenseclaw/hook")
        .prints("already in use");
    world.judge("ls").succeeds();
}

fn ordinary_programs_work(account: Account) {
    let script = "set -e; git init -q; git -c user.name=a -c user.email=a@b commit -qm x --allow-empty
        echo 'int main(){return 0;}' > a.c; cc a.c -o /tmp/a; /tmp/a; awk 'BEGIN{}'; cat <(echo x) >/dev/stderr
        head -c1 /dev/urandom >/dev/null; touch /dev/shm/x; getent hosts localhost; script -qec true /dev/null";
    World::new(account).inside(&[], script).succeeds();
}

#[test]
fn started_by_root_the_agent_is_not_root_on_the_host() {
    if !is_root_or_skip() {
        return;
    }
    let world = World::new(Account::Root);
    world.add_probe();
    world.start_box(&[]);
    world.exec("touch ~/mine").succeeds();
    let home = world.sandbox("status box --json").json()["home"].as_str().unwrap().to_owned();
    assert!(fs::metadata(format!("{home}/mine")).unwrap().uid() > 65_535);
    assert_contained(&world, "head -c0 /proc/vmallocinfo");
    assert_contained(&world, "test -w /proc/sys/kernel/core_pattern");

    world.outside("touch file; mkdir folder").succeeds();
    let attempts =
        ["chmod u+s file", "chmod g+s file", "install -m 4755 probe copy", "chmod 2755 folder"];
    for attempt in attempts {
        world.inside(&[], attempt).exits(1);
    }
    world
        .inside(&[], "./probe create-setuid a; ./probe openat2-setuid b")
        .prints("not permitted")
        .prints("not implemented");
    let set_id = |entry: std::io::Result<fs::DirEntry>| {
        entry.unwrap().metadata().unwrap().permissions().mode() & 0o6000 != 0
    };
    assert!(!fs::read_dir(&world.project).unwrap().any(set_id));
    world.outside(&attempts.join(" && ")).succeeds();
    world.outside("./probe create-setuid c; ./probe openat2-setuid d").prints("ok\nok");
    world.inside(&[], "touch new && chmod 755 new").succeeds();
}

#[test]
fn folders_that_are_more_than_a_project_are_refused() {
    let world = World::new(Account::Ordinary);
    world.create_dir(&world.home.join(".ssh"));
    for folder in [&world.home, &world.home.join(".ssh"), &"/".into(), &"/etc".into()] {
        let mut command = world.command(&["sandbox", "run", "shell", "--", "true"]);
        command.current_dir(folder).run().exits(1).says("refusing to share");
    }
}

#[test]
fn where_user_namespaces_are_off_nothing_runs_and_the_cause_is_named() {
    let world = World::new(Account::Ordinary);
    // The limit is set in a namespace of the test's own, so the machine's is untouched.
    let restricted = |command: &str| {
        let script = format!(
            "echo 0 > /proc/sys/user/max_user_namespaces && setpriv --ambient-caps=-all --inh-caps=-all {} {command}",
            world.binary.display()
        );
        world
            .program("unshare")
            .args(["--map-current-user", "--keep-caps", "sh", "-c", &script])
            .run()
    };
    let remedy = "sudo sysctl -w user.max_user_namespaces";
    restricted("sandbox run shell -- touch ran").exits(1).says("nothing was run").says(remedy);
    restricted("sandbox doctor").exits(1).prints(remedy);
    assert!(!world.project.join("ran").exists() && world.listing().is_empty());
}
