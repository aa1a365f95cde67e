//! Small bases, made of this machine's own programs, as no registry is at hand.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::archive::{Tar, sha256};

const BUSYBOX: &str = "/bin/busybox";
const PROGRAMS: [&str; 4] = ["bash", "curl", "git", "timeout"];
/// What the stand-ins and Claude Code are linked with besides.
const LIBRARIES: [&str; 5] =
    ["libgcc_s.so.1", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1"];

/// Those programs with glibc, and BusyBox for the rest.
pub fn glibc() -> Tar {
    let programs = PROGRAMS.map(|name| format!("/usr/bin/{name}"));
    let linked = printed(Command::new("ldd").args(&programs));
    let linked =
        linked.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let more = LIBRARIES.map(|name| format!("/lib/{}-linux-gnu/{name}", std::env::consts::ARCH));
    let files: BTreeSet<_> = linked.map(String::from).chain(more).chain(programs).collect();
    // Docker's vfs storage gives a folder that is only implied the mode 0600.
    let folders: BTreeSet<_> =
        files.iter().flat_map(|it| Path::new(&it[1..]).ancestors().skip(1)).collect();
    let folders = folders.iter().filter_map(|it| it.to_str()).filter(|it| it.starts_with("lib"));
    let tar = folders.fold(busybox(), |tar, folder| tar.folder(folder, 0o755));
    files.iter().fold(tar, |tar, path| copy(tar, path))
}

/// musl's loader and BusyBox, as Alpine has, and no glibc.
pub fn musl() -> Tar {
    copy(busybox(), &musl_loader())
}

pub fn musl_loader() -> String {
    format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH)
}

fn busybox() -> Tar {
    let tar = Tar::default()
        .folder("tmp", 0o1777)
        .folder("usr", 0o755)
        .folder("usr/bin", 0o755)
        .symlink("bin", "usr/bin");
    let tar = tar.file("usr/bin/busybox", 0o755, std::fs::read(BUSYBOX).unwrap());
    let applets = printed(Command::new(BUSYBOX).arg("--list"));
    let applets = applets.lines().filter(|&name| name != "busybox" && !PROGRAMS.contains(&name));
    applets.fold(tar, |tar, name| tar.symlink(&format!("usr/bin/{name}"), "busybox"))
}

fn copy(tar: Tar, path: &str) -> Tar {
    tar.file(&path[1..], 0o755, std::fs::read(path).unwrap())
}

/// As `docker save` writes it.
pub fn archive(layer: &Tar) -> Vec<u8> {
    let layer = layer.plain();
    let rootfs = json!({ "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] });
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let config = json!({ "architecture": architecture, "os": "linux", "rootfs": rootfs });
    let manifest = json!([{ "Config": "config.json", "Layers": ["layer.tar"] }]);
    let tar = Tar::default().file("manifest.json", 0o644, manifest.to_string());
    tar.file("config.json", 0o644, config.to_string()).file("layer.tar", 0o644, layer).plain()
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}
