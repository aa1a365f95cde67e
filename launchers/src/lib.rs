//! The guest: everything that runs inside a sandbox, and the types that it shares with the host.

#[cfg(target_os = "linux")]
pub mod boot;
#[cfg(unix)]
pub mod channel;
#[cfg(unix)]
pub mod confined;
pub mod files;
#[cfg(target_os = "linux")]
pub mod hook;
#[cfg(target_os = "linux")]
pub mod init;
#[cfg(unix)]
pub mod launch;
pub mod layout;
#[cfg(unix)]
pub mod log;
#[cfg(target_os = "linux")]
pub mod relay;
#[cfg(target_os = "linux")]
pub mod room;
#[cfg(unix)]
pub mod settings;
#[cfg(target_os = "linux")]
pub mod shell;
#[cfg(unix)]
pub mod ssh;
#[cfg(unix)]
pub mod sys;
#[cfg(unix)]
pub mod tree;
pub mod wire;
#[cfg(target_os = "linux")]
pub mod witness;

/// Whether `name` matches `pattern`, in which one `*` stands for anything.
pub fn name_matches(pattern: &str, name: &[u8]) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => {
            name.strip_prefix(start.as_bytes()).is_some_and(|rest| rest.ends_with(end.as_bytes()))
        }
        None => name == pattern.as_bytes(),
    }
}

/// Writes one line to standard error. If that is closed, the exit status has to say it all.
pub fn report(message: impl std::fmt::Display) {
    use std::io::Write;

    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// For a process that has a descriptor for each of a sandbox's connections.
#[cfg(unix)]
pub fn raise_open_files_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The standard library would splice, which locks a pipe against its reader while it waits.
#[cfg(unix)]
fn copy(mut from: impl std::io::Read, mut to: impl std::io::Write) -> std::io::Result<()> {
    let mut buffer = vec![0; wire::CHUNK_BYTES];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}

/// Locks a mutex. The guest aborts on a panic, so no lock is ever left half-updated.
#[cfg(unix)]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
