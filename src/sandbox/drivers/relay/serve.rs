//! The relay's own process.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use launchers::channel::greeting::{self, Answer, Greeting, Secret};
use launchers::channel::{Channel, Event, Side, Target, Transport};
use launchers::log::Log;
use launchers::tree;
use launchers::wire::{self, CHUNK_BYTES, Request, frame, handover};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType};

use super::{Engine, Job, LOCK, Launch, holder};
use crate::sandbox::drivers::error::{DriverError, Relayed, Result};
use crate::sandbox::drivers::placement::Placement;
use crate::sandbox::{Folder, door};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

struct Relay {
    engine: Box<dyn Engine>,
    secret: Secret,
    patience: Duration,
    channel: Arc<Channel>,
    door: Option<UnixListener>,
    /// Where the gateway accepts what the guest has accepted. Streams wait here while it is away.
    services: Arc<[UnixListener]>,
    /// The channel's end of the log, until the guest asks for it.
    log: std::cell::Cell<Option<UnixStream>>,
    logger: thread::JoinHandle<()>,
}

/// Standard input brings the job, takes the outcome back, and then is the first request's stream.
/// The working folder is the sandbox's.
pub fn serve(folder: &Folder) -> Result<()> {
    let lock = holder::lock(LOCK.as_ref())?;
    holder::name(&lock, std::process::id())?;
    let starter = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?).map_err(io::Error::from)?;
    launchers::raise_open_files_limit();
    frame::write(&starter, &())?;

    let job = serde_json::from_str(&frame::read::<String>(&starter)?)?;
    let started = Relay::start(job);
    // If the command has gone, the guest finds its stream closed and ends.
    let _ = frame::write(&starter, &started.as_ref().map(drop).map_err(Relayed::from));
    let mut relay = started.ok();
    let carried = relay.as_mut().map_or(Ok(()), |relay| relay.carry(starter));

    tree::remove(door::FILE.as_ref())?;
    Placement::halt(folder)?;
    tree::remove(LOCK.as_ref())?;
    drop(lock);
    relay.map_or(Ok(()), Relay::deliver_rest)?;
    carried
}

impl Relay {
    fn start(Job { launch, setup }: Job) -> Result<Self> {
        let mut engine: Box<dyn Engine> = match launch {
            Launch::Docker(launch) => Box::new(launch.into_engine()?),
            Launch::Microvm(launch) => Box::new(launch.into_engine()),
            Launch::Openshell(launch) => Box::new(launch.into_engine()),
        };
        let mut secret = Secret::default();
        std::fs::File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let patience = setup.patience;

        let (first, allowed) = (engine.start()?, engine.patience());
        let greeting = || {
            let mut setup = setup.clone();
            setup.now = std::time::SystemTime::now();
            Greeting::Start { secret, setup }
        };
        let (transport, answer) = reach(&mut *engine, Some(first), &greeting, allowed)?;
        let services = match answer {
            Answer::Started { services } => usize::from(services).min(handover::MAX_SOCKETS),
            Answer::Refused(reason) => return Err(DriverError::Isolation(reason)),
            Answer::Resumed { .. } => {
                return Err(io::Error::from(io::ErrorKind::InvalidData).into());
            }
        };
        let channel = Arc::new(Channel::new(Side::Host, transport)?);

        let services = (0..services).map(|index| listen(&service_file(index)));
        let services = services.collect::<io::Result<_>>()?;
        let (log, logged) = UnixStream::pair()?;
        let logger = thread::Builder::new().spawn(move || keep_log(logged))?;
        let (door, log) = (Some(listen(door::FILE)?), Some(log).into());
        Ok(Self { engine, secret, patience, channel, door, services, log, logger })
    }

    /// Returns when the guest has ended, or cannot be reached any more.
    fn carry(&mut self, starter: UnixStream) -> Result<()> {
        // The guest takes the first stream for its starter's.
        self.channel.open(Target::Door, starter)?;
        let (door, channel, services) =
            (self.door.take(), self.channel.clone(), self.services.clone());
        thread::Builder::new().spawn(move || door.map(|door| admit(&door, &channel, &services)))?;
        loop {
            match self.channel.carry(&|target| self.connect(target), self.patience)? {
                Event::Shut => tree::remove(door::FILE.as_ref())?,
                Event::Finished => return Ok(()),
                Event::Lost => self.reconnect()?,
            }
        }
    }

