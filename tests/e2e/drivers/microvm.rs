//! What is particular to the microvm driver.

use super::subject::{Setting, Subject};
use crate::support::{Run, Server, eventually};

#[test]
fn a_machine_has_its_own_kernel_and_comes_back_from_a_kill() {
    let Some(mut subject) = Subject::new(Setting::Microvm) else { return };
    // The pinned one, from this machine's mirror of Debian.
    subject.world.set_env("DEFENSECLAW_MICROVM_KERNEL", "");
    let mut start = subject.online(&["sandbox", "run", "shell", "--name=box", "-d"]);
    start.args(subject.flags()).args(["--cpu=1", "--memory=400M"]).run().succeeds();
    let release = subject.exec("uname -r").succeeds().stdout;
    assert!(include_str!("../../../images/kernel.yaml").contains(&format!("release: {release}")));
    let size = subject
        .exec("nproc; awk '/MemTotal/ { print ($2 > 300000 && $2 < 409600) }' /proc/meminfo");
    assert_eq!(size.stdout, "1\n1\n");
    let boot_id = "cat /proc/sys/kernel/random/boot_id";
    assert_ne!(subject.exec(boot_id).succeeds().stdout, subject.outside(boot_id).stdout);
    assert_eq!(subject.exec("ls /sys/class/net").stdout, "lo\n");
    subject.exec("head -c1 /dev/vdb").says("Permission denied");

    subject.exec("echo kept > ~/file").succeeds();
    subject.kill_helper("qemu-system");
    eventually("it counts as stopped", || subject.listing() == ["box stopped"]);
    let again = subject.run(&["sandbox", "connect", "box", "--", "cat", "/sandbox/file"]);
    assert!(!again.succeeds().prints("kept").stderr.contains("making the image's disk"));
}

#[test]
fn a_guest_that_does_not_answer_is_an_error_that_names_the_setting() {
    let Some(mut subject) = Subject::new(Setting::Microvm) else { return };
    // As KVM behaves where it opens and boots nothing.
    let qemu = subject.home.join(format!("qemu-system-{}", std::env::consts::ARCH));
    subject.write(&subject.home.join("script"), "#!/bin/sh\nexec sleep 600\n");
    subject.program("install").arg(subject.home.join("script")).arg(qemu).run().succeeds();
    let path = format!("{}:/usr/bin:/bin", subject.home.display());
    subject.world.set_env("PATH", path);
    subject.world.set_env("DEFENSECLAW_MICROVM_TIMEOUT", "1");

    // A mirror that lacks the pinned kernel leaves this machine's, and one with other bytes nothing.
    let mirror = Server::start();
    subject.world.set_env("DEFENSECLAW_MICROVM_KERNEL", "");
    let pins = include_str!("../../../images/kernel.yaml");
    for path in pins.lines().filter_map(|line| line.trim().strip_prefix("path: ")) {
        mirror.serve(&format!("/forged/{path}"), "another kernel");
    }
    subject.world.set_env("DEFENSECLAW_DEBIAN_MIRROR", format!("http://{}/forged", mirror.address));
    subject.inside("true").exits(1).says("has the digest");
    subject.world.set_env("DEFENSECLAW_DEBIAN_MIRROR", format!("http://{}/", mirror.address));

    let refused = subject.inside("true").exits(1).says("Using the kernel /boot/vmlinuz");
    let refused = refused.says("did not answer in 1 s");
    refused.says("printed nothing").says("DEFENSECLAW_MICROVM_ACCEL=tcg");
    assert!(subject.listing().is_empty());
    eventually("no process is left", || subject.helpers().is_empty());

    subject.world.set_env("DEFENSECLAW_MICROVM_ACCEL", "fast");
    subject.inside("true").exits(1).says("DEFENSECLAW_MICROVM_ACCEL must be");
}
