//! A locked file that names its holder, so that the process can be awaited and ended safely.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Only a process that is stuck in the kernel outlasts a kill by this much.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

pub fn lock(path: &Path) -> io::Result<File> {
    let file: File = fs_err::File::create(path)?.into();
    file.try_lock()?;
    Ok(file)
}

pub fn name(mut lock: &File, pid: u32) -> io::Result<()> {
    lock.write_all(pid.to_string().as_bytes())
}

/// Waits for the holder, and kills it after `patience`. Gives the lock if its file was left behind.
pub fn end(path: &Path, patience: Duration) -> io::Result<Option<File>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    if file.try_lock().is_err() {
        let ((sender, locked), waiting) = (mpsc::channel(), file.try_clone()?);
        std::thread::Builder::new().spawn(move || sender.send(waiting.lock()))?;
        let outcome = locked.recv_timeout(patience).or_else(|_| {
            let pid = fs::read_to_string(path).ok().and_then(|text| text.parse().ok());
            let _ = pid
                .filter(|&pid| pid > 1)
                .and_then(Pid::from_raw)
                .map(|pid| kill_process(pid, Signal::KILL));
            locked.recv_timeout(KILL_PATIENCE)
        });
        outcome.map_err(|_| io::Error::other("a process of the sandbox's does not end"))??;
    }
    // From now on it is ours, and the id may go to any process.
    let _ = File::options().write(true).truncate(true).open(path).map(drop);
    Ok((file.metadata()?.nlink() > 0).then_some(file))
}
