//! File operations that are on the disk when they return.

use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fs_err::File;

const BUFFER_BYTES: usize = 1 << 18;
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// A file that the disk starts to store while it is written, so that `finish` has little to wait for.
pub struct BulkFile {
    writer: BufWriter<File>,
    written: u64,
    written_back: u64,
}

impl BulkFile {
    pub fn new(file: File) -> Self {
        Self { writer: BufWriter::with_capacity(BUFFER_BYTES, file), written: 0, written_back: 0 }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.writer.get_ref().sync_all()
    }
}

impl Write for BulkFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.writer.write(bytes)?;
        self.written += count as u64;
        if self.written - self.written_back >= WRITE_BACK_BYTES {
            self.writer.flush()?;
            // For pages that are still dirty, this advice starts the write-back and drops nothing.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                self.writer.get_ref().file(),
                self.written_back,
                None,
                rustix::fs::Advice::DontNeed,
            );
            self.written_back = self.written;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// For thousands of files, one flush of the file system is far quicker than one for each.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(path)?.file())?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    sync(path)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::rename(from, to)?;
    to.parent().map_or(Ok(()), sync)
}

/// Removes a file, a link or a whole folder, if there is one. This one does not wait for the disk.
pub fn remove(path: &Path) -> io::Result<()> {
    match if_present(fs_err::symlink_metadata(path))? {
        Some(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Some(_) => fs_err::remove_file(path),
        None => Ok(()),
    }
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Changes whenever the file's contents do, and costs no reading.
pub fn stamp(path: &Path) -> io::Result<String> {
    let file = fs_err::metadata(path)?;
    Ok(format!("{}-{}-{}.{}", file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}