    /// The guest may ask for anything, and gets only these.
    fn connect(&self, target: Target) -> io::Result<OwnedFd> {
        match target {
            Target::Service(index) if usize::from(index) < self.services.len() => {
                let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
                rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
                // A full queue must fail this stream, and not hold up the others.
                rustix::io::ioctl_fionbio(&socket, true)?;
                net::connect(&socket, &SocketAddrUnix::new(service_file(index.into()))?)?;
                Ok(socket)
            }
            Target::Log => Ok(self.log.take().ok_or(io::ErrorKind::AlreadyExists)?.into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn reconnect(&mut self) -> Result<()> {
        let (secret, received) = (self.secret, self.channel.suspend());
        let greeting = || Greeting::Resume { secret, received };
        match reach(&mut *self.engine, None, &greeting, self.patience)? {
            (transport, Answer::Resumed { received }) => {
                Ok(self.channel.resume(transport, received)?)
            }
            _ => Err(DriverError::NoAnswer("it no longer knows this host".into())),
        }
    }

    fn deliver_rest(self) -> io::Result<()> {
        drop(self.log);
        self.channel.deliver_rest()?;
        let _ = self.logger.join();
        Ok(())
    }
}

/// Greets the guest on one stream after another, until it answers or is gone.
fn reach(
    engine: &mut dyn Engine,
    mut first: Option<UnixStream>,
    greeting: &dyn Fn() -> Greeting,
    patience: Duration,
) -> Result<(Transport, Answer)> {
    let (since, mut pause) = (Instant::now(), FIRST_PAUSE);
    let mut failure = io::Error::other("it has ended");
    loop {
        match first.take().map_or_else(|| engine.dial(), |stream| Ok(Some(stream))) {
            Ok(Some(stream)) => {
                stream.set_read_timeout(Some(engine.patience()))?;
                stream.set_write_timeout(Some(engine.patience()))?;
                let transport = Transport::duplex(stream);
                match greeting::greet(&transport, greeting) {
                    Ok(answer) => return Ok((transport, answer)),
                    Err(error) => failure = error,
                }
            }
            Ok(None) => return Err(engine.explain(&failure)),
            Err(error @ DriverError::HasNetwork(_)) => return Err(error),
            Err(error) => failure = io::Error::other(Relayed::from(&error)),
        }
        if since.elapsed() > patience {
            return Err(engine.explain(&failure));
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn admit(door: &UnixListener, channel: &Arc<Channel>, services: &Arc<[UnixListener]>) {
    for stream in door.incoming() {
        let (channel, services) = (channel.clone(), services.clone());
        let spawned = stream.and_then(|stream| {
            thread::Builder::new().spawn(move || pass_request(stream, &channel, &services))
        });
        if spawned.is_err() {
            // Out of descriptors or memory, which a stream's end may cure.
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// No socket can cross the channel, so the gateway gets ours.
fn pass_request(
    stream: UnixStream,
    channel: &Channel,
    services: &[UnixListener],
) -> io::Result<()> {
    let listen = [frame::encode(&wire::VERSION)?, frame::encode(&Request::Listen)?].concat();
    // No request is shorter, and each comes in one write.
    let mut start = vec![0; listen.len()];
    if net::recv(&stream, &mut start[..], RecvFlags::PEEK)?.0 == 0 {
        return Ok(());
    }
    if start == listen {
        handover::send(&stream, &services.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    }
    channel.open(Target::Door, stream)
}

fn keep_log(mut output: UnixStream) {
    let (mut log, mut buffer) = (Log::open(), vec![0; CHUNK_BYTES]);
    while let Ok(length @ 1..) = output.read(&mut buffer) {
        log.append(&buffer[..length]);
    }
}

/// A port would be open to every user of this machine, so these are in the sandbox's folder.
fn service_file(index: usize) -> String {
    format!("service-{index}.sock")
}

fn listen(file: &str) -> io::Result<UnixListener> {
    tree::remove(file.as_ref())?;
    UnixListener::bind(file)
}
