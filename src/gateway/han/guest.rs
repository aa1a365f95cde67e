//! A sandbox as the site of one event's validators. Everything goes through its door, so the host
//! opens none of its files, and they need not be on the host at all.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use launchers::files::service::{Query, ROLE, ReadAnswer};
use launchers::layout::{BIN_DIR, GUEST_NAME, HOME};
use launchers::wire::{Reply, Run, frame};
use serde::de::DeserializeOwned;

use super::outside::Outside;
use crate::digest::Digest;
use crate::gateway::lock;
use crate::gateway::watch::Watched;
use crate::han::site::{Entry, Files, Hash, Job, Kind, Progress, Running, Site};
use crate::han::walk;
use crate::sandbox::piped::Piped;
use crate::sandbox::run::new_run;

const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_PLUGIN_BYTES: u64 = 64 << 20;
/// Keeps a question within one frame.
const PATHS_AT_ONCE: usize = 1024;
const CLEAN_UP: Duration = Duration::from_secs(1);

pub struct Guest {
    pub sandbox: Arc<Watched>,
    pub outside: Outside,
    workdir: PathBuf,
    deadline: Instant,
    /// Where the user's plugins are put for this event alone, so that no edit to them lasts.
    scratch: PathBuf,
    /// The guest's file service, from the first question on.
    service: Mutex<Option<Piped>>,
    streams: Mutex<Vec<Weak<UnixStream>>>,
    is_broken: AtomicBool,
}

impl Guest {
    pub fn new(sandbox: Arc<Watched>, deadline: Instant) -> Self {
        Self {
            outside: Outside { project: sandbox.record.project.clone() },
            workdir: sandbox.record.workdir(),
            sandbox,
            deadline,
            scratch: format!("/tmp/han-{:016x}", fastrand::u64(..)).into(),
            service: Mutex::default(),
            streams: Mutex::default(),
            is_broken: AtomicBool::new(false),
        }
    }

    pub fn project(&self) -> &Path {
        &self.workdir
    }

    /// Has the file service clear up and exit.
    pub fn leave(&self) {
        if let Some(mut service) = lock(&self.service).take() {
            service.end_input();
            let _ = service.next(CLEAN_UP);
        }
    }

    /// Ends every command, and starts no more.
    pub fn interrupt(&self) {
        let streams = lock(&self.streams);
        self.is_broken.store(true, Ordering::Relaxed);
        streams.iter().filter_map(Weak::upgrade).for_each(|it| drop(it.shutdown(Shutdown::Both)));
    }

    /// Fails if any question went unanswered, so that what was learnt has gaps.
    pub fn ensure_unbroken(&self) -> io::Result<()> {
        match self.is_broken.load(Ordering::Relaxed) {
            true => Err(io::Error::other("the sandbox stopped answering")),
            false => Ok(()),
        }
    }

    fn open(&self, run: Run) -> io::Result<Piped> {
        let mut streams = lock(&self.streams);
        self.ensure_unbroken()?;
        let channel = Piped::open(&self.sandbox.folder, run)?;
        streams.push(Arc::downgrade(&channel.stream));
        Ok(channel)
    }

    fn ask<T: DeserializeOwned>(&self, query: &Query) -> io::Result<T> {
        let mut service = lock(&self.service);
        let mut exchange = || {
            self.ensure_unbroken()?;
            let service = match &mut *service {
                Some(service) => service,
                none => {
                    let command =
                        [&Path::new(BIN_DIR).join(GUEST_NAME), Path::new(ROLE), &self.scratch];
                    none.insert(
                        self.open(new_run(&self.sandbox.record, command.map(Into::into).into()))?,
                    )
                }
            };
            service.feed(&frame::encode(query)?);
            let mut answer = Vec::new();
            loop {
                match service.next(self.deadline.saturating_duration_since(Instant::now()))? {
                    Some(Progress::Stdout(bytes)) => answer.extend(bytes),
                    _ => return Err(io::Error::other("the sandbox stopped answering")),
                }
                if let Some((header, body)) = answer.split_first_chunk()
                    && body.len() >= frame::body_length(*header, MAX_ANSWER_BYTES)?
                {
                    return frame::decode(body);
                }
            }
        };
        exchange().inspect_err(|_| self.is_broken.store(true, Ordering::Relaxed))
    }

