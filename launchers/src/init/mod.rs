//! The sandbox's first process: runs the host's commands, and ends the sandbox when none is left.

mod children;
mod door;
pub(crate) mod groups;
pub mod leader;
mod publish;
mod session;
mod spawn;
mod viewer;

use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use self::children::Children;
pub use self::door::Door;
use self::session::Session;
use self::spawn::SpawnError;
use crate::layout::{HOOK_SOCKET, PROXY_PORT};
use crate::lock;
use crate::wire::{self, Reply, Request, Run, frame};

/// How long the viewers of a stopped sandbox get to hear how their commands ended.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Sockets {
    /// Where the host's requests arrive.
    door: Box<dyn Door>,
    /// The hook socket, the proxy's, then the host ports'. Init never accepts on them. It holds
    /// them so that nothing inside can take their addresses while the gateway is away.
    services: Vec<OwnedFd>,
}

impl Sockets {
    pub fn listen(door: impl Door + 'static, host_ports: &[u16]) -> io::Result<Self> {
        let hooks = UnixListener::bind_addr(&SocketAddr::from_abstract_name(HOOK_SOCKET)?)?;
        let mut services = vec![hooks.into()];
        for &port in [PROXY_PORT].iter().chain(host_ports) {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            // The standard library's queue is too short for a package manager's burst.
            rustix::net::listen(&listener, libc::SOMAXCONN)?;
            services.push(listener.into());
        }
        Ok(Self { door: Box::new(door), services })
    }

    /// For a guest that has to accept on the gateway's behalf.
    pub fn services(&self) -> io::Result<Vec<OwnedFd>> {
        self.services.iter().map(OwnedFd::try_clone).collect()
    }

    pub fn next_request(&self) -> io::Result<UnixStream> {
        self.door.accept()
    }
}

struct Init {
    sockets: Sockets,
    children: Children,
    state: Mutex<State>,
    session_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Commands that have not ended.
    sessions: usize,
    /// Commands whose viewers have not yet heard how they ended.
    untold: usize,
    main: Option<Arc<Session>>,
    stays: bool,
    holds: usize,
    stopping: bool,
}

impl State {
    fn may_end(&self) -> bool {
        !self.stays && self.holds == 0 && !self.stopping
    }
}

/// Serves the host until the sandbox ends. `starter` is the first request's stream.
pub fn serve(sockets: Sockets, starter: UnixStream) -> ! {
    if let Err(error) = crate::witness::start() {
        crate::report(format_args!("cannot watch the project: {error}"));
        std::process::exit(1);
    }
    let init: &Init = Box::leak(Box::new(Init {
        sockets,
        children: Children::default(),
        state: Mutex::default(),
        session_ended: Condvar::new(),
    }));
    thread::spawn(move || {
        let _ = init.answer(starter);
        // A starter that died before asking for anything must not leave a sandbox behind.
        if init.wind_down_if_idle() {
            init.leave();
        }
    });
    thread::spawn(move || {
        loop {
            match init.sockets.door.accept() {
                // Without a thread to answer it, the stream closes, which the host reports.
                Ok(stream) => drop(thread::Builder::new().spawn(move || init.answer(stream))),
                // The door is shut.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                // Out of descriptors or memory, which a session's end may cure.
                Err(_) => thread::sleep(Duration::from_millis(50)),
            }
        }
    });
    init.children.reap_forever()
}

