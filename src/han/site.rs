//! Where a project's files are and its validators run.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use launchers::files::{Entry, Hash, Kind, Stamp};

/// Of each output stream, this much of the start and as much of the end is kept.
const KEPT_BYTES: usize = 32 << 10;
/// Stands for what was left out.
pub const GAP: &str = "\n[…]\n";

/// The functions of [`launchers::files`]. Those that take several paths answer for each in turn.
pub trait Files: Sync {
    fn list(&self, folders: &[PathBuf]) -> io::Result<Vec<Vec<Entry>>>;
    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>>;
    fn hash(&self, files: &[PathBuf]) -> io::Result<Vec<Option<Hash>>>;
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    fn entries(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        Ok(self.list(&[folder.into()])?.pop().unwrap_or_default())
    }
}

pub trait Site: Files {
    /// What `~` means there.
    fn home(&self) -> &Path;
    /// Where validators find the user's plugin that is at `root` on the host.
    fn provide(&self, root: &Path) -> io::Result<PathBuf>;
    fn start(&self, job: &Job) -> io::Result<Box<dyn Running>>;
}

pub struct Job<'a> {
    pub program: &'static str,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    /// Added to the site's usual environment.
    pub env: Vec<(&'static str, String)>,
    pub input: &'a [u8],
}

/// Dropping one that has not exited ends its whole process group.
pub trait Running {
    /// `None` if nothing happens within `patience`.
    fn next(&mut self, patience: Duration) -> io::Result<Option<Progress>>;
}

pub enum Progress {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exited(i32),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    TimedOut(Duration),
    Idle(Duration),
    /// It could not be started or followed.
    Failed(String),
}

pub struct Output {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    pub duration: Duration,
}

/// Runs `job` for at most `limit`, and for at most `idle` without any output.
pub fn run(site: &dyn Site, job: &Job, limit: Duration, idle: Option<Duration>) -> Output {
    let started = Instant::now();
    let (mut stdout, mut stderr) = (Ends::default(), Ends::default());
    let mut follow = || {
        let mut running = None;
        loop {
            let left = limit.saturating_sub(started.elapsed());
            if left.is_zero() {
                return Ok(Ending::TimedOut(limit));
            }
            let running = match &mut running {
                Some(running) => running,
                none => none.insert(site.start(job)?),
            };
            let idle = idle.filter(|&idle| idle < left);
            match running.next(idle.unwrap_or(left))? {
                Some(Progress::Stdout(bytes)) => stdout.push(&bytes),
                Some(Progress::Stderr(bytes)) => stderr.push(&bytes),
                Some(Progress::Exited(status)) => return Ok(Ending::Exited(status)),
                None => return Ok(idle.map_or(Ending::TimedOut(limit), Ending::Idle)),
            }
        }
    };
    let ending = follow().unwrap_or_else(|error: io::Error| Ending::Failed(error.to_string()));
    Output { ending, stdout: stdout.text(), stderr: stderr.text(), duration: started.elapsed() }
}

/// A linter says the most at the start of its output, and a test runner at the end.
#[derive(Default)]
struct Ends {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Ends {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        if self.bytes.len() > 2 * KEPT_BYTES {
            self.bytes.drain(KEPT_BYTES..self.bytes.len() - KEPT_BYTES);
            self.is_cut = true;
        }
    }

    fn text(mut self) -> String {
        if self.is_cut {
            self.bytes.splice(KEPT_BYTES..KEPT_BYTES, GAP.bytes());
        }
        String::from_utf8_lossy(&self.bytes).into()
    }
}
