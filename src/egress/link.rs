//! One admitted connection: counts its bytes, holds a large upload back, and says when it must end.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::allow::widest;
use super::problem::Refusal;
use super::ruling::Concern;
use super::traffic::Peer;
use super::{Destination, Network, Pending, Topic};
use crate::policy::NetworkSettings;

/// The idle limit is checked in this many steps.
const IDLE_STEPS: u32 = 10;

pub struct Link {
    pub network: Arc<Network>,
    peer: Arc<Peer>,
    cut: CancellationToken,
    is_model: bool,
    /// Service hosts and host ports have none.
    limits: Option<NetworkSettings>,
    has_moved: AtomicBool,
}

impl Link {
    pub fn open(
        network: &Arc<Network>,
        destination: &Destination,
        limits: NetworkSettings,
    ) -> Arc<Self> {
        let setup = &network.setup;
        let is_model = widest(&setup.model_hosts, destination).is_some();
        let is_exempt = is_model
            || widest(&setup.allow_list.service_hosts, destination).is_some()
            || setup.allow_list.is_host_port(destination);
        let peer = network.peers.of(destination);
        network.opened.notify_one();
        Arc::new(Self {
            network: network.clone(),
            cut: peer.open().child_token(),
            peer,
            is_model,
            limits: (!is_exempt).then_some(limits),
            has_moved: AtomicBool::new(false),
        })
    }

    pub fn destination(&self) -> &Destination {
        &self.peer.destination
    }

    /// Runs `work` until it ends, the connection is cut, or it has been idle for too long.
    pub async fn run(&self, work: impl Future) {
        tokio::select! {
            biased;
            () = self.cut.cancelled() => {}
            _ = work => {}
            () = self.idle() => self.cut.cancel(),
        }
    }

    /// HTTP/2 keeps its socket in tasks of its own, which must end with the link.
    pub fn tasks(&self) -> Tasks {
        Tasks(self.cut.clone())
    }

    pub fn count_sent(&self, bytes: usize) {
        self.peer.sent.fetch_add(bytes as u64, Relaxed);
        self.peer.uploaded.fetch_add(bytes as u64, Relaxed);
        self.has_moved.store(true, Relaxed);
        if self.is_model {
            self.network.model_meter.add_sent(bytes);
        }
    }

    pub fn count_received(&self, bytes: usize) {
        self.peer.received.fetch_add(bytes as u64, Relaxed);
        self.has_moved.store(true, Relaxed);
        if self.is_model {
            self.network.model_meter.add_received(bytes);
        }
    }

    /// Returns when this many more bytes may leave, which may take the user's consent.
    pub async fn clear_upload(&self, bytes: u64) -> Result<(), Refusal> {
        let Some(limit) = self.limit_passed_by(bytes) else { return Ok(()) };
        let (network, destination) = (&self.network, self.destination());
        let what = format!("an upload of more than {limit} MiB to {destination}.");
        let remedy = "A pack's `large_upload_mb` sets that limit.";
        let concern = Concern::new("large upload", what, remedy);
        let is_moot = || network.is_approved(Topic::Upload, destination);
        let asking = Box::pin(network.obtain_consent(Topic::Upload, destination, concern, is_moot));
        let refuse = |refusal| network.refuse(destination, "upload", refusal);
        asking.await.map_err(refuse).inspect_err(|refusal| network.tell_agent(refusal))
    }

    fn limit_passed_by(&self, bytes: u64) -> Option<u32> {
        let limit = self.limits?.large_upload_mb;
        let total = self.peer.uploaded.load(Relaxed).saturating_add(bytes);
        let is_past = total > u64::from(limit) << 20;
        (is_past && !self.network.is_approved(Topic::Upload, self.destination())).then_some(limit)
    }

    async fn idle(&self) {
        let Some(limits) = self.limits else { return std::future::pending().await };
        let mut quiet_steps = 0;
        while quiet_steps < IDLE_STEPS {
            tokio::time::sleep(Duration::from_secs(limits.idle_seconds.into()) / IDLE_STEPS).await;
            quiet_steps = if self.has_moved.swap(false, Relaxed) { 0 } else { quiet_steps + 1 };
        }
    }
}

#[derive(Clone)]
pub struct Tasks(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

/// The far side of a link, for code that wants a stream.
pub struct Metered {
    stream: TcpStream,
    link: Arc<Link>,
    clearing: Option<Pending<'static, Result<(), Refusal>>>,
}

impl Metered {
    pub fn new(stream: TcpStream, link: Arc<Link>) -> Self {
        Self { stream, link, clearing: None }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.link.count_received(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let length = bytes.len() as u64;
        if self.clearing.is_none() && self.link.limit_passed_by(length).is_some() {
            let link = self.link.clone();
            self.clearing = Some(Box::pin(async move { link.clear_upload(length).await }));
        }
        if let Some(clearing) = &mut self.clearing {
            let cleared = ready!(clearing.as_mut().poll(context));
            self.clearing = None;
            cleared.map_err(io::Error::other)?;
        }
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.link.count_sent(written);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
