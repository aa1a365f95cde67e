//! Changes what is beneath a [`Root`], one name at a time.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Root;
use super::root::{is_absent, set_mode};

/// A file's name until it is whole. It ends as git's lock files do, so git never takes it for a ref.
pub const UNFINISHED: &str = ".defenseclaw-unfinished.lock";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// Of a file, a link or an empty folder.
    Remove,
    /// Makes the folder if it is missing. It gets its mode at the end.
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        modified: SystemTime,
    },
    Link(OsString),
    Mode(u32),
}

impl Root {
    /// `contents` are a file's. `owner` takes effect only for root, and is for what is created.
    pub fn edit(
        &mut self,
        path: &Path,
        edit: &Edit,
        owner: Option<(u32, u32)>,
        mut contents: impl Read,
    ) -> io::Result<()> {
        let owner = owner.filter(|_| rustix::process::geteuid().is_root());
        let (unfinished, is_new) = (OsStr::new(UNFINISHED), self.is_new);
        match edit {
            Edit::Remove => {
                self.final_modes.remove(path);
                self.at(path, remove).or_else(|e| if is_absent(&e) { Ok(()) } else { Err(e) })
            }
            &Edit::Folder { mode } => {
                if path.file_name().is_some() {
                    self.at(path, |folder, name| match fs::mkdirat(folder, name, Mode::RWXU) {
                        Err(Errno::EXIST) => Ok(()),
                        made => give(folder, name, made.map(|()| owner)?),
                    })?;
                }
                self.final_modes.insert(path.into(), mode);
                Ok(())
            }
            &Edit::File { mode, modified } => self.at(path, |folder, name| {
                let unfinished = if is_new { name } else { unfinished };
                let mut file = create(folder, unfinished)?;
                let written = io::copy(&mut contents, &mut file).and_then(|_| {
                    give(folder, unfinished, owner)?;
                    fs::fchmod(&file, Mode::from_raw_mode(mode as _))?;
                    file.set_modified(modified)?;
                    if !is_new {
                        fs::renameat(folder, unfinished, folder, name)?;
                    }
                    Ok(())
                });
                written.inspect_err(|_| drop(remove(folder, unfinished)))
            }),
            Edit::Link(target) => self.at(path, |folder, name| {
                let _ = remove(folder, unfinished);
                fs::symlinkat(target, folder, unfinished)?;
                give(folder, unfinished, owner)?;
                Ok(fs::renameat(folder, unfinished, folder, name)?)
            }),
            &Edit::Mode(mode) => self.at(path, |folder, name| set_mode(folder, name, mode)),
        }
    }

    /// Makes a folder and its missing parents, like those that `mkdir` makes.
    pub fn create_folders(&mut self, path: &Path, owner: Option<(u32, u32)>) -> io::Result<()> {
        let owner = owner.filter(|_| rustix::process::geteuid().is_root());
        match self.within(path, |_| Ok(())) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            present => return present,
        }
        self.create_folders(path.parent().ok_or(ErrorKind::NotFound)?, owner)?;
        self.at(path, |folder, name| match fs::mkdirat(folder, name, Mode::from_raw_mode(0o777)) {
            Err(Errno::EXIST) => Ok(()),
            made => give(folder, name, made.map(|()| owner)?),
        })
    }

    /// Moves a file or folder within the root.
    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        // Each folder is unlocked in turn, which only a change to it can bring about.
        let [(source, old), (target, new)] = [from, to].map(|path| {
            let writable = self.at(path, |folder, _| {
                fs::accessat(folder, ".", fs::Access::WRITE_OK, AtFlags::empty())?;
                folder.try_clone_to_owned()
            });
            (writable, path.file_name().unwrap_or_default())
        });
        Ok(fs::renameat(source?, old, target?, new)?)
    }
}

fn create(folder: BorrowedFd, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let open = || fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR);
    match open() {
        // A command was killed while it wrote here.
        Err(Errno::EXIST) => remove(folder, name).and_then(|()| Ok(open()?.into())),
        opened => Ok(opened?.into()),
    }
}

fn remove(folder: BorrowedFd, name: &OsStr) -> io::Result<()> {
    match fs::unlinkat(folder, name, AtFlags::empty()) {
        // Linux and macOS differ in what they say of a folder.
        Err(first @ (Errno::ISDIR | Errno::PERM)) => {
            let removed = fs::unlinkat(folder, name, AtFlags::REMOVEDIR);
            Ok(removed.map_err(|error| if error == Errno::NOTDIR { first } else { error })?)
        }
        removed => Ok(removed?),
    }
}

fn give(folder: BorrowedFd, name: &OsStr, owner: Option<(u32, u32)>) -> io::Result<()> {
    let Some((user, group)) = owner else { return Ok(()) };
    let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
    Ok(fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
}
