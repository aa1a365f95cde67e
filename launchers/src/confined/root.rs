//! Opens what is beneath one folder.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::{Item, Kind, Status};

const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const FOLDER: OFlags = READ.union(OFlags::DIRECTORY);
const OWNERS_RIGHTS: u32 = 0o700;

/// Paths are relative to it, and the empty one is the folder itself.
///
/// An agent can take the owner's rights off a folder. They are put back for as long as this lives.
pub struct Root {
    top: OwnedFd,
    /// The modes that folders get when we are done.
    pub(super) final_modes: BTreeMap<PathBuf, u32>,
    /// We have just made it, so nobody relies on what is in it until we are done.
    pub(super) is_new: bool,
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut final_modes = BTreeMap::new();
        let top = match fs::open(path, FOLDER, Mode::empty()) {
            Err(Errno::ACCESS) => {
                let mode = path.metadata()?.permissions().mode() & 0o7777;
                fs::chmod(path, Mode::from_raw_mode((mode | OWNERS_RIGHTS) as _))?;
                final_modes.insert(PathBuf::new(), mode);
                fs::open(path, FOLDER, Mode::empty())?
            }
            opened => opened?,
        };
        Ok(Self { top, final_modes, is_new: false })
    }

    /// Makes the folder if it is missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        let is_new = !path.exists();
        std::fs::create_dir_all(path)?;
        let mut root = Self::open(path)?;
        root.is_new = is_new;
        Ok(root)
    }

    /// The folder's own status. It is as the agent left it, whatever we had to unlock.
    pub fn status(&self) -> io::Result<Status> {
        let status = status(&fs::fstat(&self.top)?);
        Ok(Status { mode: *self.final_modes.get(Path::new("")).unwrap_or(&status.mode), ..status })
    }

    /// A folder's items, sorted by name. Without `statuses`, only their inodes are filled in.
    pub fn list(&mut self, folder: &Path, statuses: bool) -> io::Result<Vec<Item>> {
        self.within(folder, |folder| items(folder, statuses))
    }

    /// The same for a folder that needs no unlocking.
    pub fn list_as_it_is(&self, folder: &Path, statuses: bool) -> io::Result<Vec<Item>> {
        items(self.descend(folder)?.as_fd(), statuses)
    }

    /// `None` if there is nothing at `path`, or only by way of a link.
    pub fn item(&mut self, path: &Path) -> io::Result<Option<Item>> {
        match self.at(path, item) {
            Err(error) if is_absent(&error) => Ok(None),
            found => found,
        }
    }

    /// Opens an ordinary file. Anything else counts as missing.
    pub fn file(&mut self, path: &Path) -> io::Result<File> {
        let opened = self.at(path, |folder, name| {
            // A pipe in its place must not hold us up.
            let open = || fs::openat(folder, name, READ | OFlags::NONBLOCK, Mode::empty());
            match open() {
                Err(Errno::ACCESS) => {
                    let mode = status(&fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?).mode;
                    set_mode(folder, name, mode | 0o400).map_err(|_| Errno::ACCESS)?;
                    let opened = open();
                    set_mode(folder, name, mode)?;
                    Ok(opened?)
                }
                opened => Ok(opened?),
            }
        });
        match opened.map(File::from) {
            Ok(file) if file.metadata()?.is_file() => Ok(file),
            Err(error) if !is_absent(&error) => Err(error),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    /// Does something to the last name of `path`, given the folder that holds it.
    pub fn at<T>(
        &mut self,
        path: &Path,
        mut action: impl FnMut(BorrowedFd, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        self.within(folder, |folder| action(folder, name))
    }

    pub fn within<T>(
        &mut self,
        folder: &Path,
        mut action: impl FnMut(BorrowedFd) -> io::Result<T>,
    ) -> io::Result<T> {
        match self.descend(folder).and_then(|open| action(open.as_fd())) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.unlock(folder).map_err(|_| error)?;
                action(self.descend(folder)?.as_fd())
            }
            result => result,
        }
    }

    /// Gives folders their modes, the deepest first.
    pub fn finish(&mut self) -> io::Result<()> {
        while let Some((path, mode)) = self.final_modes.pop_last() {
            let set = match path.file_name() {
                Some(_) => self.at(&path, |folder, name| set_mode(folder, name, mode)),
                None => fs::fchmod(&self.top, Mode::from_raw_mode(mode as _)).map_err(Into::into),
            };
            set.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    fn descend(&self, folder: &Path) -> io::Result<OwnedFd> {
        if !folder.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(ErrorKind::InvalidInput.into());
        }
        let path = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        #[cfg(target_os = "linux")]
        match fs::openat2(&self.top, path, FOLDER, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
            // Our own filter hides the call in some sandboxes.
            Err(Errno::NOSYS) => {}
            opened => return Ok(opened?),
        }
        let step = |open: OwnedFd, name| fs::openat(open, name, FOLDER, Mode::empty());
        Ok(path.iter().try_fold(self.top.try_clone()?, step)?)
    }

    fn unlock(&mut self, folder: &Path) -> io::Result<()> {
        let mut open = self.top.try_clone()?;
        let mode = status(&fs::fstat(&open)?).mode;
        if mode & OWNERS_RIGHTS != OWNERS_RIGHTS {
            fs::fchmod(&open, Mode::from_raw_mode((mode | OWNERS_RIGHTS) as _))?;
            self.final_modes.entry(PathBuf::new()).or_insert(mode);
        }
        let mut path = PathBuf::new();
        for name in folder {
            path.push(name);
            let mode = status(&fs::statat(&open, name, AtFlags::SYMLINK_NOFOLLOW)?).mode;
            if mode & OWNERS_RIGHTS != OWNERS_RIGHTS {
                set_mode(open.as_fd(), name, mode | OWNERS_RIGHTS)?;
                self.final_modes.entry(path.clone()).or_insert(mode);
            }
            open = fs::openat(&open, name, FOLDER, Mode::empty())?;
        }
        Ok(())
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        // Whoever must know calls `finish` first.
        let _ = self.finish();
    }
}

/// Whether a path led nowhere, or into a link or a file.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO)
    )
}