    fn ask_of_each<T: DeserializeOwned>(
        &self,
        paths: &[PathBuf],
        query: fn(Vec<PathBuf>) -> Query,
    ) -> io::Result<Vec<T>> {
        let mut answers = Vec::new();
        for paths in paths.chunks(PATHS_AT_ONCE) {
            answers.extend(self.ask::<Vec<T>>(&query(paths.into()))?.into_iter().take(paths.len()));
        }
        (answers.len() == paths.len()).then_some(answers).ok_or(io::ErrorKind::InvalidData.into())
    }
}

impl Files for Guest {
    fn list(&self, folders: &[PathBuf]) -> io::Result<Vec<Vec<Entry>>> {
        self.ask_of_each(folders, Query::List)
    }

    fn read(&self, file: &Path) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.ask::<ReadAnswer>(&Query::Read(file.into()))?;
        Ok(bytes.map_err(io::Error::other)?.map(|bytes| bytes.into_vec()))
    }

    fn hash(&self, files: &[PathBuf]) -> io::Result<Vec<Option<Hash>>> {
        self.ask_of_each(files, Query::Hash)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.ask(&Query::Resolve(path.into()))
    }
}

impl Site for Guest {
    fn home(&self) -> &Path {
        Path::new(HOME)
    }

    fn provide(&self, root: &Path) -> io::Result<PathBuf> {
        let (copy, real) =
            (Digest::of(root.as_os_str().as_encoded_bytes()).short(), self.outside.resolve(root)?);
        let tree = walk::plugin(&self.outside, root)?;
        if tree.values().map(|(_, stamp)| stamp.length).sum::<u64>() > MAX_PLUGIN_BYTES {
            return Err(io::Error::other(format!(
                "the plugin is larger than {} MiB",
                MAX_PLUGIN_BYTES >> 20
            )));
        }
        for (name, (kind, _)) in tree {
            // A link out of the plugin could carry any of the user's files in.
            let file = self.outside.resolve(&root.join(&name)).ok();
            let Some(file) = file.filter(|file| file.starts_with(&real) && file.is_file()) else {
                continue;
            };
            let contents = self
                .outside
                .read(&file)
                .map_err(|cause| io::Error::other(format!("{name}: {cause}")))?;
            let (path, contents) =
                (Path::new(&copy).join(name), contents.unwrap_or_default().into());
            let executable = kind != Kind::File { executable: false };
            self.ask::<Result<(), String>>(&Query::Put { path, contents, executable })?
                .map_err(io::Error::other)?;
        }
        Ok(self.scratch.join(copy))
    }

    fn start(&self, job: &Job) -> io::Result<Box<dyn Running>> {
        let command = [job.program].into_iter().chain(job.arguments.iter().map(String::as_str));
        let mut run = new_run(&self.sandbox.record, command.map(Into::into).collect());
        run.workdir = job.folder.clone();
        run.env.extend(job.env.iter().map(|(name, value)| (name.into(), value.into())));
        let mut channel = self.open(run)?;
        channel.feed(job.input);
        channel.end_input();
        Ok(Box::new(channel))
    }
}

impl Running for Piped {
    fn next(&mut self, patience: Duration) -> io::Result<Option<Progress>> {
        let deadline = Instant::now() + patience;
        loop {
            return Ok(
                match self.next_reply(deadline.saturating_duration_since(Instant::now()))? {
                    Some(Reply::Stdout(bytes)) => Some(Progress::Stdout(bytes)),
                    Some(Reply::Stderr(bytes)) => Some(Progress::Stderr(bytes)),
                    Some(Reply::Exited(status)) => Some(Progress::Exited(status.into())),
                    Some(_) => continue,
                    None => None,
                },
            );
        }
    }
}
