//! A tree of files that can be read and changed, wherever it is.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use launchers::confined::{Edit, Item, Kind, Root};

use super::error::if_present;

/// For files that are parsed or compared as text, such as `.gitignore`.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

const FOLDERS_PER_THREAD: usize = 64;
const MAX_THREADS: usize = 8;

pub trait Files {
    /// Many at once, because each answer may have far to come.
    fn list(&mut self, folders: &[PathBuf]) -> io::Result<Vec<io::Result<Vec<Item>>>>;

    fn read(&mut self, path: &Path) -> io::Result<Box<dyn Read + '_>>;

    fn edit(
        &mut self,
        path: &Path,
        edit: &Edit,
        owner: Option<(u32, u32)>,
        contents: &mut dyn Read,
    ) -> io::Result<()>;

    /// Returns once every edit has been made.
    fn finish(&mut self) -> io::Result<()>;

    /// The start of an ordinary file, or `None` if there is none.
    fn read_start(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let read =
            self.read(path).and_then(|file| file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes));
        Ok(if_present(read)?.map(|_| bytes))
    }
}

impl Files for Root {
    fn list(&mut self, folders: &[PathBuf]) -> io::Result<Vec<io::Result<Vec<Item>>>> {
        let threads = match folders.len() / FOLDERS_PER_THREAD {
            0 | 1 => 1,
            shares => std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(shares)
                .min(MAX_THREADS),
        };
        let shared = &*self;
        let list =
            |some: &[PathBuf]| Vec::from_iter(some.iter().map(|it| shared.list_as_it_is(it, true)));
        let listings = std::thread::scope(|scope| {
            let mut shares = folders.chunks(folders.len().div_ceil(threads).max(1));
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|some| scope.spawn(move || list(some))).collect();
            let all = [Ok(list(own))].into_iter().chain(others.into_iter().map(|it| it.join()));
            all.collect::<Result<Vec<_>, _>>().map_err(|_| io::Error::other("a thread failed"))
        })?;
        // Unlocking a folder is for one thread alone.
        let insist = |(listing, folder): (io::Result<_>, &PathBuf)| {
            listing.or_else(|_| Root::list(self, folder, true))
        };
        Ok(listings.into_iter().flatten().zip(folders).map(insist).collect())
    }

    fn read(&mut self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.file(path)?))
    }

    fn edit(
        &mut self,
        path: &Path,
        edit: &Edit,
        owner: Option<(u32, u32)>,
        contents: &mut dyn Read,
    ) -> io::Result<()> {
        Root::edit(self, path, edit, owner, contents)
    }

    fn finish(&mut self) -> io::Result<()> {
        Root::finish(self)
    }
}

/// A [`Root`] that lists names without their statuses, and shows each folder to `visit` first.
/// That may know the listing already.
pub struct Names<'a> {
    pub root: &'a mut Root,
    pub visit: &'a mut dyn FnMut(&mut Root, &Path) -> Option<Vec<Item>>,
}

impl Files for Names<'_> {
    fn list(&mut self, folders: &[PathBuf]) -> io::Result<Vec<io::Result<Vec<Item>>>> {
        let list = |folder: &PathBuf| {
            (self.visit)(self.root, folder).map_or_else(|| self.root.list(folder, false), Ok)
        };
        Ok(folders.iter().map(list).collect())
    }

    fn read(&mut self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Files::read(self.root, path)
    }

    fn edit(
        &mut self,
        _: &Path,
        _: &Edit,
        _: Option<(u32, u32)>,
        _: &mut dyn Read,
    ) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.root.finish()
    }
}

/// One of git's files of settings. `None` for a pipe, a device or a huge file, which has none.
pub fn read_small(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    const MAX_BYTES: u64 = 64 << 20;
    path.as_ref().metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_BYTES)?;
    std::fs::read(path).ok()
}

/// Replaces one of our own files whole, so that a kill leaves the old one or the new.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let next = path.with_extension("next");
    fs_err::write(&next, contents)?;
    fs_err::rename(next, path)
}

/// What is at `path` and all that is beneath it, with each folder first, by paths from there.
pub fn list_all(root: &mut Root, path: &Path) -> io::Result<Vec<(PathBuf, Item)>> {
    let mut found: Vec<_> =
        root.item(path)?.map(|item| (PathBuf::new(), item)).into_iter().collect();
    let mut next = 0;
    while let Some((rest, item)) = found.get(next) {
        next += 1;
        if item.kind == Kind::Folder {
            let (rest, items) = (rest.clone(), root.list(&beneath(path, rest), true)?);
            found.extend(items.into_iter().map(|item| (rest.join(&item.name), item)));
        }
    }
    Ok(found)
}

/// Like `join`, which would put a slash after `folder` where `rest` is empty.
pub fn beneath(folder: &Path, rest: &Path) -> PathBuf {
    folder.iter().chain(rest).collect()
}