fn items(folder: BorrowedFd, statuses: bool) -> io::Result<Vec<Item>> {
    let mut items = Vec::new();
    for entry in fs::Dir::read_from(folder)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let known = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::RegularFile if !statuses => Kind::File,
            FileType::Directory if !statuses => Kind::Folder,
            _ => {
                items.extend(item(folder, name)?);
                continue;
            }
        };
        let status = Status { inode: entry.ino(), ..Status::default() };
        items.push(Item { name: name.into(), kind: known, status });
    }
    items.sort_unstable_by(|left, right| left.name.cmp(&right.name));
    Ok(items)
}

fn item(folder: BorrowedFd, name: &OsStr) -> io::Result<Option<Item>> {
    let stat = match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(None),
        stat => stat?,
    };
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Folder,
        FileType::Socket => Kind::Socket,
        FileType::Symlink => match fs::readlinkat(folder, name, Vec::new()) {
            // It has been replaced meanwhile.
            Err(Errno::NOENT | Errno::INVAL) => return Ok(None),
            target => Kind::Link(OsString::from_vec(target?.into_bytes())),
        },
        _ => Kind::Special,
    };
    Ok(Some(Item { name: name.into(), kind, status: status(&stat) }))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
fn status(stat: &Stat) -> Status {
    let nanoseconds =
        |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
    Status {
        mode: stat.st_mode as u32 & 0o7777,
        owner: (stat.st_uid, stat.st_gid),
        size: stat.st_size as u64,
        inode: stat.st_ino as u64,
        modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}

#[cfg(target_os = "linux")]
pub(super) fn set_mode(folder: BorrowedFd, name: &OsStr, mode: u32) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    // Before Linux 6.6, this is the only way to change a mode and follow no link.
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let exact = fs::openat(folder, name, flags, Mode::empty())?;
    Ok(fs::chmod(format!("/proc/self/fd/{}", exact.as_raw_fd()), Mode::from_raw_mode(mode))?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn set_mode(folder: BorrowedFd, name: &OsStr, mode: u32) -> io::Result<()> {
    Ok(fs::chmodat(folder, name, Mode::from_raw_mode(mode as _), AtFlags::SYMLINK_NOFOLLOW)?)
}
