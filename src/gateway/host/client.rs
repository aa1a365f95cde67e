//! The side of a hook or an ACP guard, which starts the gateway when none is running.

use std::io::{self, IsTerminal};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use launchers::wire::frame;
use launchers::wire::host::{self, HostCall, HostReply};

use super::transport::{self, Stream};
use super::{Office, Question, Standalone};
use crate::connector::invocation::Invocation;
use crate::connector::settings::Stance;
use crate::gateway::GatewayError;
use crate::home::Home;

/// Kiro runs the tool when a hook has taken 30 seconds, and the relay may have used 13 of them.
const DEADLINE: Duration = Duration::from_secs(15);
/// A gateway may be leaving, or be killed, just as we reach it.
const ATTEMPTS: usize = 3;

/// Runs `defenseclaw hook`, and hands the reply to `finish`, which must end the process.
pub fn hook(invocation: Invocation, finish: fn(HostReply) -> !) -> ! {
    let payload = Arc::new(OnceLock::<Vec<u8>>::new());
    let fail = {
        let (invocation, payload) = (invocation.clone(), payload.clone());
        move |cause: &str| {
            let stance = Stance::of(Home::location().as_deref(), invocation.claims_managed());
            match stance.is_enabled {
                true => invocation.failure(&stance, payload.get().map(Vec::as_slice), cause),
                false => HostReply::default(),
            }
        }
    };
    // A crash would end with a status that lets the call through.
    let crashed = fail.clone();
    std::panic::set_hook(Box::new(move |panic| finish(crashed(&format!("it crashed: {panic}")))));
    // Covers every way to hang: input that never ends, a lock, a gateway that is stopped.
    let give_up = fail.clone();
    let watchdog = std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
        std::thread::sleep(DEADLINE);
        finish(give_up("no verdict came in time"))
    });
    let judged = || {
        watchdog.map_err(|error| error.to_string())?;
        if io::stdin().is_terminal() {
            invocation.options()?;
            return Err("it reads Kiro's event on standard input".into());
        }
        let read = host::read_payload(io::stdin())
            .map_err(|it| format!("its input could not be read: {it}"))?;
        let payload = host::within_limit(payload.get_or_init(|| read));
        let home = Home::from_env().map_err(|error| error.to_string())?;
        ask_about_hook(&home, &invocation, payload).map_err(|error| match error {
            GatewayError::Silent(cause) => format!("the gateway did not answer: {cause}"),
            error => error.to_string(),
        })
    };
    finish(judged().unwrap_or_else(|cause: String| fail(&cause)))
}

fn ask_about_hook(
    home: &Home,
    invocation: &Invocation,
    payload: Option<&[u8]>,
) -> Result<HostReply, GatewayError> {
    let Invocation { arguments, fail_mode } = invocation.clone();
    let call = HostCall::Hook { arguments, fail_mode, payload };
    let judge_here = || {
        let office = Standalone::open(home).map_err(io::Error::other)?;
        office.twins.shared(home, || office.desk().hook(invocation, payload))
    };
    // The user could have put a gateway of their own making there, and only Linux can tell.
    if invocation.claims_managed() && !cfg!(target_os = "linux") {
        return Ok(judge_here()?);
    }
    with_gateway(home, |stream| {
        #[cfg(target_os = "linux")]
        if invocation.claims_managed()
            && !launchers::relay::peer_runs(&stream, "/proc/self/exe".as_ref())
        {
            return judge_here();
        }
        frame::write(&stream, &call)?;
        frame::read(&stream)
    })
}

/// An ACP guard's connection, which is made again if the gateway goes away.
pub struct Link {
    home: Home,
    stream: Option<Stream>,
}

impl Link {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), stream: None }
    }

    pub fn ask(&mut self, question: &Question) -> Result<HostReply, GatewayError> {
        let exchange = |stream: Stream| {
            frame::write(&stream, question)?;
            Ok((frame::read(&stream)?, stream))
        };
        let (reply, stream) = match self.stream.take().map(exchange) {
            Some(Ok(answered)) => answered,
            _ => with_gateway(&self.home, |stream| {
                frame::write(&stream, &HostCall::Acp)?;
                exchange(stream)
            })?,
        };
        self.stream = Some(stream);
        Ok(reply)
    }
}

fn with_gateway<T>(home: &Home, talk: impl Fn(Stream) -> io::Result<T>) -> Result<T, GatewayError> {
    let mut failure = io::Error::from(io::ErrorKind::ConnectionRefused);
    for _ in 0..ATTEMPTS {
        match transport::connect(home, DEADLINE)?.map(&talk) {
            None => transport::start(home)?,
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(error.into());
            }
            Some(Err(error)) => failure = error,
        }
    }
    Err(failure.into())
}
