//! Runs a live project's guard for as long as its sandbox does, and takes the checkpoints.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use launchers::wire::{HookCall, HookReply, WITNESS, frame};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::protocol::Notice;
use super::watch::Watched;
use crate::audit::{Event, Kind};
use crate::sandbox::door;
use crate::workspace::WorkspaceError;
use crate::workspace::guard::Guard;
use crate::workspace::history::{History, make_durable};

pub struct Keeper {
    /// `None` for a copy, and once the run is concluded.
    guard: Arc<Mutex<Option<Guard>>>,
    /// Held while a checkpoint is being taken.
    checkpoint: Arc<Mutex<()>>,
    /// A tool has been called since the last checkpoint.
    has_open_turn: AtomicBool,
    queue: std::sync::Mutex<Option<OwnedFd>>,
}

impl Keeper {
    pub fn new(guard: Option<Guard>) -> Self {
        Self {
            guard: Arc::new(Mutex::new(guard)),
            checkpoint: Arc::default(),
            has_open_turn: AtomicBool::new(false),
            queue: std::sync::Mutex::default(),
        }
    }

    /// Whether a tool call can be answered with nothing done first.
    pub fn is_ready_for_call(&self) -> bool {
        self.has_open_turn.store(true, Ordering::Relaxed);
        self.checkpoint.try_lock().is_ok()
            && self.guard.try_lock().is_ok_and(|guard| guard.as_ref().is_none_or(Guard::is_settled))
    }
}

/// Call it before anything else is served.
pub fn begin(sandbox: &Watched) {
    let Ok(mut guard) = sandbox.keeper.guard.try_lock() else { return };
    let Some(guard) = guard.as_mut() else { return };
    let (folder, record) = (sandbox.folder.clone(), sandbox.record.clone());
    let mounter = move |covers| record.options.driver.cover(&folder, &record, covers);
    *super::lock(&sandbox.keeper.queue) = guard.watch(Box::new(mounter));
    let unflushed = guard.take_unflushed();
    if !unflushed.is_empty() {
        spawn_blocking(move || make_durable(&unflushed));
    }
}

/// Deals with each change in the project as it happens.
pub async fn listen(sandbox: Arc<Watched>) {
    let queue = super::lock(&sandbox.keeper.queue).take();
    // It is only waited on, and for that any descriptor will do as a pipe.
    let queue = queue.and_then(|queue| Receiver::from_owned_fd_unchecked(queue).ok());
    let mut last_failure = None;
    loop {
        let failure = with_guard(&sandbox, Guard::hear).await.err();
        // Nothing can be mounted in a sandbox that has just ended, and nothing need be.
        let failure = failure.filter(|_| !has_stopped(&sandbox));
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tell(
                &sandbox,
                &format!("Tool calls are blocked until the project can be guarded again: {cause}"),
            );
        }
        last_failure = failure;
        let Some(queue) = &queue else { return };
        let Ok(()) = queue.readable().await else { return };
        let _ = queue.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }
}

/// Waits until all that has changed in the project is dealt with, and the last checkpoint is taken.
pub async fn prepare_for_call(sandbox: &Arc<Watched>) -> Result<(), String> {
    drop(sandbox.keeper.checkpoint.lock().await);
    with_guard(sandbox, Guard::settle).await.map(drop)
}

/// The same for a command that is about to look at the project. The sandbox may just have stopped.
pub async fn settle(sandbox: &Arc<Watched>) -> Result<(), String> {
    if !has_stopped(sandbox) {
        let prepared = prepare_for_call(sandbox).await;
        if prepared.is_ok() || !has_stopped(sandbox) {
            return prepared;
        }
    }
    conclude(sandbox).await
}

fn has_stopped(sandbox: &Watched) -> bool {
    matches!(door::is_running(&sandbox.folder), Ok(false))
}

/// The answer to a call, if it is the witness's.
pub async fn answer_claim(sandbox: &Arc<Watched>, call: &[u8]) -> HookReply {
    let claim = frame::decode(call)
        .and_then(|call: HookCall| frame::decode(call.payload.unwrap_or_default()));
    let Ok(claim) = claim else { return HookReply::Block(String::new()) };
    let answered = with_guard(sandbox, move |guard| guard.claim(claim)).await;
    answered.map_or_else(HookReply::Block, |reply| reply.unwrap_or(HookReply::Allow))
}

pub fn is_claim(call: &[u8]) -> bool {
    call.len() < 1 << 14
        && frame::decode(call).is_ok_and(|call: HookCall| call.connector == WITNESS)
}

/// Begins a checkpoint. Only the next tool call waits for it.
pub async fn end_turn(sandbox: &Arc<Watched>) {
    if !sandbox.keeper.has_open_turn.swap(false, Ordering::Relaxed) {
        return;
    }
    let (taking, sandbox) = (sandbox.keeper.checkpoint.clone().lock_owned().await, sandbox.clone());
    tokio::spawn(async move {
        if let Ok(Some(())) = with_guard(&sandbox, Guard::settle).await {
            let _ = spawn_blocking(move || take_checkpoint(&sandbox)).await;
        }
        drop(taking);
    });
}

fn take_checkpoint(sandbox: &Watched) {
    let history = History::open(&sandbox.gateway.home, &sandbox.record.project);
    if let Err(error) =
        history.and_then(|mut history| history.end_turn(sandbox.record.name.as_str()))
    {
        tell(sandbox, &format!("This turn has no checkpoint: {}", explain(&error)));
    }
}

/// For a sandbox that has stopped.
pub async fn conclude(sandbox: &Arc<Watched>) -> Result<(), String> {
    let _no_other = sandbox.keeper.checkpoint.lock().await;
    let Some(mut guard) = sandbox.keeper.guard.lock().await.take() else { return Ok(()) };
    let sandbox = sandbox.clone();
    let concluded = spawn_blocking(move || {
        let concluded = guard.conclude();
        guard.notices.iter().for_each(|notice| tell(&sandbox, notice));
        // Before the guard goes, which an undo waits for.
        if sandbox.keeper.has_open_turn.swap(false, Ordering::Relaxed) {
            take_checkpoint(&sandbox);
        }
        let queue = guard.into_queue();
        spawn_blocking(|| drop(queue));
        concluded.map_err(|error| explain(&error))
    });
    concluded.await.map_err(|error| error.to_string())?
}

/// `None` if there is no guard.
async fn with_guard<T: Send + 'static>(
    sandbox: &Arc<Watched>,
    work: impl FnOnce(&mut Guard) -> Result<T, WorkspaceError> + Send + 'static,
) -> Result<Option<T>, String> {
    let (mut guard, sandbox) = (sandbox.keeper.guard.clone().lock_owned().await, sandbox.clone());
    let worked = spawn_blocking(move || {
        let Some(guard) = guard.as_mut() else { return Ok(None) };
        let result = work(guard);
        guard.notices.drain(..).for_each(|notice| tell(&sandbox, &notice));
        result.map(Some).map_err(|error| explain(&error))
    });
    worked.await.map_err(|error| io::Error::other(error).to_string())?
}

fn tell(sandbox: &Watched, text: &str) {
    // The user is told even if the log cannot be written.
    let _ = sandbox.record(&Event::allowed(Kind::Alert, "project", text).denied("project", text));
    sandbox.gateway.audience.tell(&sandbox.record.name, &Notice::Alert(text.into()));
}

fn explain(error: &WorkspaceError) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