impl Init {
    fn answer(&'static self, stream: UnixStream) -> io::Result<()> {
        if frame::read::<u32>(&stream)? != wire::VERSION {
            return frame::write(&stream, &Reply::OtherVersion);
        }
        match frame::read(&stream)? {
            Request::Run(run) => self.run(&run, stream),
            Request::Attach(size) => {
                let main = lock(&self.state).main.clone();
                match main {
                    Some(session) => session.attach(stream, size),
                    None => refuse(&stream, &SpawnError::NoMainSession),
                }
            }
            Request::Status => {
                let state = lock(&self.state);
                let (main_session, sessions) = (state.main.is_some(), state.sessions);
                drop(state);
                frame::write(&stream, &Reply::Status { main_session, sessions })
            }
            Request::Stay => {
                let mut state = lock(&self.state);
                state.stays = true;
                if state.stopping {
                    return refuse(&stream, &SpawnError::Stopping);
                }
                frame::write(&stream, &Reply::Done)
            }
            Request::Hold => {
                let mut state = lock(&self.state);
                if state.stopping {
                    return refuse(&stream, &SpawnError::Stopping);
                }
                state.holds += 1;
                drop(state);
                let _ = frame::write(&stream, &Reply::Done).and_then(|()| (&stream).read(&mut [0]));
                lock(&self.state).holds -= 1;
                if self.wind_down_if_idle() { self.leave() } else { Ok(()) }
            }
            Request::Stop => {
                lock(&self.state).stopping = true;
                self.wind_down();
                let state = lock(&self.state);
                drop(self.session_ended.wait_timeout_while(state, FAREWELL, |s| s.untold > 0));
                self.sockets.door.leave();
            }
            Request::Namespaces => {
                let [users, mounts] = ["user", "mnt"]
                    .map(|kind| std::fs::File::open(format!("/proc/self/ns/{kind}")));
                self.sockets.door.hand_over(&stream, &[users?.as_fd(), mounts?.as_fd()])
            }
            Request::Connect(port) => publish::serve(&stream, port),
            Request::Listen => {
                let sockets: Vec<_> = self.sockets.services.iter().map(AsFd::as_fd).collect();
                self.sockets.door.hand_over(&stream, &sockets)?;
                (&stream).read(&mut [0]).map(drop)
            }
        }
    }

    /// Runs a command to its end, on this thread.
    fn run(&'static self, run: &Run, stream: UnixStream) -> io::Result<()> {
        let (session, output) = match self.start_session(run) {
            Ok(started) => started,
            Err(error) => {
                // The sandbox is over before the host hears, so that it can delete it at once.
                let is_last = self.wind_down_if_idle();
                let refused = refuse(&stream, &error);
                return if is_last { self.leave() } else { refused };
            }
        };
        session.begin(stream, run.detached);
        let status = session.relay_output(output);

        let mut state = lock(&self.state);
        if run.main {
            state.main = None;
        }
        // Before the host hears, so that whatever it does next finds the command gone.
        state.sessions -= 1;
        drop(state);
        let is_last = self.wind_down_if_idle();
        self.sockets.door.settle();
        session.finish(status);
        lock(&self.state).untold -= 1;
        self.session_ended.notify_all();
        if is_last { self.leave() } else { Ok(()) }
    }

    fn start_session(
        &'static self,
        run: &Run,
    ) -> Result<(Arc<Session>, spawn::Output), SpawnError> {
        let mut state = lock(&self.state);
        if state.stopping {
            return Err(SpawnError::Stopping);
        }
        if run.main && state.main.is_some() {
            return Err(SpawnError::MainSessionRuns);
        }
        let (handles, output) = spawn::spawn(run, &self.children)?;
        let session =
            Arc::new(Session::new(handles, &self.children, run, self.sockets.door.has_lanes()));
        state.sessions += 1;
        state.untold += 1;
        if run.main {
            state.main = Some(session.clone());
        }
        Ok((session, output))
    }

    /// Whether nothing kept the sandbox alive, in which case the caller must exit.
    fn wind_down_if_idle(&self) -> bool {
        let mut state = lock(&self.state);
        let idle = state.sessions == 0 && state.may_end();
        state.stopping |= idle;
        drop(state);
        if idle {
            self.wind_down();
        }
        idle
    }

    /// Ends every other process and shuts the door. To the host, the sandbox has then stopped.
    fn wind_down(&self) {
        self.children.end_all();
        self.sockets.door.shut();
    }

    /// Exits once every viewer has its command's status.
    fn leave(&self) -> ! {
        drop(self.session_ended.wait_while(lock(&self.state), |state| state.untold > 0));
        self.sockets.door.leave()
    }
}

fn refuse(stream: &UnixStream, error: &SpawnError) -> io::Result<()> {
    frame::write(stream, &Reply::Refused { status: error.status(), reason: error.to_string() })
}
