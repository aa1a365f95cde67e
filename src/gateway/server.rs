//! The gateway process: takes commands' requests, and leaves when nothing needs it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use launchers::wire::frame;
use miette::IntoDiagnostic;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch::Sender;

use super::audience::{Audience, Interest};
use super::protocol::{self, Reply, Request, Status, Version};
use super::{SOCKET, approvals, host, lock, overseer, watch};
use crate::audit::Log;
use crate::egress::Network;
use crate::home::Home;
use crate::policy::Engine;
use crate::sandbox::door::Instance;
use crate::sandbox::{Folder, Name};
use crate::socket;

/// The command line that runs [`serve`].
pub const ARGUMENTS: [&str; 2] = ["gateway", "serve"];
const IDLE_LIMIT: Duration = Duration::from_secs(60);
const MAX_WORKERS: usize = 4;
const MAX_REQUEST_BYTES: usize = 4096;

pub(super) struct Gateway {
    pub home: Home,
    pub log: Log,
    pub engine: Engine,
    pub audience: Audience,
    pub twins: host::Twins,
    /// Changes whenever a question is answered.
    pub answers: Sender<()>,
    pub watched: Mutex<HashMap<Instance, Name>>,
    pub networks: Mutex<HashMap<Instance, Arc<Network>>>,
    pub served: Mutex<HashMap<Name, Weak<watch::Watched>>>,
    /// How many commands and sandboxes need the gateway.
    users: Sender<usize>,
}

/// While this lives, the gateway stays.
pub(super) struct InUse(Sender<usize>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.send_modify(|users| *users -= 1);
    }
}

/// Runs the gateway. Its starter reads standard output: why it cannot run, or nothing.
pub fn serve(home: Home) -> miette::Result<()> {
    let served = run(home);
    if let Err(error) = &served {
        let causes: Vec<_> = error.chain().map(ToString::to_string).collect();
        let _ = io::stdout()
            .write_all(causes.join(": ").as_bytes())
            .and_then(|()| io::stdout().flush());
    }
    served
}

fn run(home: Home) -> miette::Result<()> {
    // The previous gateway may still be on its way out.
    let only_one = fs_err::File::create(home.store().join("gateway.lock")).into_diagnostic()?;
    only_one.file().lock().into_diagnostic()?;
    launchers::raise_open_files_limit();

    let gateway = Arc::new(Gateway {
        log: Log::open_as_writer(&home)?,
        engine: Engine::new(&home),
        audience: Audience::default(),
        twins: host::Twins::default(),
        answers: Sender::new(()),
        watched: Mutex::default(),
        served: Mutex::default(),
        networks: Mutex::default(),
        users: Sender::new(0),
        home,
    });
    let runtime = new_runtime().into_diagnostic()?;
    let _entered = runtime.enter();

    host::transport::listen(&gateway).into_diagnostic()?;
    let listener = listen(&gateway.home).into_diagnostic()?;
    for folder in Folder::all(&gateway.home)? {
        let gateway = gateway.clone();
        runtime.spawn(async move { watch::ensure(&gateway, folder).await });
    }
    runtime.spawn(accept(gateway.clone(), listener));
    runtime.block_on(gateway.until_idle());
    // Exits at once: a command that connects just now finds the socket closed, and starts another.
    std::process::exit(0)
}

pub(super) fn new_runtime() -> io::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

fn listen(home: &Home) -> io::Result<UnixListener> {
    launchers::tree::remove(&home.store().join(SOCKET))?;
    let listener = socket::listen(&home.store(), SOCKET)?;
    listener.set_nonblocking(true)?;
    rustix::stdio::dup2_stdout(std::fs::File::options().write(true).open("/dev/null")?)?;
    UnixListener::from_std(listener)
}

async fn accept(gateway: Arc<Gateway>, listener: UnixListener) {
    loop {
        let (stream, _) = watch::patiently(|| listener.accept()).await;
        tokio::spawn(gateway.clone().answer(stream));
    }
}

impl Gateway {
    pub fn in_use(&self) -> InUse {
        self.users.send_modify(|users| *users += 1);
        InUse(self.users.clone())
    }

    async fn until_idle(&self) {
        let mut users = self.users.subscribe();
        loop {
            // Looked at only now and then, so that a busy gateway wakes no further thread.
            users.mark_unchanged();
            tokio::time::sleep(IDLE_LIMIT).await;
            if *users.borrow() == 0 && !users.has_changed().unwrap_or(false) {
                return;
            }
        }
    }

    async fn answer(self: Arc<Self>, mut stream: UnixStream) -> io::Result<()> {
        let _in_use = self.in_use();
        let length = protocol::read_length(&mut stream, MAX_REQUEST_BYTES).await?;
        let body = protocol::read_body(&mut stream, length).await?;
        let request = match frame::decode::<(Version, Request)>(&body) {
            Ok((theirs, request))
                if Version::ours().serves(theirs) || matches!(request, Request::Status) =>
            {
                request
            }
            _ => return protocol::write(&mut stream, &Reply::OtherVersion(Version::ours())).await,
        };
        let reply = match request {
            Request::Status => Ok(Reply::Status(self.status())),
            Request::Watch { sandbox, prompts } => {
                match watch::ensure(&self, Folder::of(&self.home, &sandbox)).await {
                    Ok(()) => {
                        return self
                            .notify(stream, Interest { sandbox: Some(sandbox), prompts })
                            .await;
                    }
                    Err(error) => Err(error.to_string()),
                }
            }
            Request::Attend { sandbox } => {
                return self.notify(stream, Interest { sandbox, prompts: true }).await;
            }
            Request::Answer { sandbox, id, answer } => {
                approvals::answer(&self, &sandbox, id, answer).map(|()| Reply::Done)
            }
            Request::Reconsider => {
                lock(&self.networks).values().for_each(|network| network.reconsider());
                Ok(Reply::Done)
            }
            Request::Admit { sandbox, host } => {
                overseer::admit(&self, &sandbox, host).await.map(|()| Reply::Done)
            }
            Request::Settle { sandbox } => {
                watch::settle(&self, &sandbox).await.map(|()| Reply::Done)
            }
            Request::Summary { sandbox_id, after } => {
                self.log.summary(&sandbox_id, after).map(Reply::Summary).map_err(|e| e.to_string())
            }
        };
        protocol::write(&mut stream, &reply.unwrap_or_else(Reply::Refused)).await
    }

    /// Sends notices until the command leaves.
    async fn notify(&self, mut stream: UnixStream, interest: Interest) -> io::Result<()> {
        let mut notices = self.audience.join(interest);
        let last_event = self.log.last_id().map_err(io::Error::other)?;
        protocol::write(&mut stream, &Reply::Watching { last_event }).await?;
        loop {
            tokio::select! {
                Some(notice) = notices.recv() => protocol::write(&mut stream, &notice).await?,
                _ = stream.read_u8() => return Ok(()),
            }
        }
    }

    fn status(&self) -> Status {
        let mut sandboxes: Vec<_> = lock(&self.watched).values().cloned().collect();
        sandboxes.sort();
        Status { pid: std::process::id(), version: env!("CARGO_PKG_VERSION").into(), sandboxes }
    }
}
