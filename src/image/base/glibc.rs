//! Decides whether the host's C library can run a harness.

use std::path::Path;
use std::process::Command;

use super::Base;
use crate::harness::manifest::{Architecture, GlibcVersion, Manifest};
use crate::image::store::disk;
use crate::image::{Note, Store};

/// Where every program that uses glibc looks for its loader. An upgrade replaces this file.
const LOADER: &str = if cfg!(target_arch = "aarch64") {
    "/lib/ld-linux-aarch64.so.1"
} else {
    "/lib64/ld-linux-x86-64.so.2"
};

/// `wanted`, or `pinned` in place of a host whose glibc is below the manifest's floor.
pub fn able_to_run(store: &Store, wanted: &Base, manifest: &Manifest, note: Note) -> Base {
    let (Base::Host, Some(floor)) = (wanted, Architecture::choose(&manifest.glibc)) else {
        return wanted.clone();
    };
    let found = match host_version(store) {
        Some(version) if version >= *floor => return Base::Host,
        Some(version) => version.to_string(),
        None => "none".into(),
    };
    let title = &manifest.title;
    note(&format!(
        "{title} needs glibc {floor} and this host has {found}, so the base is `pinned`"
    ));
    Base::Pinned
}

/// Asking takes a process, so the answer is kept for as long as the loader stays the same.
fn host_version(store: &Store) -> Option<GlibcVersion> {
    let stamp = disk::stamp(Path::new(LOADER)).ok()?;
    let memo = store.memo_path("glibc");
    let remembered = std::fs::read_to_string(&memo).unwrap_or_default();
    if let Some(version) = remembered.strip_prefix(&stamp).and_then(parse) {
        return Some(version);
    }
    let mut getconf = Command::new("getconf");
    let output = getconf.env("PATH", "/usr/bin:/bin").arg("GNU_LIBC_VERSION").output().ok()?;
    let answer = String::from_utf8(output.stdout).ok()?;
    // Without the memo, the next start asks again.
    let _ = store.write(&memo, format!("{stamp}{answer}").as_bytes());
    parse(&answer)
}

fn parse(answer: &str) -> Option<GlibcVersion> {
    answer.strip_prefix("glibc ")?.to_owned().try_into().ok()
}
