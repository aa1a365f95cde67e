//! Runs one validator on this machine.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use crate::han::lock;
use crate::han::platform::{self, Group};
use crate::han::site::{Job, Progress, Running};

/// How long after a command's exit we wait for the daemons that it left to let go of its output.
const LINGER: Duration = Duration::from_millis(500);

static GROUPS: Mutex<Vec<Group>> = Mutex::new(Vec::new());

pub struct Process {
    group: Group,
    progress: Receiver<Progress>,
    exit: Option<(i32, Instant)>,
}

impl Process {
    pub fn start(job: &Job) -> io::Result<Self> {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| drop(platform::with_groups_ended_on_signal(&GROUPS)));

        let mut command = Command::new(job.program);
        command.args(&job.arguments).current_dir(&job.folder).envs(job.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (sender, progress) = mpsc::sync_channel(16);
        let mut groups = lock(&GROUPS);
        let mut child = platform::lead_group(&mut command).spawn()?;
        groups.push(Group(child.id()));
        drop(groups);
        let process = Self { group: Group(child.id()), progress, exit: None };

        let (stdin, input) = (child.stdin.take(), job.input.to_vec());
        // A validator need not read its input.
        thread::Builder::new().spawn(move || stdin.map(|mut pipe| pipe.write_all(&input)))?;
        relay(child.stdout.take(), Progress::Stdout, sender.clone())?;
        relay(child.stderr.take(), Progress::Stderr, sender.clone())?;
        let wait =
            move || sender.send(Progress::Exited(child.wait().map_or(1, platform::shell_status)));
        thread::Builder::new().spawn(wait)?;
        Ok(process)
    }
}

fn relay(
    pipe: Option<impl Read + Send + 'static>,
    label: fn(Vec<u8>) -> Progress,
    sender: SyncSender<Progress>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    let relay = move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send(label(buffer[..length].to_vec())).is_ok()
        {}
    };
    thread::Builder::new().spawn(relay).map(drop)
}

impl Running for Process {
    fn next(&mut self, patience: Duration) -> io::Result<Option<Progress>> {
        let Some((status, at)) = self.exit else {
            return match self.progress.recv_timeout(patience) {
                Ok(Progress::Exited(status)) => {
                    self.exit = Some((status, Instant::now()));
                    self.next(patience)
                }
                progress => Ok(progress.ok()),
            };
        };
        let left = LINGER.checked_sub(at.elapsed());
        let more = left.and_then(|left| self.progress.recv_timeout(left).ok());
        Ok(Some(more.unwrap_or(Progress::Exited(status))))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        lock(&GROUPS).retain(|&group| group != self.group);
        if self.exit.is_none() {
            self.group.end();
        }
    }
}
