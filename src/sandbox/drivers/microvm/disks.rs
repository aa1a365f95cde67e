//! Makes what a virtual machine boots from, and its disks. None of it takes root.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use launchers::layout::MODULES_DIR;

use super::Tools;
use super::kernel::Kernel;
use crate::digest::Digest;
use crate::home::create_private_dir;
use crate::image::Store;
use crate::sandbox::drivers::error::Result;
use crate::sandbox::drivers::{Room, programs};

/// The file is sparse, so it takes only what the agent has written.
const HOME_BYTES: u64 = 64 << 30;
/// The new file reads as zeroes, so its tables and journal need no writing.
const HOME_OPTIONS: [&str; 11] = [
    "-q",
    "-F",
    "-t",
    "ext4",
    "-m0",
    "-O",
    "sparse_super2",
    "-J",
    "size=64",
    "-E",
    "lazy_itable_init=1,lazy_journal_init=1,nodiscard",
];

/// The guest as the first process, and the kernel's modules.
pub fn initramfs(room: &Room, kernel: &Kernel) -> Result<PathBuf> {
    let found = fs_err::metadata(&kernel.file)?;
    let stamp = format!("{:?}", (&kernel.file, found.len(), found.modified()?));
    let name = format!("initramfs-{}", Digest::of(stamp.as_bytes()).short());
    made_once(Store::open(room.home)?.derived_path(room.image, &name)?, |file, _| {
        let mut archive = Cpio(io::BufWriter::new(fs_err::File::create(file)?));
        let modules = MODULES_DIR.trim_start_matches('/');
        archive.add("init", 0o100_755, &fs_err::read(&room.image.guest)?)?;
        archive.add(modules, 0o040_755, &[])?;
        for (position, (name, contents)) in kernel.modules()?.iter().enumerate() {
            archive.add(&format!("{modules}/{position:03}-{name}"), 0o100_644, contents)?;
        }
        archive.add("TRAILER!!!", 0, &[])?;
        Ok(archive.0.flush()?)
    })
}

/// The image, read-only and all root's.
pub fn root(room: &Room, tools: &Tools) -> Result<PathBuf> {
    made_once(Store::open(room.home)?.derived_path(room.image, "root.erofs")?, |file, work| {
        (room.note)("making the image's disk");
        let merged = work.join("root");
        room.image.layers.iter().rev().try_for_each(|layer| merge(layer, &merged))?;
        let mut make = Command::new(&tools.mkfs_erofs);
        programs::output(make.args(["--all-root", "--quiet", "-x-1"]).arg(file).arg(merged))
            .map(drop)
    })
}

pub fn home(room: &Room, tools: &Tools) -> Result<PathBuf> {
    made_once(room.folder.path().join("home.ext4"), |file, _| {
        fs_err::File::create(file)?.set_len(HOME_BYTES)?;
        programs::output(Command::new(&tools.mke2fs).args(HOME_OPTIONS).arg(file)).map(drop)
    })
}

/// `make` gets the file to write and a folder to work in. The file takes its place only when whole.
pub fn made_once(path: PathBuf, make: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
    if path.exists() {
        return Ok(path);
    }
    let only_maker = fs_err::File::create(path.with_added_extension("lock"))?;
    only_maker.file().lock()?;
    if !path.exists() {
        let work = path.with_added_extension("work");
        launchers::tree::remove(&work)?;
        create_private_dir(&work)?;
        let file = work.join("made");
        let made = make(&file, &work).and_then(|()| {
            fs_err::File::open(&file)?.sync_all()?;
            Ok(fs_err::rename(&file, &path)?)
        });
        launchers::tree::remove(&work)?;
        made?;
    }
    Ok(path)
}

/// Lays `upper` over `merged`, by hard links.
fn merge(upper: &Path, merged: &Path) -> io::Result<()> {
    let found = fs_err::symlink_metadata(upper)?;
    if !(found.is_dir() && merged.symlink_metadata().is_ok_and(|lower| lower.is_dir())) {
        launchers::tree::remove(merged)?;
        if found.is_symlink() {
            return fs_err::os::unix::fs::symlink(fs_err::read_link(upper)?, merged);
        } else if !found.is_dir() {
            return fs_err::hard_link(upper, merged);
        }
        fs_err::create_dir(merged)?;
        fs_err::set_permissions(merged, found.permissions())?;
    }
    fs_err::read_dir(upper)?.try_for_each(|entry| {
        let entry = entry?;
        merge(&entry.path(), &merged.join(entry.file_name()))
    })
}

/// The "new ASCII" format, which is the one that the kernel reads.
struct Cpio<W>(W);

impl<W: Write> Cpio<W> {
    fn add(&mut self, name: &str, mode: usize, contents: &[u8]) -> io::Result<()> {
        // Inode, mode, owner, group, links, time, size, two devices, the name's length, a checksum.
        let fields = [0, mode, 0, 0, 1, 0, contents.len(), 0, 0, 0, 0, name.len() + 1, 0];
        let fields = fields.map(|field| format!("{field:08x}")).concat();
        for part in [format!("070701{fields}{name}\0").as_bytes(), contents] {
            self.0.write_all(part)?;
            self.0.write_all(&[0; 3][..part.len().next_multiple_of(4) - part.len()])?;
        }
        Ok(())
    }
}
